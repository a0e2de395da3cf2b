"""Noise for a head to learn from: real noise to mix into its examples, and synthetic non-bats."""

import os
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter, gaussian_filter1d

from batfm.augment.dual_view import SpectrogramDualView
from batfm.echolocation.patches import Patches, cut_patches, patches_of, short_hash
from batfm.embedding.batching import Crops
from batfm.embedding.interfaces import Cropper
from batfm.errors import BadRecording
from batfm.manifests.manifest import Entry
from batfm.spectrogram.grid import SIZE, AnyGrid, Grid
from batfm.taxa.codes import is_noise

COPIES = 2
_CROPS_A_COPY = 4
_DONORS = 16
_SYNTHETIC, _SYNTHETIC_COLUMNS = 48, 2 * SIZE


class Mixer:
    """Copies of a recording's calls, as if recorded from elsewhere and over another one's noise.

    Recordings labelled noise lend theirs; if there are none, call-free stretches of any do. Each
    recording's donor goes by a hash of the two names, so new labels leave most copies cached.
    """

    def __init__(self, entries: Sequence[Entry], grid: AnyGrid) -> None:
        self._grid = grid
        noisy = [entry for entry in entries if is_noise(entry.get("label"))]
        self._donors = sorted(noisy or entries, key=_name_hash)[:_DONORS]
        self._noise: dict[str, list[np.ndarray]] = {}

    def donor(self, entry: Entry) -> Entry:
        return min(self._donors, key=lambda donor: _name_hash(donor, entry))

    def copies(self, entry: Entry, patches: Patches, front_end: Cropper) -> list[Crops]:
        bank = [*self._lent(self.donor(entry)), *patches.quiet]
        noise = front_end.crop(np.stack(bank)) if bank else None
        crops = front_end.crop(patches.pixels[:_CROPS_A_COPY])
        views = SpectrogramDualView(None, noise, self._grid)(crops, seed=patches.identity[1])
        shares = front_end.shares(patches.scores[:_CROPS_A_COPY])
        return [Crops(view[:, 0].byte().numpy(), shares) for view in views]

    def _lent(self, donor: Entry) -> list[np.ndarray]:
        if donor.path not in self._noise:
            try:
                found = cut_patches(donor, self._grid)
                lent = list(found.pixels[:4]) if is_noise(donor.get("label")) else found.quiet
            except BadRecording:  # it reaches the ledger in its own turn
                lent = []
            self._noise[donor.path] = lent
        return self._noise[donor.path]


def _name_hash(*entries: Entry) -> int:
    return short_hash(os.fsencode("/".join(os.path.basename(entry.path) for entry in entries)))


@cache
def synthetic_noise(grid: Grid) -> list[Patches]:
    """Insects, clicks, rustles and low whistles, for a head that was shown few or none."""
    rng, made = np.random.default_rng(0), list[Patches]()
    shape = SIZE, _SYNTHETIC_COLUMNS
    khz = (grid.low_hz + np.arange(SIZE)[::-1, None] * grid.row_hz) / 1000
    seconds = np.arange(shape[1]) * grid.hop_s
    # Neighbouring pixels share most of their samples, so the speckle is smooth.
    speckle = np.hypot(*gaussian_filter(rng.standard_normal((2, *shape)), (0, 0.6, 0.8)))
    while len(made) < _SYNTHETIC:
        for pattern in _patterns(khz, seconds, rng):
            gain = np.hypot(1, pattern * 10 ** (rng.uniform(15, 34) / 20))
            level = np.roll(speckle, rng.integers(shape), (0, 1)) / np.median(speckle) * gain
            picture = np.clip(20 * np.log10(level) / grid.range_db, 0, 1) * 255
            made.append(patches_of([picture.astype(np.uint8)], grid, per_segment=2))
    return made


def _patterns(
    khz: np.ndarray, seconds: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Amplitudes from 0 to 1, (rows, columns)."""

    def band(centre: float, width: float) -> np.ndarray:
        return np.exp(-(((khz - centre) / width) ** 2))

    def flutter(columns: float) -> np.ndarray:
        wander = gaussian_filter1d(rng.standard_normal(len(seconds)), columns)
        return np.exp((wander - wander.max()) / wander.std())

    for _ in range(2):  # a bush-cricket's syllables
        beat = np.sin(2 * np.pi * rng.uniform(25, 350) * seconds).clip(0) ** rng.uniform(0.5, 4)
        yield band(rng.uniform(11, 42), rng.uniform(3, 13)) * beat * flutter(30) ** 0.3
    since = (seconds - rng.uniform(0.2, 0.8) * seconds[-1]) / rng.uniform(0.0005, 0.004)
    click = np.exp(-abs(since) * np.where(since < 0, 8, 1))
    yield band(rng.uniform(0, 22), rng.uniform(12, 70)) * click
    yield band(rng.uniform(0, 25), rng.uniform(10, 45)) * flutter(rng.uniform(1, 4))  # a rustle
    yield band(rng.uniform(0, 9), rng.uniform(2, 8)) * flutter(rng.uniform(3, 40))  # wind, traffic
    yield band(rng.uniform(7, 9.5), rng.uniform(0.4, 1.2)) * flutter(40)  # a bird or a cricket
