"""Tell whether calls are lighter or darker than their background."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from batfm.spectrogram.medians import median

_STANDS_OUT = 1.5
_BEYOND_DOUBT = 0.8
_NEAR_THE_END = 20  # of the 256 levels


def lightness(levels: np.ndarray) -> float:
    """Above zero if calls are light, and below if they are dark. Past ±0.5 there is little doubt.

    Calls reach far from the background, and make a few columns stand out. Where they are too faint
    for that, the noise tells: in decibels, it has a long tail on its quiet side.
    """
    if levels.dtype == np.uint8:
        background = median(levels[:: len(levels) // 32 + 1, :: levels.shape[1] // 32 + 1].ravel())
        if not _NEAR_THE_END < background < 255 - _NEAR_THE_END:
            return math.copysign(2, 128 - background)  # there is no room for calls beyond it
    up, down = _reach(levels)
    reach = math.log((up + 1) / (down + 1))
    if abs(reach) > _BEYOND_DOUBT:
        return 2 * reach
    edge, step = len(levels) // 16, len(levels) // 32 + 1
    band = levels[edge : len(levels) - edge, :: levels.shape[1] // 2048 + 1]
    above, rows, below = (band[n : len(band) - 2 + n : step].astype(np.float32) for n in range(3))
    if not (varies := np.ptp(rows, axis=1) > 0).any():
        return reach
    rows, dips = rows[varies], (2 * rows - above - below)[varies]
    columns = _skew((rows - rows.mean(1, keepdims=True)).mean(0))
    noise = 0.8 * np.tanh(median(_skew(rows))) + 0.7 * np.tanh(_skew(dips.ravel()))
    return float(reach + np.tanh(columns / 2) - noise)


def has_light_calls(levels: np.ndarray) -> bool:
    up, down = _reach(levels)
    return up > _STANDS_OUT * down


def _reach(levels: np.ndarray) -> tuple[float, float]:
    """How far smoothed pixels lie above their row's background, and below."""
    # Cells of several pixels, in which speckle evens out and a call does not.
    side = max(len(levels) // 75, 2)
    cells = np.asarray(Image.fromarray(levels).reduce(side), np.float32)
    edge = len(cells) // 16  # the ends of the band hold rumble and the slopes of filters
    cells = cells[edge : len(cells) - edge]
    # Silence, fades and clicks change whole columns, in either direction.
    columns = cells.mean(0)
    shift = abs(columns - median(columns))
    cells = cells[:, shift <= 4 * median(shift) + 0.05 * np.ptp(cells)]
    rows = median(cells[:, :: cells.shape[1] // 64 + 1])
    # A call that fills its row would be that row's background.
    padded = np.concatenate([np.full(4, rows[0]), rows, np.full(4, rows[-1])])
    rows = median(sliding_window_view(padded, 9))
    up, down = (np.sort(x)[-3:].mean() for x in (cells.max(1) - rows, rows - cells.min(1)))
    return max(float(up), 0), max(float(down), 0)


def _skew(values: np.ndarray) -> np.ndarray:
    """Along the last axis. Differences of about one level count for little."""
    centred = values - values.mean(-1, keepdims=True)
    squares = centred * centred
    return (squares * centred).mean(-1) / (squares.mean(-1) + 1) ** 1.5
