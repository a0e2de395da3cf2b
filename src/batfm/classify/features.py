"""What a head knows of a recording, read from the cache where it can be."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import orjson
from scipy.fft import rfft

from batfm.audio.metadata import describe
from batfm.audio.recording import Recording, open_recording
from batfm.classify.noise import Mixer, made_up_noise
from batfm.echolocation.measurements import call_parameters
from batfm.echolocation.patches import Patches, cut_patches, patches_of
from batfm.embedding.batching import Crops, embed_crops
from batfm.errors import BadRecording
from batfm.manifests.inputs import is_image
from batfm.manifests.manifest import Entry
from batfm.models.encoder import Encoder
from batfm.spectrogram.grid import SIZE, AnyGrid, Grid
from batfm.spectrogram.transform import spectrogram
from batfm.storage.cache import Cache, cache_key
from batfm.storage.paths import stamp

About: TypeAlias = Literal["calls", "background"]
_CACHE_NAME = "embeddings-1.sqlite"  # the number rises with any change to the features
_MEASURED_CALLS = 3
_BANDS, _FRAMES = 28, 256


class Features(NamedTuple):
    embeddings: np.ndarray  # (1, dimensions) float16, with a further row for each mixed copy
    measures: np.ndarray  # call parameters and loudness, or the background's spectrum
    has_calls: bool
    fields: dict[str, Any]  # the manifest keys that the file itself gives

    def to_bytes(self) -> bytes:
        rest = [len(self.embeddings), self.measures.tolist(), self.has_calls, self.fields]
        return orjson.dumps(rest) + b"\n" + self.embeddings.tobytes()

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Features":
        text, _, numbers = stored.partition(b"\n")
        rows, measures, has_calls, fields = orjson.loads(text)
        embeddings = np.frombuffer(numbers, np.float16).reshape(rows, -1)
        return cls(embeddings, np.array(measures, np.float32), has_calls, fields)


@dataclass
class Listener:
    encoder: Encoder
    grid: AnyGrid
    about: About
    fingerprint: str = field(init=False)

    def __post_init__(self) -> None:
        self.fingerprint = self.encoder.fingerprint(self.grid) + self.about

    def features(
        self,
        entries: Iterable[Entry],
        time_expansion: float | None = None,
        workers: int | None = None,
        mixer: Mixer | None = None,
    ) -> Iterator[tuple[Entry, Features | BadRecording]]:
        """Embeddings are rounded as the cache stores them, so it never changes a result."""

        def cut(entry: Entry) -> tuple[list[Crops], tuple[bytes | None, Features]]:
            key = self._key([entry, mixer.donor(entry)] if mixer else [entry], time_expansion)
            if stored := key and cache.get(key):
                return [], (None, Features.from_bytes(stored))
            patches, found = self._listen(entry, time_expansion)
            copies = mixer.copies(entry, patches, self.encoder.front_end) if mixer else []
            return [Crops.of(patches, self.encoder.front_end), *copies], (key, found)

        with closing(Cache.of_user(_CACHE_NAME)) as cache:
            for entry, result in embed_crops([self.encoder], entries, cut, workers):
                if isinstance(result, BadRecording):
                    yield entry, result
                    continue
                key, found = result.about
                if len(result.rows):
                    found = found._replace(embeddings=result.rows.astype(np.float16))
                if key:
                    cache.put(key, found.to_bytes())
                yield entry, found

    def of_made_up_noise(self) -> list[Features]:
        """Only a grid for bats has a place for it."""
        if self.about != "calls" or not isinstance(self.grid, Grid) or self.grid.is_audible:
            return []

        def cut(patches: Patches) -> tuple[list[Crops], np.ndarray]:
            return [Crops.of(patches, self.encoder.front_end)], self._of_calls(patches)

        results = embed_crops([self.encoder], made_up_noise(self.grid), cut)
        return [
            Features(result.rows.astype(np.float16), result.about, True, {})
            for _, result in results
            if not isinstance(result, BadRecording)
        ]

    def _key(self, entries: list[Entry], time_expansion: float | None) -> bytes | None:
        files = [(e.path, stamp(e.path), float(e.get("sample_rate_hz") or 0)) for e in entries]
        return (
            cache_key(self.fingerprint, float(time_expansion or 0), files) if files[0][1] else None
        )

    def _listen(self, entry: Entry, time_expansion: float | None) -> tuple[Patches, Features]:
        grid, name = self.grid, os.path.basename(entry.path)
        background = np.zeros(2 * _BANDS, np.float32)
        if is_image(entry.path) or not isinstance(grid, Grid):
            patches, fields = cut_patches(entry, grid), describe({}, name)
        else:
            with open_recording(entry, time_expansion or grid.assumed_expansion) as recording:
                patches = patches_of(spectrogram(recording, grid), grid)
                fields = describe(recording.tags, name) | {
                    "duration_s": round(recording.duration_s, 6),
                    "sample_rate_hz": recording.rate_hz,
                }
                if self.about == "background":
                    background = _background(recording, grid)
        measures = self._of_calls(patches) if self.about == "calls" else background
        return patches, Features(np.empty(0), measures, patches.has_calls, fields)

    def _of_calls(self, patches: Patches) -> np.ndarray:
        loudest = replace(patches, pixels=patches.pixels[:_MEASURED_CALLS])
        loudness = [patches.scores[0], float(np.mean(patches.scores[:8]))]
        return np.append(call_parameters(loudest, self.grid), loudness).astype(np.float32)


def _background(recording: Recording, grid: Grid) -> np.ndarray:
    """What the grid subtracts and the front end gates: each band's floor, and its swell above it.

    The bands narrow towards the bottom, where wind, turbines and insects are.
    """
    n_fft = round(recording.rate_hz / grid.row_hz)
    samples = recording.read(0, round(10 * recording.rate_hz))
    samples = np.pad(samples, (0, max(n_fft - len(samples), 0)))
    starts = np.linspace(0, len(samples) - n_fft, _FRAMES).astype(int)
    power = abs(rfft(samples[starts[:, None] + np.arange(n_fft)] * np.hanning(n_fft))) ** 2 / n_fft
    top = grid.first_bin + SIZE
    edges = np.arange(_BANDS) + np.rint(np.linspace(0, 1, _BANDS + 1)[:-1] ** 2 * (top - _BANDS))
    power = np.pad(power, ((0, 0), (0, max(top - power.shape[1], 0))))[:, :top]
    level = np.log10(np.add.reduceat(power, edges.astype(int), 1) + 1e-12)
    floor, swell = np.percentile(level, [25, 88], axis=0)
    return np.concatenate([floor, swell - floor]).astype(np.float32)
