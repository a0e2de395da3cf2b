"""The classic measurements of a call: a baseline that needs no network, and features of a head.

Stored heads hold these values for their examples, so their definitions must not change.
"""

import numpy as np
from scipy import ndimage

from batfm.echolocation.finder import outline, smoothed
from batfm.echolocation.patches import Patches
from batfm.echolocation.strength import call_level
from batfm.spectrogram.grid import BATS, SIZE, AnyGrid, Grid

NAMES = ("peak", "start", "end", "bandwidth", "duration", "slope", "interval")
_SHORTEST_GAP = 40  # columns; a peak any nearer to a louder one is its echo
_NO_INTERVAL = 400


def call_parameters(patches: Patches, grid: AnyGrid) -> np.ndarray:
    """Logarithms of `NAMES`, in pixels: the medians over each patch's loudest call."""
    images = patches.pixels.astype(np.float32)
    if not isinstance(grid, Grid):
        images = abs(images - np.median(images, axis=(1, 2), keepdims=True))
    bottom = (grid if isinstance(grid, Grid) else BATS).first_bin
    calls = [_measure(image, bottom) for image in images]
    return np.log([*np.median(calls, axis=0), _interval(patches.strength)], dtype=np.float32)


def centred_call(patch: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
    """The peak's row, and the rows and columns of the call that a patch was centred on."""
    level = smoothed(patch)
    # A sound near the edge must be clearly louder to win.
    off_centre = abs(np.arange(SIZE) - SIZE // 2) / 8
    row, column = map(int, np.unravel_index((level - off_centre).argmax(), level.shape))
    return row, *outline(level, (row, column))


def sound_class(patch: np.ndarray, grid: Grid) -> str:
    """A coarse name for a patch's strongest sound, such as `40-50 kHz, broad`."""
    rows = np.sort(patch, axis=1)[:, -3:].mean(axis=1)
    band_khz = int(grid.hz_of(rows.argmax()) // 10_000 * 10)
    loud_rows = np.count_nonzero(rows > max(0.6 * rows.max(), call_level(grid)))
    width = "broad" if loud_rows * grid.row_hz > 15e3 else "narrow"
    return f"{band_khz}-{band_khz + 10} kHz, {width}"


def _measure(patch: np.ndarray, bottom: int) -> tuple[float, ...]:
    """Frequencies are in rows from 0 Hz, of which `bottom` lie under the patch."""
    peak, rows, columns = centred_call(patch)
    peak, start, end = (bottom + SIZE - 1 - row for row in (peak, rows.min(), rows.max()))
    bandwidth, duration = start - end + 1, int(np.ptp(columns)) + 1
    return peak, start, end, bandwidth, duration, bandwidth / duration


def _interval(strength: np.ndarray) -> float:
    is_peak = strength == ndimage.maximum_filter1d(strength, 2 * _SHORTEST_GAP + 1)
    gaps = np.diff(np.flatnonzero(is_peak & (strength >= max(1, 0.5 * strength.max()))))
    gaps = gaps[gaps > _SHORTEST_GAP]
    return float(np.median(gaps)) if len(gaps) else _NO_INTERVAL
