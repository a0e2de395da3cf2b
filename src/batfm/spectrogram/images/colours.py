"""Tell which colour map drew a plot, and undo it."""

from collections.abc import Callable
from functools import cache

import numpy as np
from PIL import Image

from batfm.errors import BatfmError, did_you_mean

GREY = "grey"
# Blending and JPEG put colours off their map, and then the likelier map wins a close call.
_USUAL = ("viridis", "magma", "inferno", "plasma", "jet", "matlab_jet", "parula", "turbo", "hot")
_RARER = (
    *("parula_2014", "cividis", "afmhot", "gist_heat", "bone", "copper", "pink", "cool"),
    *("spring", "summer", "autumn", "winter", "hsv", "coolwarm", "bwr", "seismic", "rainbow"),
    *("gist_rainbow", "nipy_spectral", "gist_ncar", "cubehelix"),
    *("Spectral_r", "RdYlBu_r", "RdBu_r"),
    *("gnuplot", "gnuplot2", "CMRmap", "ocean", "terrain", "gist_earth", "Blues", "Greens"),
    *("Reds", "Oranges", "Purples", "YlGnBu", "YlOrRd", "YlOrBr"),
)
_NAMES = _USUAL + _RARER
_HANDICAP = np.array([1.0] * len(_USUAL) + [1.5] * len(_RARER), np.float32)
_FARTHEST, _FARTHEST_BLEND = 25, 60  # the mean distance in RGB past which no map fits
_SAMPLE = 24  # pixels down, and across
# MATLAB's maps, as evenly spaced colours. Parula was changed in R2017a.
_MATLAB = {
    "matlab_jet": "000080 0000ff 0080ff 00ffff 80ff80 ffff00 ff8000 ff0000 800000",
    "parula": "3e26a8 4332cb 4741e5 4852f4 4563fd 3875fe 2e87f7 2797eb 20a5e3 12b1d6 02bac3 "
    "24c1ae 37c897 57cc7a 81cc59 abc739 d1bf27 f0ba36 fec338 fad62d f5e924 f9fb15",
    "parula_2014": "352a87 0461df 1484d4 06a6c6 37b99f 91bf74 d8ba56 fcce2e f9fb0e",
}


