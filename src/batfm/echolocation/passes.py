"""Passes: two or more calls with no gap over a second."""

import numpy as np

from batfm.spectrogram.grid import Grid

PASS_GAP_S = 1.0


class Passes:
    """Counts the passes as the calls stream by."""

    def __init__(self, grid: Grid) -> None:
        self.count, self._calls, self._last = 0, 0, -np.inf
        self._longest_gap = PASS_GAP_S / grid.hop_s

    def add(self, onsets: np.ndarray) -> None:
        for column in onsets.tolist():
            self._calls = self._calls + 1 if column - self._last <= self._longest_gap else 1
            self.count += self._calls == 2
            self._last = column
