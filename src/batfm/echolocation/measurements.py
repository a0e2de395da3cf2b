"""The classic measurements of a call, as a baseline that needs no network."""

import numpy as np
from scipy import ndimage

from batfm.echolocation.patches import Patches
from batfm.spectrogram.grid import SIZE, AnyGrid, Grid

NAMES = ("peak", "start", "end", "bandwidth", "duration", "slope", "interval")
_CALL_LEVELS = 75  # a call's outline lies this far under its peak: 18 dB on the default grid
_NOISE_LEVEL = 32
_SHORTEST_GAP = 40  # columns; a peak any nearer to a louder one is its echo
_NO_INTERVAL = 400


def call_parameters(patches: Patches, grid: AnyGrid) -> np.ndarray:
    """Logarithms of `NAMES`, in pixels: the medians over each patch's loudest call."""
    images = patches.pixels.astype(np.float32)
    if not isinstance(grid, Grid):
        images = abs(images - np.median(images, axis=(1, 2), keepdims=True))
    bottom = (grid if isinstance(grid, Grid) else Grid()).first_bin
    calls = [_measure(image[::-1], bottom) for image in images]
    return np.log([*np.median(calls, axis=0), _interval(patches.strength)], dtype=np.float32)


def outline(image: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
    """The peak's row, and the rows and columns of the call that a float patch was centred on."""
    level = ndimage.uniform_filter(image, 3)
    # A sound near the edge must be clearly louder to win.
    off_centre = abs(np.arange(SIZE) - SIZE // 2) / 8
    peak = np.unravel_index((level - off_centre).argmax(), level.shape)
    edge = min(max(level[peak] - _CALL_LEVELS, _NOISE_LEVEL), level[peak])
    blobs = ndimage.label(level >= edge, np.ones((3, 3)))[0]
    rows, columns = np.nonzero(blobs == blobs[peak])
    return int(peak[0]), rows, columns


def _measure(image: np.ndarray, bottom: int) -> tuple[float, ...]:
    peak, rows, columns = outline(image)
    start, end, duration = rows.max(), rows.min(), int(np.ptp(columns)) + 1
    bandwidth = start - end + 1
    return bottom + peak, bottom + start, bottom + end, bandwidth, duration, bandwidth / duration


def _interval(strength: np.ndarray) -> float:
    is_peak = strength == ndimage.maximum_filter1d(strength, 2 * _SHORTEST_GAP + 1)
    gaps = np.diff(np.flatnonzero(is_peak & (strength >= max(1, 0.5 * strength.max()))))
    gaps = gaps[gaps > _SHORTEST_GAP]
    return float(np.median(gaps)) if len(gaps) else _NO_INTERVAL
