"""Where in a picture the calls are."""

import numpy as np

from batfm.spectrogram.grid import SIZE, AnyGrid, Grid

CALL_DB = 12.0  # after smoothing, noise alone stays under 10 dB
_INSECT_BAND_HZ = 15_000
_INSECT_HANDICAP = 0.6


def call_strength(picture: np.ndarray, grid: AnyGrid) -> np.ndarray:
    """For each column, its strongest smoothed pixel, scaled so that a call is 1 or more."""
    level = np.ascontiguousarray(picture[::-1].T).astype(np.int16)  # (columns, rows), low first
    if not isinstance(grid, Grid):
        sample = level[:: len(level) // 512 + 1]
        background = np.median(sample, axis=0)
        # A call that fills its row would be that row's background.
        limit = np.maximum if grid.dark_calls else np.minimum
        background = limit(background, np.median(background))
        level -= np.rint(background).astype(np.int16)
        level *= -1 if grid.dark_calls else 1
    rows = level[:, :-2] + level[:, 1:-1] + level[:, 2:]
    box = 3 * rows  # (columns, SIZE − 2): nine times the mean of 3 × 3 pixels
    box[1:-1] = rows[:-2] + rows[1:-1] + rows[2:]
    if isinstance(grid, Grid):
        # Few bats call under 15 kHz, and crickets, wind and footsteps all do.
        split = int(np.clip((_INSECT_BAND_HZ - grid.low_hz) / grid.row_hz, 1, SIZE - 3))
        handicap = 1 if grid.is_audible else _INSECT_HANDICAP
        peak = np.maximum(box[:, split:].max(axis=1), box[:, :split].max(axis=1) * handicap)
        return (peak / (9 * CALL_DB * 255 / grid.range_db)).astype(np.float32)
    # With no known scale, a call is what stands well clear of the quieter columns' peaks.
    peak = box.max(axis=1)
    return (peak / max(1.75 * np.percentile(peak, 10), 9 * 16)).astype(np.float32)


def sound_class(patch: np.ndarray, grid: Grid) -> str:
    """A coarse name for a patch's strongest sound, such as `40-50 kHz, broad`."""
    rows = np.sort(patch[::-1], axis=1)[:, -3:].mean(axis=1)  # low rows first
    band_khz = int((grid.low_hz + rows.argmax() * grid.row_hz) // 10_000 * 10)
    loud_rows = np.count_nonzero(rows > max(0.6 * rows.max(), CALL_DB * 255 / grid.range_db))
    return (
        f"{band_khz}-{band_khz + 10} kHz, {'broad' if loud_rows * grid.row_hz > 15e3 else 'narrow'}"
    )
