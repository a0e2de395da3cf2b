"""Audio → uint8 spectrogram on a grid."""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import rfft

from batfm.audio.recording import Recording
from batfm.errors import BadRecording
from batfm.spectrogram.grid import SIZE, Grid

SEGMENT_COLUMNS = 20_000
_BLOCK_COLUMNS = 128  # keeps a block's frames and spectra in the CPU's cache
_BACKGROUND_COLUMNS = 1024
_NEIGHBOUR_ROWS = 20


def segment_bounds(columns: int) -> list[tuple[int, int]]:
    """Equal stretches of at most `SEGMENT_COLUMNS`. Each has its own background."""
    count = math.ceil(columns / SEGMENT_COLUMNS)
    return [(columns * n // count, columns * (n + 1) // count) for n in range(count)]


def column_count(recording: Recording, grid: Grid) -> int:
    return math.ceil(recording.frames / (recording.rate_hz * grid.hop_s))


def transform(recording: Recording, grid: Grid) -> Iterator[np.ndarray]:
    """Yield each segment as (SIZE, columns) uint8. Column n is centred on n × `hop_s`.

    A column is contiguous in memory, so a stretch of time is too.
    """
    n_fft = round(recording.rate_hz / grid.row_hz)
    bins = slice(grid.first_bin, min(grid.first_bin + SIZE, (n_fft + 1) // 2))
    if bins.stop <= bins.start:
        raise BadRecording(f"at {recording.rate_hz:g} Hz it holds nothing above {grid.low_hz:g} Hz")
    hop = recording.rate_hz * grid.hop_s
    for first, last in segment_bounds(column_count(recording, grid)):
        starts = np.rint(np.arange(first, last) * hop).astype(np.int64) - n_fft // 2
        low, high = int(starts[0]), int(starts[-1]) + n_fft
        samples = recording.read(max(low, 0), high)
        before = max(-low, 0)
        # Repeating the edge value, unlike zeros, makes no click when the signal has an offset.
        samples = np.pad(samples, (before, high - low - before - len(samples)), mode="edge")
        level, audible = _magnitudes(sliding_window_view(samples, n_fft), starts - low, bins)
        yield to_pixels(level, audible, grid)


@lru_cache(maxsize=32)
def _window(n_fft: int) -> np.ndarray:
    return np.hanning(n_fft + 1)[:-1].astype(np.float32)


def _magnitudes(
    windows: np.ndarray, starts: np.ndarray, bins: slice
) -> tuple[np.ndarray, np.ndarray]:
    """(columns, rows) magnitudes, and which columns are not digital silence."""
    n_fft = windows.shape[1]
    level = np.empty((len(starts), bins.stop - bins.start), np.float32)
    for at in range(0, len(starts), _BLOCK_COLUMNS):
        frames = windows[starts[at : at + _BLOCK_COLUMNS]]
        frames *= _window(n_fft)
        np.abs(rfft(frames, overwrite_x=True)[:, bins], out=level[at : at + _BLOCK_COLUMNS])
    # A constant stretch leaves only rounding error, far under the smallest step of 24-bit audio.
    offset = np.abs(windows[starts, n_fft // 2])
    return level, np.einsum("cr->c", level) > offset * (level.shape[1] * n_fft * 1e-7)


def to_pixels(level: np.ndarray, audible: np.ndarray, grid: Grid) -> np.ndarray:
    columns, rows = level.shape
    pixels = np.zeros((columns, SIZE), np.uint8)
    if (sounding := np.flatnonzero(audible)).size:
        count = min(sounding.size, _BACKGROUND_COLUMNS)
        picks = np.linspace(0, sounding.size - 1, count).astype(int)
        # No real recorder is 90 dB quieter than its loudest call. A synthetic file can be.
        floor = np.maximum(_background(level[sounding[picks]]), level.max() * 10 ** (-90 / 20))
        gain = 1 / np.maximum(floor, np.float32(1e-30))
        per_log = np.float32(255 / grid.range_db * 20 / math.log(10))
        for at in range(0, columns, 4 * _BLOCK_COLUMNS):
            block = level[at : at + 4 * _BLOCK_COLUMNS]
            block *= gain
            np.clip(block, 1, 10 ** (grid.range_db / 20), out=block)
            np.log(block, out=block)
            block *= per_log
            block += 0.5
            pixels[at : at + len(block), SIZE - rows :] = block.astype(np.uint8)[:, ::-1]
    return pixels.T


def _background(level: np.ndarray) -> np.ndarray:
    """Each row's median, except where a long call would otherwise erase itself.

    In noise, with or without a steady tone, the 2nd percentile lies at most 15 dB under the
    median and 23 dB under the 98th. A wider spread means a source that comes and goes, such as
    a horseshoe bat, so that row takes its background from the rows around it.
    """
    ordered = np.sort(np.ascontiguousarray(level.T), axis=1)  # (rows, columns)
    quiet, median, loud = (ordered[:, int(q * len(level))] for q in (0.02, 0.5, 0.98))
    comes_and_goes = (median > quiet * 10 ** (18 / 20)) | (loud > quiet * 10 ** (26 / 20))
    comes_and_goes |= len(level) < SIZE  # a clip this short may be all call
    around = sliding_window_view(np.pad(median, _NEIGHBOUR_ROWS, "edge"), 2 * _NEIGHBOUR_ROWS + 1)
    neighbours = np.sort(around, axis=1)[:, _NEIGHBOUR_ROWS]
    return np.where(comes_and_goes, np.minimum(median, neighbours), median)
