"""Another tool's picture → plain levels: the plot alone, light calls, high frequencies on top."""

from typing import NamedTuple

import numpy as np

from batfm.errors import BadRecording
from batfm.spectrogram.grid import Look
from batfm.spectrogram.images import colours
from batfm.spectrogram.images.files import check_size
from batfm.spectrogram.images.plot import Box, find_plot, is_paper
from batfm.spectrogram.images.polarity import lightness

_DB_A_DECADE = {"amplitude": 20, "power": 10}
# The lightness under which calls count as dark. They often are in grey, and rarely otherwise.
# Blending moves jet's colours far along it, and what its noise tells is then worth little.
_DARK_UNDER = {colours.GREY: -0.1, None: -0.1, "jet": -1.5, "matlab_jet": -1.5}
_DARK_UNDER_OTHERWISE = -0.4


class Reading(NamedTuple):
    levels: np.ndarray  # (height, width): uint8, or finite float32 in the file's own units
    box: Box | None  # None for the whole image
    colours: str | None  # None for colours of no known map
    is_inverted: bool
    values: str


def read_levels(pixels: np.ndarray, look: Look) -> Reading:
    """`pixels` are a `StoredImage`'s."""
    box = _box(pixels, look.plot)
    plot, values = box.cut(pixels) if box else pixels, "db"
    check_size(*plot.shape[:2])
    blank = _blank(plot, pixels[-1, 0] if box else plot[0, 0]) if look.plot != "whole" else None
    names: list[str | None] = [colours.GREY]
    if plot.ndim == 3 and look.colours == "auto":
        names = [*colours.identify(_drawn(plot, blank))] or [None]
    elif plot.ndim == 3:
        names = [look.colours]
    elif plot.dtype != np.uint8:
        plot, values = _logarithmic(plot, look.values)
    if look.calls == "auto":
        levels, name, is_inverted = _with_polarity(plot, blank, names)
    else:
        levels, name, is_inverted = colours.undo(plot, names[0]), names[0], look.calls == "dark"
    if is_inverted:
        levels = ~levels if levels.dtype == np.uint8 else -levels
    if blank is not None:
        levels = np.where(blank, np.uint8(0), levels)
    return Reading(levels[::-1] if look.top == "low" else levels, box, name, is_inverted, values)


def _with_polarity(
    plot: np.ndarray, blank: np.ndarray | None, names: list[str | None]
) -> tuple[np.ndarray, str | None, bool]:
    """Maps such as jet and hot share colours in opposite orders. Light calls tell which it is."""
    tried = []
    for name in names[:3]:
        levels = colours.undo(plot, name)
        if (light := lightness(_drawn(levels, blank))) > 0:
            return levels, name, False
        limit = _DARK_UNDER.get(name if plot.dtype == np.uint8 else "", _DARK_UNDER_OTHERWISE)
        tried.append((levels, name, light < limit))
    return tried[0]


def _box(pixels: np.ndarray, plot: str) -> Box | None:
    if plot in ("auto", "whole"):
        return find_plot(pixels) if plot == "auto" and pixels.dtype == np.uint8 else None
    left, top, right, bottom = map(int, plot.split(":"))
    box, (height, width) = Box(left, top, right, bottom), pixels.shape[:2]
    if not (box.left < box.right <= width and box.top < box.bottom <= height):
        raise BadRecording(f"plot={plot} does not lie within its {width}×{height} pixels")
    return box


def _blank(plot: np.ndarray, paper: np.ndarray) -> np.ndarray | None:
    """Where paper shows through: above the Nyquist frequency, and in digital silence."""
    if plot.dtype != np.uint8:
        return None
    shades = [np.full_like(paper, 255)]
    if plot.ndim == 3 and (paper[3] == 0 or not paper[:3].any()):
        shades.append(paper)
    for shade in shades:
        if is_paper(plot[:1], shade).any():
            found = is_paper(plot, shade)
            # Whole lines only, since a call or the background may have that colour too.
            blank = np.asarray(found.all(1, keepdims=True) | found.all(0, keepdims=True))
            if blank.any() and not blank.all():
                return blank
    return None


def _drawn(plot: np.ndarray, blank: np.ndarray | None) -> np.ndarray:
    if blank is None:
        return plot
    return np.ascontiguousarray(plot[~blank.all(1)][:, ~blank.all(0)])


def _logarithmic(plot: np.ndarray, values: str) -> tuple[np.ndarray, str]:
    if not (is_finite := np.isfinite(plot)).all():
        if not is_finite.any():
            raise BadRecording("the array holds no finite values")
        plot = np.where(is_finite, plot, plot[is_finite].min())
    if values == "auto":
        values = _kind_of_values(plot)
    if values == "db":
        return plot, values
    floor = max(float(plot.max()) * 10 ** (-160 / _DB_A_DECADE[values]), 1e-37)
    return _DB_A_DECADE[values] * np.log10(np.maximum(plot, floor)), values


def _kind_of_values(plot: np.ndarray) -> str:
    """In noise, the 10th percentile is 0.39 of the median amplitude, and 0.15 of its power."""
    some = np.sort(plot[:: len(plot) // 32 + 1, :: plot.shape[1] // 512 + 1])
    tenth, median = some[:, some.shape[1] // 10], some[:, some.shape[1] // 2]
    if plot.min() < 0 or not tenth.any():  # a logarithmic scale may be clipped at zero
        return "db"
    ratio = np.median(tenth[median > 0] / median[median > 0])
    return "power" if ratio < 0.25 else "amplitude" if ratio < 0.47 else "db"
