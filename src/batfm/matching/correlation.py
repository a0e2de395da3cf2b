"""The normalised cross-correlation of templates with a recording, and its peaks."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy.ndimage import maximum_filter1d

from batfm.labels.events import Event
from batfm.manifests.manifest import Entry
from batfm.matching.templates import BORDER, Template
from batfm.spectrogram.grid import Grid
from batfm.spectrogram.header import Header
from batfm.spectrogram.source import open_source

_BLOCK_PRODUCTS = 200_000  # that stay in a core's cache


class Hit(NamedTuple):
    template: str
    label: str
    start_s: float
    end_s: float
    low_hz: float
    high_hz: float
    score: float

    @property
    def event(self) -> Event:
        return Event(self.start_s, self.end_s, self.label, self.low_hz, self.high_hz, self.score)


def correlation(pixels: np.ndarray, template: Template) -> np.ndarray:
    """(SIZE, columns) float32 → (shifts, columns − width + 1), from −1 to 1.

    One matrix product gives every column's match with every column of every shifted template,
    and the correlations are sums along its diagonals.
    """
    (copies, covered), width = template.kernels, template.width
    band, count = pixels[template.band], pixels.shape[1] - width + 1
    products = np.empty((len(covered), count), np.float32)
    step = max(_BLOCK_PRODUCTS // len(copies), 4 * width)
    for at in range(0, count, step):
        block = copies @ band[:, at : at + step + width - 1]  # (shifts × width, columns)
        down, along = block.strides
        shape = len(covered), width, block.shape[1] - width + 1
        diagonals = as_strided(block, shape, (width * down, down + along, along))
        diagonals.sum(1, out=products[:, at : at + step])
    running = np.zeros((2, len(covered), pixels.shape[1] + 1))
    np.cumsum([covered @ band, covered @ np.square(band)], 2, np.float64, running[..., 1:])
    sums, squares = running[..., width:] - running[..., :-width]
    return products / np.sqrt(np.maximum(squares - sums**2 / template.pixels.size, 1))


def find_hits(
    entry: Entry,
    templates: Sequence[Template],
    threshold: float,
    grid: Grid,
) -> tuple[Header, list[Hit]]:
    """A hit is the best match of its template within a template's width."""
    widest, hits = max(template.width for template in templates), list[Hit]()
    with open_source(entry, grid) as source:
        duration_s = source.header.duration_s
        for segment in source.segments(2 * widest):
            # A call at the very start or end may lack the template's border.
            pixels = np.pad(segment.pixels, ((0, 0), (BORDER, BORDER))).astype(np.float32)
            for template in templates:
                for column, shift, score in _peaks(pixels, template, threshold):
                    if max(column := column + segment.offset - BORDER, 0) in segment.own:
                        hits.append(_hit(template, column, shift, score, grid, duration_s))
    return source.header, sorted(hits, key=lambda hit: hit.start_s)


def _hit(
    template: Template, column: int, shift: int, score: float, grid: Grid, duration_s: float
) -> Hit:
    (height, width), top = template.pixels.shape, template.band.start + shift
    start_s, end_s = max(column, 0) * grid.hop_s, min((column + width - 1) * grid.hop_s, duration_s)
    band = grid.hz_of(top + height - 1), grid.hz_of(top)
    return Hit(template.name, template.label, start_s, end_s, *band, score)


def _peaks(
    pixels: np.ndarray, template: Template, threshold: float
) -> Iterator[tuple[int, int, float]]:
    if pixels.shape[1] >= (width := template.width):
        scores = correlation(pixels, template)
        best = scores.max(0)
        peaks = np.flatnonzero(
            (best >= threshold) & (best == maximum_filter1d(best, 2 * width - 1))
        )
        is_first = np.diff(peaks, prepend=-width) >= width  # of equal peaks side by side
        for column in peaks[is_first].tolist():
            yield column, int(scores[:, column].argmax()), min(float(best[column]), 1.0)
