"""The call finder: each call's start, end, peak and band.

Times are columns and levels are pixel values. The constants suit the default grid, on which a
column is half a millisecond and a decibel is 4.25 levels.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from batfm.echolocation.strength import band_strengths, low_band_rows
from batfm.spectrogram.grid import SIZE, Grid

_RISE, _ECHO_DROP = 0.45, 0.7  # in units of `call_strength`, which are 12 dB
_QUIET_COLUMNS, _ATTACK_COLUMNS, _ECHO_COLUMNS = 14, 12, 60
_LONGEST_CALL, _RUN_COLUMNS = 160, 160
_CLICK_ROWS, _CLICK_LEVEL = 10, 35  # under 13 kHz, where a raindrop is loud
_TONE_LEVELS = 75  # by which a low call stands above the emptiest part of the low band
_TONE_COLUMNS = 6  # a low call lasts this long, and a thump does not
_OUTLINE_LEVELS = 75  # a call's outline lies this far under its peak
_NOISE_LEVEL = 32


class Call(NamedTuple):
    start_s: float
    end_s: float
    peak_hz: float
    low_hz: float
    high_hz: float


@dataclass(frozen=True)
class Calls:
    """The calls in a spectrogram, in order."""

    pixels: np.ndarray
    grid: Grid
    onsets: np.ndarray  # the column at which each rises
    peak_columns: np.ndarray
    peak_rows: np.ndarray

    def __len__(self) -> int:
        return len(self.onsets)

    @cached_property
    def levels(self) -> np.ndarray:
        return self.pixels[self.peak_rows, self.peak_columns].astype(np.int16)

    @cached_property
    def peak_hz(self) -> np.ndarray:
        return self.grid.hz_of(self.peak_rows)

    def between(self, first: float, last: float) -> "Calls":
        """Those whose onset is at column `first` or later, and before `last`."""
        span = slice(*np.searchsorted(self.onsets, [first, last]))
        arrays = self.onsets[span], self.peak_columns[span], self.peak_rows[span]
        return Calls(self.pixels, self.grid, *arrays)

    def outlined(self) -> list[Call]:
        """With ends and bands. Those cost more than finding the calls, and counts need neither."""
        calls, grid = [], self.grid
        stops = np.minimum(np.append(self.onsets[1:], np.inf), self.onsets + _LONGEST_CALL)
        for n, (onset, stop) in enumerate(zip(self.onsets.tolist(), stops.tolist(), strict=False)):
            row, column = int(self.peak_rows[n]), int(self.peak_columns[n])
            level = smoothed(self.pixels[:, onset : max(int(stop), column + 1)])
            rows, columns = outline(level, (row, column - onset))
            end_s = (onset + int(columns.max()) + 1) * grid.hop_s
            band = (grid.hz_of(int(edge)) for edge in (row, rows.max(), rows.min()))
            calls.append(Call(onset * grid.hop_s, end_s, *band))
        return calls


def find_calls(pixels: np.ndarray, grid: Grid) -> Calls:
    """Sudden rises to a call's strength, without echoes, clicks or low rumbles."""
    high, low = band_strengths(pixels, grid)
    split = SIZE - low_band_rows(grid)

    onsets, columns = _rises(high)
    rows = pixels[:split, columns].argmax(0)
    rumble = np.sort(pixels[-_CLICK_ROWS:, columns], axis=0)[: _CLICK_ROWS // 2].mean(0)
    is_click = (rumble > _CLICK_LEVEL) & (rumble > 0.4 * pixels[rows, columns])
    onsets, columns, rows = onsets[~is_click], columns[~is_click], rows[~is_click]

    if low.max() < 1:
        return Calls(pixels, grid, onsets, columns, rows)

    low_onsets, low_columns = _rises(low)
    low_rows = split + pixels[split:, low_columns].argmax(0)
    spectra = _mean_spectra(pixels[split - 1 :], low_columns)
    is_tone = spectra.max(0) - spectra.min(0) >= _TONE_LEVELS
    is_tone &= low.take(low_onsets + _TONE_COLUMNS, mode="clip") >= 1
    is_tone &= ~_in_quick_runs(low_onsets)
    # A sweep that ends in the low band, or a low call's harmonic, is in both bands.
    first, stop = np.searchsorted(
        onsets, low_onsets + np.array([[-_ECHO_COLUMNS], [_ATTACK_COLUMNS]])
    )
    for n in np.flatnonzero(is_tone & (first < stop)):
        if low[low_columns[n]] > high[columns[same := stop[n] - 1]]:
            columns[same], rows[same] = max(low_columns[n], onsets[same]), low_rows[n]
    is_new = is_tone & (first == stop)

    found = np.hstack(
        [[onsets, columns, rows], np.array([low_onsets, low_columns, low_rows])[:, is_new]]
    )
    return Calls(pixels, grid, *found[:, found[0].argsort()])


def smoothed(pixels: np.ndarray) -> np.ndarray:
    return ndimage.uniform_filter(pixels.astype(np.float32, copy=False), 3)


def outline(level: np.ndarray, peak: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the call at `peak`, in a `smoothed` spectrogram."""
    edge = min(max(level[peak] - _OUTLINE_LEVELS, _NOISE_LEVEL), level[peak])
    blobs = ndimage.label(level >= edge, np.ones((3, 3)))[0]
    rows, columns = np.nonzero(blobs == blobs[peak])
    return rows, columns


def _rises(strength: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The onset of each sound that is no echo of a louder one, and the column of its peak."""
    # Padded, so that each window ends before its column.
    padded = np.concatenate([np.zeros(_ECHO_COLUMNS, strength.dtype), strength])
    before = minimum_filter1d(padded, _QUIET_COLUMNS)[_ECHO_COLUMNS - _QUIET_COLUMNS // 2 :]
    rising = np.flatnonzero((strength >= 1) & (strength >= before[: len(strength)] + _RISE))
    onsets = rising[np.diff(rising, prepend=-_QUIET_COLUMNS) >= _QUIET_COLUMNS // 2]
    attack = np.minimum(onsets[:, None] + np.arange(_ATTACK_COLUMNS), len(strength) - 1)
    peaks = attack[np.arange(len(onsets)), strength[attack].argmax(1)]
    recent = maximum_filter1d(padded, _ECHO_COLUMNS)[onsets + _ECHO_COLUMNS // 2]
    is_echo = strength[peaks] <= recent - _ECHO_DROP
    return onsets[~is_echo], peaks[~is_echo]


def _in_quick_runs(onsets: np.ndarray) -> np.ndarray:
    """Bats that call under 15 kHz do so slowly. Three onsets close together are a cricket's."""
    first, stop = np.searchsorted(onsets, onsets + np.array([[-_RUN_COLUMNS], [_RUN_COLUMNS]]))
    return stop - first >= 3


def _mean_spectra(pixels: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """(rows, len(columns)), each over five columns, in which speckle evens out."""
    around = np.clip(columns[:, None] + np.arange(-2, 3), 0, pixels.shape[1] - 1)
    return pixels[:, around].mean(2)
