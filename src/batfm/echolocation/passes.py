"""Passes: two or more calls with no gap over a second."""

import numpy as np

from batfm.echolocation.finder import GRID

PASS_GAP_S = 1.0


class Passes:
    """Counts runs of two or more calls with no gap over a second, as the calls stream by."""

    def __init__(self) -> None:
        self.count, self._calls, self._last = 0, 0, -np.inf

    def add(self, columns: np.ndarray) -> None:
        for column in columns.tolist():
            self._calls = self._calls + 1 if (column - self._last) * GRID.hop_s <= PASS_GAP_S else 1
            self.count += self._calls == 2
            self._last = column
