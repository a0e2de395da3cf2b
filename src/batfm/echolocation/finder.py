"""The calls around a buzz, found cheaply, and the passes that they make up."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from batfm.spectrogram.grid import SIZE, Grid

GRID = Grid()


ROW_KHZ = (GRID.low_hz + np.arange(SIZE) * GRID.row_hz) / 1000  # low rows first
_LOWEST_ROW = int(np.searchsorted(ROW_KHZ, 15))
_LOUD, _RISE, _ECHO_DROP = 60, 22, 35  # pixel levels; noise peaks near 45
_QUIET_COLUMNS, _ECHO_COLUMNS = 14, 60
_CLICK_LEVEL = 35  # under 13 kHz, where a raindrop is loud and a bat is not


@dataclass(frozen=True)
class Calls:
    columns: np.ndarray
    levels: np.ndarray
    khz: np.ndarray

    def between(self, first: float, last: float) -> "Calls":
        span = slice(*np.searchsorted(self.columns, [first, last]))
        return Calls(self.columns[span], self.levels[span], self.khz[span])


def find_calls(picture: np.ndarray) -> Calls:
    """Sudden rises in a (columns, rows) picture, without echoes or clicks."""
    peak = picture[:, _LOWEST_ROW:].max(1).astype(np.int16)
    held = np.minimum(peak, np.roll(peak, -1))
    before = np.roll(minimum_filter1d(peak, _QUIET_COLUMNS), _QUIET_COLUMNS // 2 + 1)
    rising = np.flatnonzero((held >= _LOUD) & (held >= before + _RISE))
    columns = rising[np.diff(rising, prepend=-_QUIET_COLUMNS) >= _QUIET_COLUMNS // 2]
    near = np.minimum(columns[:, None] + np.arange(12), len(peak) - 1)
    loudest = near[np.arange(len(near)), peak[near].argmax(1)]
    recent = maximum_filter1d(peak, _ECHO_COLUMNS)[np.maximum(columns - _ECHO_COLUMNS // 2, 0)]
    rumble = picture[loudest, :10].mean(1)
    is_click = (rumble > _CLICK_LEVEL) & (rumble > 0.5 * peak[loudest])
    kept = (peak[loudest] > recent - _ECHO_DROP) & ~is_click
    rows = picture[loudest[kept], _LOWEST_ROW:].argmax(1) + _LOWEST_ROW
    return Calls(columns[kept], peak[loudest[kept]], ROW_KHZ[rows])