class _Memo:
    """A function of colours, worked out once for each colour that occurs. Zero is `not yet`."""

    def __init__(self, work: Callable[[np.ndarray], np.ndarray], table: np.ndarray) -> None:
        self._work, self._table = work, table

    def __call__(self, keys: np.ndarray) -> np.ndarray:
        values = self._table.take(keys, axis=0)
        if not values.all():
            new = np.unique(keys[(values if values.ndim == keys.ndim else values[..., 0]) == 0])
            for some in np.array_split(new, len(new) // 4096 + 1):
                self._table[some] = self._work(some) + 1
            values = self._table.take(keys, axis=0)
        return values - 1


def identify(pixels: np.ndarray) -> list[str]:
    """The maps that fit an RGBA plot about equally well, the best first. There may be none."""
    words = pixels.view(np.uint32)[..., 0]
    steps = (max(side // _SAMPLE, 1) for side in words.shape)
    # Calls are too rare to be met by chance, and they tell maps with one background apart.
    red, blue = (np.ascontiguousarray(pixels[::4, ::2, channel]) for channel in (0, 2))
    loudest = red.argmax(1), red.argmin(1), blue.argmax(1), blue.argmin(1)
    rows = np.arange(0, len(words), 4)
    sample = [words[tuple(slice(step // 2, None, step) for step in steps)].ravel()]
    sample += [words[rows, 2 * columns] for columns in loudest]
    rgb = np.concatenate(sample).view(np.uint8).reshape(-1, 4).T[:3]
    if np.count_nonzero(rgb.max(0) - rgb.min(0) > 6) < 0.03 * rgb.shape[1]:
        return [GREY]
    coarse = (rgb >> 2).astype(np.intp)
    keys = np.unique(coarse[0] | coarse[1] << 6 | coarse[2] << 12)
    distances = _distances()(keys).mean(0, dtype=np.float32)
    ranks = distances * _HANDICAP
    farthest = _FARTHEST_BLEND if len(keys) > 256 else _FARTHEST  # more than any map has
    fits = (ranks <= 1.3 * ranks.min() + 1) & (distances < farthest)
    return [_NAMES[n] for n in ranks.argsort(kind="stable") if fits[n]]


def undo(pixels: np.ndarray, name: str | None) -> np.ndarray:
    """RGBA → uint8 places along the map, or brightness if there is none. Levels pass through."""
    if pixels.ndim == 2:
        return pixels
    if name in (None, GREY):
        return np.asarray(Image.fromarray(pixels).convert("L"))
    return _places(name)(pixels.view(np.uint32)[..., 0] & 0xFFFFFF).astype(np.uint8)


def known_name(name: str) -> str:
    """The name as matplotlib spells it, whatever its case."""
    if name.casefold() in ("auto", "gray", GREY):
        return name.casefold().replace("gray", GREY)
    from matplotlib import colormaps

    names = {known.casefold(): known for known in (*colormaps, *_MATLAB)}
    if name.casefold() not in names:
        raise BatfmError(f"colours={name}: no such colour map.{did_you_mean(name, names.values())}")
    return names[name.casefold()]


@cache
def colours_of(name: str) -> np.ndarray:
    """(256, 3) from 0 to 255."""
    if name in _MATLAB:
        anchors = np.array([list(bytes.fromhex(colour)) for colour in _MATLAB[name].split()])
        places = np.linspace(0, len(anchors) - 1, 256)
        channels = [np.interp(places, range(len(anchors)), channel) for channel in anchors.T]
        return np.rint(np.column_stack(channels)).astype(np.float32)
    from matplotlib import colormaps

    return colormaps[name](np.linspace(0, 1, 256), bytes=True)[:, :3].astype(np.float32)


def _squared_distances(rgb: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """Whole numbers that float32 holds exactly, so that all hardware gives the same."""
    rgb = rgb.astype(np.float32)
    return (rgb**2).sum(1)[:, None] - 2 * rgb @ colours.T + (colours**2).sum(1)


@cache
def _distances() -> _Memo:
    """From a colour of six bits a channel to the nearest one of each map."""

    def work(keys: np.ndarray) -> np.ndarray:
        rgb = (keys[:, None] >> np.array([0, 6, 12]) & 63) * 4 + 2
        squares = [_squared_distances(rgb, colours_of(name)).min(1) for name in _NAMES]
        # The nearest count as on the map, given the bits lost. A few strays decide nothing.
        return np.clip(np.sqrt(np.column_stack(squares)) - 3, 0, 80)

    return _Memo(work, np.zeros((1 << 18, len(_NAMES)), np.uint8))


@cache
def _places(name: str) -> _Memo:
    """Resampling blends a thin call's colour with its background's, far off a map such as jet."""
    own = colours_of(name)
    low, high = (16 * ends + 8 for ends in np.triu_indices(16, 1))
    shares = np.arange(1, 8)[:, None] / 8
    blends = shares[..., None] * own[low] + (1 - shares[..., None]) * own[high]
    colours = np.vstack([own, np.rint(blends).reshape(-1, 3)], dtype=np.float32)
    places = np.append(np.arange(256), np.rint(shares * low + (1 - shares) * high))
    # The map's own colours come first, and then blends of near ones.
    variances = np.append(np.zeros(256), shares * (1 - shares) * (high - low) ** 2)
    penalties = np.rint(0.3 * variances).astype(np.float32)

    def work(keys: np.ndarray) -> np.ndarray:
        rgb = keys[:, None] >> np.array([0, 8, 16]) & 255
        return places[(_squared_distances(rgb, colours) + penalties).argmin(1)]

    return _Memo(work, np.zeros(1 << 24, np.uint16))  # only the pages in use take memory
