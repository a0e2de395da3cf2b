"""Find the plot in a figure: within margins, axes, titles and a colour bar."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

_PAPER_TOLERANCE = 10  # a JPEG's paper is not quite one colour
_SOLID = 0.9  # the share of ink along the edge of a plot
_LEAST_AREA = 0.15  # of the figure
_EVEN = 24  # the most that a frame line's brightness varies along it
# matplotlib's default place for its axes: left, top, right, bottom.
_DEFAULT_AXES = np.array([0.125, 0.12, 0.9, 0.89])


class Box(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int
    # The lines within it that the axes are drawn over: left and top, then right and bottom.
    frame: tuple[int, int] | None = None

    def cut(self, pixels: np.ndarray) -> np.ndarray:
        """The frame gives way to the pixels beside it, so that the plot keeps its scale."""
        near, far = self.frame or (0, 0)
        inside = pixels[self.top + near : self.bottom - far, self.left + near : self.right - far]
        widths = [(near, far), (near, far), (0, 0)][: pixels.ndim]
        return np.pad(inside, widths, "edge") if near else np.ascontiguousarray(inside)


def find_plot(pixels: np.ndarray) -> Box | None:
    """None unless there is paper around it. A flat background with calls on it is no paper."""
    corners = pixels[[-1, -1, 0, 0], [0, -1, 0, -1]]
    paper = corners[0]
    if min(pixels.shape[:2]) < 16 or is_paper(corners[None], paper).sum() < 3:
        return None
    # The bottom of a figure is blank but for its labels, and that of a spectrogram rarely is.
    if is_paper(pixels[-1:], paper).mean() < 0.5:
        return None
    ink = ~is_paper(pixels, paper)
    if box := _solid_box(ink):
        box = _without_frame(pixels, box)
    if box and box.frame:
        return box
    # Silence and the slope of a filter can pass for the margins on two sides.
    if box and not (box.top and box.right < pixels.shape[1]) and not _has_labels(ink, box):
        box = None
    is_pale = (pixels.ndim == 3 and paper[3] == 0) or paper.min() > 200
    return (_default_axes(ink) if is_pale else None) or box


def is_paper(pixels: np.ndarray, paper: np.ndarray) -> np.ndarray:
    """(height, width) bool."""
    if pixels.ndim == 3 and paper[3] == 0:
        return pixels[..., 3] < 128
    low = np.maximum(paper, _PAPER_TOLERANCE) - _PAPER_TOLERANCE
    span = np.minimum(paper, 255 - _PAPER_TOLERANCE) + _PAPER_TOLERANCE - low
    if pixels.ndim == 2:
        return pixels - low <= span  # what is darker wraps around
    lines = pixels.reshape(len(pixels), -1) - np.tile(low, pixels.shape[1])
    return (lines <= np.tile(span, pixels.shape[1])).view(np.uint32) == 0x01010101


def _solid_box(ink: np.ndarray) -> Box | None:
    """The largest piece of ink without its ticks, if it has four straight edges."""
    if int(ink.sum(0).max()) * int(ink.sum(1).max()) < _LEAST_AREA * ink.size / 2:
        return None  # no line is long enough, as with a call on a flat background
    pieces = ndimage.find_objects(ndimage.label(ink)[0])
    rows, columns = max(pieces, key=lambda p: (p[0].stop - p[0].start) * (p[1].stop - p[1].start))
    piece = ink[rows, columns]
    solid = [np.flatnonzero(n >= _SOLID * n.max()) for n in (piece.sum(0), piece.sum(1))]
    (left, right), (top, bottom) = ((int(at[0]), int(at[-1]) + 1) for at in solid)
    plot = piece[top:bottom, left:right]
    # Where a row or column of the plot is blank, as above the Nyquist frequency, its edge is too.
    edges = [side.mean() for side in (plot[0], plot[-1], plot[:, 0], plot[:, -1])]
    if plot.size < _LEAST_AREA * ink.size or min(edges) < 0.5 or np.median(edges) < _SOLID:
        return None
    left, right = left + columns.start, right + columns.start
    top, bottom = top + rows.start, bottom + rows.start
    return Box(left, top, right, bottom) if left and bottom < len(ink) else None


def _has_labels(ink: np.ndarray, box: Box) -> bool:
    """Whether there is ink to the left of the box and under it, with paper in between."""
    sides = ink[:, : box.left].max(0), ink[box.bottom :].max(1)[::-1]
    return all((side[:-1] > side[1:]).any() for side in sides)


def _without_frame(pixels: np.ndarray, box: Box) -> Box:
    """The axes are even lines on all four sides, and the plot reaches to their middle."""
    plot = pixels[box.top : box.bottom, box.left : box.right]
    shade = plot if plot.ndim == 2 else plot[..., 1]
    most = min(shade.shape) // 100 + 3
    counts, profiles = [], []
    for side in (shade, shade[::-1], shade.T, shade.T[::-1]):
        lines = np.sort(side[: most + 1, most:-most], axis=1)
        if not lines.size:
            return box
        tenth = lines.shape[1] // 10
        is_even = lines[:, -1 - tenth] - lines[:, tenth] <= _EVEN
        # The last line that stands out from the plot beside it, and is even.
        middles = lines[:, lines.shape[1] // 2].astype(int)
        profiles.append(middles)
        stands_out = is_even & (abs(middles - middles[-1]) > _EVEN)
        counts.append(int(np.flatnonzero(stands_out)[-1]) + 1 if stands_out.any() else 0)
    if not (width := sorted(counts)[-2]):  # a black frame cannot be told from a black plot
        return box
    # A thin line is blended into the paper outside it, and into the plot inside.
    outer, next_in = profiles[counts.index(width)][:2]
    paper = int(pixels[-1, 0] if pixels.ndim == 2 else pixels[-1, 0, 1])
    halo = int(width > 1 and 2 * abs(outer - paper) < abs(next_in - paper))
    half = (width - halo) // 2
    near, far = halo + half, halo + max(half, 1)
    edges = box.left + near, box.top + near, box.right - far, box.bottom - far
    return Box(*edges, frame=(width - near + 1, width - far + 1))


def _default_axes(ink: np.ndarray) -> Box | None:
    """With no frame, a plot whose top is blank shows its height only by where it lies."""
    columns, rows = np.flatnonzero(ink.any(0)), np.flatnonzero(ink.any(1))
    if not columns.size:
        return None
    left, top, right, bottom = np.rint(_DEFAULT_AXES * (ink.shape[::-1] * 2)).astype(int).tolist()
    found = np.array([columns[0], columns[-1] + 1, rows[-1] + 1])
    if abs(found - [left, right, bottom]).max() > 2 or rows[0] <= top + 2:
        return None
    return Box(int(found[0]), top, int(found[1]), int(found[2]))
