"""Crops from many recordings → full batches → a vector for each recording, in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from batfm.echolocation.patches import Patches
from batfm.embedding.interfaces import Cropper, PatchEncoder
from batfm.errors import BadRecording
from batfm.parallel import map_recordings

T = TypeVar("T")
R = TypeVar("R")

_MOST_WAITING = 1024


class Crops(NamedTuple):
    """What one vector is made from."""

    pixels: Iterable[np.ndarray]  # for an `Encoder`, each (SIZE, its front end's columns)
    shares: np.ndarray  # of each in the mean

    @classmethod
    def of(cls, patches: Patches, front_end: Cropper) -> "Crops":
        return cls(front_end.crop(patches.pixels), front_end.shares(patches.scores))


@dataclass(frozen=True)
class Vectors(Generic[R]):
    rows: np.ndarray  # one for each of an item's `Crops`
    about: R


def embed_crops(
    encoders: Sequence[PatchEncoder],
    items: Iterable[T],
    cut: Callable[[T], tuple[list[Crops], R]],
    workers: int | None = None,
) -> Generator[tuple[T, Vectors[R] | BadRecording], None, None]:
    """`cut` runs in threads. The encoders share a front end, and their vectors lie end to end.

    Batches have one size, so no row depends on its neighbours.
    """
    front_end, size = encoders[0].front_end, encoders[0].batch_size
    networks: list[Callable[[np.ndarray], np.ndarray]] = []
    dimensions = sum(encoder.dimensions for encoder in encoders)
    batch = np.empty(0)  # the first crop gives it its shape
    owners: list[tuple[Vectors[R], int, float]] = []  # of each crop in the batch: row and share
    waiting: deque[tuple[T, Vectors[R] | BadRecording]] = deque()

    def flush() -> None:
        if not networks:  # a job that the cache answers copies no weights
            networks.extend(encoder.frozen() for encoder in encoders)
        vectors = np.hstack([network(batch) for network in networks])
        for (owner, row, share), vector in zip(owners, vectors, strict=False):
            owner.rows[row] += vector * share
        owners.clear()

    def finished(item: T, result: Vectors[R] | BadRecording) -> tuple[T, Vectors[R] | BadRecording]:
        if isinstance(result, Vectors) and front_end.gives_unit_length:
            for row in result.rows:
                for part in np.split(row, len(encoders)):
                    part /= max(np.linalg.norm(part), 1e-30)
        return item, result

    for item, outcome in map_recordings(cut, items, workers):
        if isinstance(outcome, BadRecording):
            waiting.append((item, outcome))
        else:
            result = Vectors(np.zeros((len(outcome[0]), dimensions), np.float32), outcome[1])
            waiting.append((item, result))
            for row, crops in enumerate(outcome[0]):
                for crop, share in zip(*crops, strict=True):
                    if not len(batch):
                        batch = np.zeros((size, *crop.shape), crop.dtype)
                    batch[len(owners)] = crop
                    owners.append((result, row, share))
                    if len(owners) == size:
                        flush()
        if owners and len(waiting) > _MOST_WAITING:  # cache hits are piling up behind a few crops
            flush()
        while waiting and not (owners and waiting[0][1] is owners[0][0]):
            yield finished(*waiting.popleft())
    if owners:
        flush()
    yield from starmap(finished, waiting)
