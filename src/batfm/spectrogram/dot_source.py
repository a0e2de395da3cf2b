"""A zero-crossing file as the contents of a source: its calls, drawn as audio's would look."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from batfm.audio.anabat import Sequence, read_sequence
from batfm.audio.anabat_tags import describe_sequence
from batfm.errors import BadRecording
from batfm.manifests.inputs import open_input
from batfm.manifests.manifest import Entry
from batfm.spectrogram.dots import STRAY, Dots, ranges, sort_dots
from batfm.spectrogram.grid import SIZE, AnyGrid, Grid
from batfm.spectrogram.header import Drawing, Header
from batfm.spectrogram.transform import segment_bounds

# The file holds no loudness. But a near bat leaves more dots than a far one, so a curve's level
# grows with its length, and the best-recorded calls are the strongest, as in audio.
_FAINTEST_DB, _LOUDEST_DB, _DB_A_DOUBLING = 27.0, 48.0, 3.2
_STRAY_DB = 7.0  # too faint for any step to take for a call
# A sweep spreads its energy over many rows, so a call peaks where it is flattest.
_STEEP_HZ_A_S, _STEEP_DB, _SLOPE_DOTS = 2e6, 6.0, 3
# The blur of the audio transform's window: the pixels reached, and the loss a pixel away.
_ROWS, _COLUMNS = np.arange(-2, 3), np.arange(-1, 2)
_ROW_DB, _COLUMN_DB = 6.0, 5.0
_LINES_AT_ONCE = 4096


class _Lines(NamedTuple):
    """From each dot of a call to the next."""

    times_s: np.ndarray  # (2, lines): where each starts and ends
    hz: np.ndarray  # (2, lines)
    db: np.ndarray


@dataclass(frozen=True)
class DotDrawing:
    sequence: Sequence
    start_s: float
    end_s: float

    def spectrogram(self, grid: AnyGrid) -> Iterator[np.ndarray]:
        if not isinstance(grid, Grid):
            raise BadRecording(
                "this is a zero-crossing file, but the model or shards take images only"
            )
        return self._segments(sort_dots(self.sequence), grid)

    def part(self, start_s: float, end_s: float) -> Drawing:
        end_s = min(self.start_s + end_s, self.end_s)
        return replace(self, start_s=min(self.start_s + start_s, end_s), end_s=end_s)

    def _segments(self, dots: Dots, grid: Grid) -> Iterator[np.ndarray]:
        lines = _lines(dots)
        places = (lines.times_s - self.start_s) / grid.hop_s
        rows = _row_of(lines.hz, grid)
        columns = max(math.ceil(round((self.end_s - self.start_s) / grid.hop_s, 6)), 1)
        for first, last in segment_bounds(columns):
            pixels = np.zeros((last - first, SIZE), np.uint8)
            begin = np.searchsorted(places[1], first - len(_COLUMNS))
            stop = np.searchsorted(places[0], last + len(_COLUMNS))
            for at in range(begin, stop, _LINES_AT_ONCE):
                some = slice(at, min(at + _LINES_AT_ONCE, stop))
                _draw(pixels, places[:, some] - first, rows[:, some], lines.db[some], grid)
            if not len(lines.db):
                _draw_strays(pixels, dots, self.start_s + first * grid.hop_s, grid)
            yield pixels.T


def read_dots(entry: Entry) -> tuple[Header, Drawing]:
    """The duration is the sum of the intervals, so even the header takes the whole file."""
    with open_input(entry.path, whole=True) as file:
        sequence = read_sequence(file)
    duration_s = round(sequence.duration_s, 6)
    fields = describe_sequence(sequence.header, os.path.basename(entry.path))
    fields |= {"duration_s": duration_s, "size_bytes": sequence.size_bytes}
    return Header(fields, duration_s), DotDrawing(sequence, 0.0, duration_s)


def _row_of(hz: np.ndarray, grid: Grid) -> np.ndarray:
    return SIZE - 1 - (hz - grid.low_hz) / grid.row_hz


def _lines(dots: Dots) -> _Lines:
    times_s, hz, calls = (values[dots.calls != STRAY] for values in dots)
    borders = np.flatnonzero(np.diff(calls, prepend=STRAY, append=STRAY))
    firsts, lasts = (np.repeat(ends, np.diff(borders)) for ends in (borders[:-1], borders[1:] - 1))
    lengths_ms, starts = 1000 * (times_s[lasts] - times_s[firsts]), np.arange(len(calls))
    db = np.minimum(_FAINTEST_DB + _DB_A_DOUBLING * np.log2(1 + 4 * lengths_ms), _LOUDEST_DB)
    before = np.maximum(starts - _SLOPE_DOTS, firsts)
    after = np.minimum(starts + _SLOPE_DOTS, lasts)
    slopes = abs(hz[after] - hz[before]) / np.maximum(times_s[after] - times_s[before], 1e-6)
    ends = np.stack([starts, np.minimum(starts + 1, lasts)])
    return _Lines(times_s[ends], hz[ends], db - _STEEP_DB * slopes / (slopes + _STEEP_HZ_A_S))


def _draw(
    pixels: np.ndarray, columns: np.ndarray, rows: np.ndarray, db: np.ndarray, grid: Grid
) -> None:
    """Add lines to (columns, SIZE) pixels, as blurred points that are at most a pixel apart."""
    rows = rows.clip(-len(_ROWS), SIZE + len(_ROWS))  # what is off the grid needs no points
    across, down = columns[1] - columns[0], rows[1] - rows[0]
    counts = np.maximum(across, abs(down)).astype(int) + 1
    line = np.repeat(np.arange(len(counts)), counts)
    along = (ranges(np.zeros_like(counts), counts) + 0.5) / counts[line]
    x, x_loss = _blur(columns[0, line] + along * across[line], _COLUMNS, _COLUMN_DB, len(pixels))
    y, y_loss = _blur(rows[0, line] + along * down[line], _ROWS, _ROW_DB, SIZE)
    level = (db[line].astype(np.float32) - x_loss)[:, None] - y_loss  # (3, 5, points)
    level = (level * np.float32(255 / grid.range_db)).clip(0, 255).astype(np.uint8)
    np.maximum.at(pixels.ravel(), (SIZE * x[:, None] + y).ravel(), level.ravel())


def _blur(
    places: np.ndarray, reach: np.ndarray, loss_db: float, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """(reach, points): the pixels around each place on one axis, and how much fainter they are."""
    near = np.rint(places).astype(np.intp) + reach[:, None]
    inside = near.clip(0, size - 1)
    loss = loss_db * (near - places).astype(np.float32) ** 2
    loss[inside != near] = np.inf
    return inside, loss


def _draw_strays(pixels: np.ndarray, dots: Dots, start_s: float, grid: Grid) -> None:
    """A file with no call shows its dots, as audio with no call shows its noise."""
    span = slice(*np.searchsorted(dots.times_s, [start_s, start_s + len(pixels) * grid.hop_s]))
    x = ((dots.times_s[span] - start_s) / grid.hop_s).astype(int)
    y = np.rint(_row_of(dots.hz[span], grid)).astype(int)
    is_inside = (x < len(pixels)) & (y >= 0) & (y < SIZE)
    pixels[x[is_inside], y[is_inside]] = round(_STRAY_DB * 255 / grid.range_db)
