"""The inputs of `shard` → their patches, in order."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from batfm.echolocation.patches import Patches, cut_patches, patches_of
from batfm.errors import BadRecording
from batfm.manifests.inputs import Inputs, is_image, open_input, reading_threads
from batfm.manifests.manifest import Entry
from batfm.parallel import attempt, cores, map_batches, map_recordings
from batfm.progress import Bar
from batfm.shards.bundles import Bundles
from batfm.shards.part import Cut
from batfm.shards.processes import attempt_in_process
from batfm.spectrogram.grid import AnyGrid
from batfm.spectrogram.images.drawing import image_file

MANY_IMAGES = 2000  # from which processes make up for the second that they take to start
_BATCH, _SMALL_BYTES = 32, 1 << 19


@dataclass
class Cutting:
    """Threads do the work, except on many small images, where Python's own share is most of it."""

    inputs: Inputs
    bundles: Bundles
    grid: AnyGrid
    plan: dict[str, Any]
    workers: int | None
    has_images: bool
    cut_early: dict[int, Patches | BadRecording] = field(default_factory=dict)

    def cut_all(self, positions: np.ndarray) -> Iterator[Cut]:
        items = zip(positions.tolist(), self.inputs.take(positions), strict=True)
        threads = reading_threads(self.inputs, self.workers)
        is_many = self.has_images and len(self.inputs) >= MANY_IMAGES and len(positions) > _BATCH
        if not is_many or self._processes == 1:
            results = map_recordings(self._cut, items, threads)
            return (Cut(*item, patches) for item, patches in results)
        threads = max(threads or 0, self._processes + 2)  # so that no process waits for a read
        return map_batches(self._cut_batch, items, _BATCH, threads)

    def in_bundles(self, bundles: np.ndarray, bar: Bar) -> Iterator[tuple[int, list[Cut]]]:
        cuts = bar.count(self.cut_all(self.bundles.members(bundles)))
        for size in self.bundles.sizes(bundles).tolist():
            bundle = list(islice(cuts, size))
            yield int(self.bundles.recording_of[bundle[0].position]), bundle
        next(cuts, None)  # lets the bar count the last one

    @property
    def _processes(self) -> int:
        return min(self.workers or cores(), cores(), 16)

    @property
    def _settings(self) -> tuple[int, bool]:
        return self.plan["patches"], bool(self.plan["placement"])

    def _cut(self, item: tuple[int, Entry]) -> Patches | BadRecording:
        position, entry = item
        if position in self.cut_early:
            return self.cut_early.pop(position)
        return _unless_blank(cut_patches(entry, self.grid, *self._settings))

    def _cut_batch(self, items: list[tuple[int, Entry]]) -> list[Cut]:
        """Files are read here, where what is known of tars and of S3 is shared."""
        files = [attempt(_small_image, entry)[1] for _, entry in items]
        sent = [(x[1], file) for x, file in zip(items, files, strict=True) if type(file) is bytes]
        work = partial(_cut_image, self.grid, self._settings)
        done = iter(attempt_in_process(work, sent, self._processes))
        return [
            Cut(*item, next(done) if type(file) is bytes else attempt(self._cut, item)[1])
            for item, file in zip(items, files, strict=True)
        ]


def _small_image(entry: Entry) -> bytes | None:
    if not is_image(entry.path):
        return None
    with open_input(entry.path, whole=False) as file:
        if file.seek(0, 2) > _SMALL_BYTES:
            return None
        file.seek(0)
        return file.read()


def _cut_image(grid: AnyGrid, settings: tuple[int, bool], item: tuple[Entry, bytes]) -> Patches:
    entry, contents = item
    pieces = image_file(io.BytesIO(contents), entry, grid).spectrogram(grid)
    return _unless_blank(patches_of(pieces, grid, entry.path, *settings))


def _unless_blank(patches: Patches) -> Patches:
    if patches.pixels.min() == patches.pixels.max():
        raise BadRecording("its spectrogram is blank, as from digital silence")
    return patches
