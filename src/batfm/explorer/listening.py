"""The steps that read audio. Each result is cached alone, so a killed job loses only seconds."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import orjson
from threadpoolctl import threadpool_limits
from zlib_ng import zlib_ng

from batfm.echolocation.patches import Patches, call_strip, cut_patches, patches_of
from batfm.embedding.batching import Crops, embed_crops
from batfm.errors import BadRecording
from batfm.explorer.chunks import Archive, Chunk, Failures
from batfm.explorer.egci import egci
from batfm.manifests.inputs import is_image
from batfm.matching.templates import Hit, Template, find_hits
from batfm.models.encoder import Encoder
from batfm.parallel import map_recordings
from batfm.progress import track
from batfm.spectrogram.grid import SIZE, AnyGrid, Grid
from batfm.spectrogram.transform import spectrogram
from batfm.storage.cache import Cache, cache_key

THUMBNAIL = SIZE // 2, 144
_NOISE_LEVEL = 45  # what is under it would only make the report larger


class Embeddings(NamedTuple):
    """A row a chunk."""

    vectors: np.ndarray  # float16
    has_calls: np.ndarray
    thumbnails: list[bytes]  # deflated uint8


@dataclass
class Listening:
    archive: Archive
    cache: Cache
    failures: Failures
    workers: int | None

    def embeddings(self, encoder: Encoder, grid: AnyGrid) -> Embeddings:
        archive, model, count = self.archive, encoder.fingerprint(grid), len(self.archive.chunks)

        def cut(chunk: Chunk) -> tuple[list[Crops], bytes]:
            if stored := self.cache.get(self._key(chunk, model)):
                return [], stored
            entry = archive.recordings[chunk.recording].entry
            if is_image(entry.path) or not isinstance(grid, Grid):
                patches = cut_patches(entry, grid)
            else:
                with archive.open(chunk) as recording:
                    patches = patches_of(spectrogram(recording, grid), grid)
            return [Crops.of(patches, encoder.front_end)], bytes([patches.has_calls]) + _thumbnail(
                patches, grid
            )

        size = 2 * encoder.dimensions
        found = Embeddings(
            np.zeros((count, encoder.dimensions), np.float16), np.zeros(count, bool), [b""] * count
        )
        results = track(
            embed_crops([encoder], archive.chunks, cut, self.workers), "Embedding", count
        )
        for row, (chunk, result) in enumerate(results):
            if isinstance(result, BadRecording):
                self.failures.note(chunk.recording, result)
                continue
            stored = result.rows.astype(np.float16).tobytes() + result.about
            if len(result.rows):
                self.cache.put(self._key(chunk, model), stored)
            found.vectors[row] = np.frombuffer(stored[:size], np.float16)
            found.has_calls[row], found.thumbnails[row] = stored[size], stored[size + 1 :]
        return found

    def complexities(self, lag: int) -> np.ndarray:
        """(chunks, 2): entropy and EGCI. Images have neither."""

        def measure(chunk: Chunk) -> bytes:
            if is_image(self.archive.recordings[chunk.recording].entry.path):
                return np.full(2, np.nan).tobytes()
            with self.archive.open(chunk) as recording:
                return np.array(egci(recording.read(), lag)).tobytes()

        def work(chunk: Chunk) -> bytes:
            return self.cache.remembered(self._key(chunk, "egci", lag), lambda: measure(chunk))

        found = np.full((len(self.archive.chunks), 2), np.nan)
        results = track(map_recordings(work, self.archive.chunks, self.workers), "EGCI", len(found))
        with threadpool_limits(1, "blas"):
            for row, (chunk, result) in enumerate(results):
                if isinstance(result, BadRecording):
                    self.failures.note(chunk.recording, result)
                else:
                    found[row] = np.frombuffer(result)
        return found

    def hits(self, templates: list[Template], threshold: float, grid: Grid) -> list[list[Hit]]:
        """Of each recording, whole, so that no call is lost at a chunk's border."""
        archive = self.archive
        settings = cache_key(
            [(t.name, t.label, t.row, t.pixels.tolist()) for t in templates], threshold, grid
        )

        def search(number: int) -> bytes:
            entry = archive.recordings[number].entry
            if is_image(entry.path):
                return b"[]"
            _, hits = find_hits(entry, templates, threshold, grid, archive.time_expansion)
            return orjson.dumps([tuple(hit) for hit in hits])

        def work(number: int) -> bytes:
            return self.cache.remembered(
                cache_key(archive.facts(number), settings), lambda: search(number)
            )

        found, count = [], len(archive.recordings)
        with threadpool_limits(1, "blas"):
            for number, result in track(
                map_recordings(work, range(count), self.workers), "Matching", count
            ):
                if isinstance(result, BadRecording):
                    self.failures.note(number, result)
                found.append(
                    []
                    if isinstance(result, BadRecording)
                    else [Hit(*x) for x in orjson.loads(result)]
                )
        return found

    def _key(self, chunk: Chunk, *settings: object) -> bytes:
        return cache_key(self.archive.facts(chunk.recording), chunk[1:], settings)


def _thumbnail(patches: Patches, grid: AnyGrid) -> bytes:
    strip = call_strip(patches, 2, THUMBNAIL[1] // 2)
    strip = np.maximum(strip[::2], strip[1::2])
    return zlib_ng.compress(
        (strip * (strip > _NOISE_LEVEL) if isinstance(grid, Grid) else strip).tobytes(), 1
    )
