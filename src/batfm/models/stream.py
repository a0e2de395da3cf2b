"""Recordings → embeddings, in order and in flat memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import TYPE_CHECKING

import numpy as np

from batfm.errors import BadRecording
from batfm.formats.manifest import Entry
from batfm.parallel import map_recordings
from batfm.spectrogram.grid import SIZE, AnyGrid
from batfm.spectrogram.patches import Patches, cut_patches

if TYPE_CHECKING:
    from batfm.models.encoder import Encoder


@dataclass(frozen=True)
class Embedded:
    vector: np.ndarray  # a weighted mean over the recording's patches
    patches: int
    has_calls: bool
    identity: tuple[int, int]
    measured: np.ndarray | None


Result = Embedded | BadRecording


def embed_entries(
    encoders: Sequence["Encoder"],
    entries: Iterable[Entry],
    grid: AnyGrid,
    time_expansion: float | None = None,
    workers: int | None = None,
    measure: Callable[[Patches], np.ndarray] | None = None,
) -> Iterator[tuple[Entry, Result]]:
    """The encoders share a front end and one reading, and their vectors lie end to end.

    Batches have one size, so no row depends on its neighbours.
    """
    front_end, size = encoders[0].front_end, encoders[0].batch_size
    networks = [encoder.frozen() for encoder in encoders]
    dimensions = sum(encoder.dimensions for encoder in encoders)
    batch = np.zeros((size, SIZE, front_end.columns), np.uint8)
    owners: list[tuple[Embedded, float]] = []  # of each patch in the batch, and its share
    waiting: deque[tuple[Entry, Result]] = deque()

    def flush() -> None:
        vectors = np.hstack([network(batch) for network in networks])
        for (owner, share), vector in zip(owners, vectors, strict=False):
            np.add(owner.vector, vector * share, out=owner.vector)
        owners.clear()

    def finished(entry: Entry, result: Result) -> tuple[Entry, Result]:
        if isinstance(result, Embedded) and front_end.gives_unit_length:
            for part in np.split(result.vector, len(encoders)):
                part /= max(np.linalg.norm(part), 1e-30)
        return entry, result

    def cut(entry: Entry) -> tuple[Embedded, np.ndarray, np.ndarray]:
        found = cut_patches(entry, grid, time_expansion=time_expansion)
        total, measured = np.zeros(dimensions, np.float32), measure(found) if measure else None
        result = Embedded(total, len(found.pixels), found.has_calls, found.identity, measured)
        return result, front_end.crop(found.pixels), front_end.shares(found.scores)

    for entry, outcome in map_recordings(cut, entries, workers):
        if isinstance(outcome, BadRecording):
            waiting.append((entry, outcome))
        else:
            result, crops, shares = outcome
            waiting.append((entry, result))
            for crop, share in zip(crops, shares, strict=True):
                batch[len(owners)] = crop
                owners.append((result, share))
                if len(owners) == size:
                    flush()
        while waiting and not (owners and waiting[0][1] is owners[0][0]):
            yield finished(*waiting.popleft())
    if owners:
        flush()
    yield from starmap(finished, waiting)
