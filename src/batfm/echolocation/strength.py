"""How strongly each column of a spectrogram calls. Patches and the call finder both go by it."""

import numpy as np
from scipy.ndimage import maximum_filter1d

from batfm.spectrogram.grid import SIZE, AnyGrid, Grid
from batfm.spectrogram.medians import median, quantile

CALL_DB = 12.0  # after smoothing, noise alone stays under 10 dB
# Few bats call under 15 kHz, and crickets, wind and footsteps all do, so a call there needs 20 dB.
LOW_BAND_HZ, _LOW_BAND_WEIGHT = 15_000, 0.6
_BLOCK_COLUMNS, _SAMPLED_COLUMNS = 512, 307


def call_strength(pixels: np.ndarray, grid: AnyGrid) -> np.ndarray:
    """For each column, its strongest smoothed pixel, scaled so that a call is 1 or more."""
    if isinstance(grid, Grid):
        return np.maximum(*band_strengths(pixels, grid))
    background = median(pixels[:, :: pixels.shape[1] // 512 + 1])[:, None]
    # A call that fills its row would be that row's background.
    limit = np.maximum if grid.dark_calls else np.minimum
    level = pixels - np.rint(limit(background, median(background[:, 0]))).astype(np.int16)
    (peak,) = _box_peaks(-level if grid.dark_calls else level, [0])
    # With no known scale, a call is what stands well clear of the quieter columns' peaks.
    return (peak / max(1.75 * float(quantile(peak, 0.1)), 9 * 16)).astype(np.float32)


def band_strengths(pixels: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The strength of each column above `LOW_BAND_HZ`, and under it."""
    high, low = _box_peaks_of_ink(pixels, [0, SIZE - 2 - low_band_rows(grid)])
    weight, unit = 1 if grid.is_audible else _LOW_BAND_WEIGHT, 9 * call_level(grid)
    return (high / unit).astype(np.float32), (low * weight / unit).astype(np.float32)


def call_level(grid: Grid) -> float:
    """The smoothed pixel value of the faintest call."""
    return CALL_DB * 255 / grid.range_db


def low_band_rows(grid: Grid) -> int:
    return int(np.clip((LOW_BAND_HZ - grid.low_hz) / grid.row_hz, 1, SIZE - 3))


def _box_peaks_of_ink(pixels: np.ndarray, first_rows: list[int]) -> np.ndarray:
    """The same as `_box_peaks`, but quick where most columns are blank, as in a drawing of dots."""
    sampled = pixels[:, ::_SAMPLED_COLUMNS].any(0)
    if pixels.dtype != np.uint8 or not pixels.T.flags.c_contiguous or sampled.mean() > 0.5:
        return _box_peaks(pixels, first_rows)
    # Eight rows at a time. Two blank columns stay on each side of the ink: one that a box reaches
    # it from, and one to complete that box.
    inked = np.flatnonzero(pixels.T.view(np.uint64).ravel() != 0) // (SIZE // 8)
    is_inked = np.zeros(pixels.shape[1], bool)
    is_inked[inked] = True
    kept = np.flatnonzero(maximum_filter1d(is_inked, 5))
    peaks = np.zeros((len(first_rows), pixels.shape[1]), np.int16)
    peaks[:, kept] = _box_peaks(pixels.T[kept].T, first_rows)
    return peaks


def _box_peaks(level: np.ndarray, first_rows: list[int]) -> np.ndarray:
    """(bands, columns): the largest sum of 3 × 3 pixels in the band from each of `first_rows`."""
    columns = level.shape[1]
    peaks = np.empty((columns, len(first_rows) + 1), np.int16)
    for at in range(0, columns, _BLOCK_COLUMNS):
        start, stop = max(at - 1, 0), min(at + _BLOCK_COLUMNS + 1, columns)
        # Column after column in one line, so that each sum is one pass over the CPU's cache.
        line = level[:, start:stop].T.astype(np.int16, order="C").ravel()
        line[:-2] += line[1:-1] + line[2:]
        rows = line.reshape(-1, SIZE)  # the last two of each run on into the next column
        box = 3 * rows
        np.add(rows[:-2] + rows[1:-1], rows[2:], out=box[1:-1])
        own = box[at - start :][:_BLOCK_COLUMNS]
        peaks[at : at + len(own)] = np.maximum.reduceat(own, [*first_rows, SIZE - 2], axis=1)
    return peaks.T[:-1]
