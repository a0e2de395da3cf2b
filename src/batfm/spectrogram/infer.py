"""Which grid a job's inputs are on."""

from collections import Counter

import numpy as np

from batfm.errors import BadRecording
from batfm.manifests.inputs import Inputs, is_image, open_input, reading_threads
from batfm.parallel import map_recordings
from batfm.spectrogram.grid import AnyGrid, Grid, ImageScale
from batfm.spectrogram.images import read_image

_SURVEYED_FILES = 1000


def infer_grid(inputs: Inputs, workers: int | None = None) -> AnyGrid:
    """The grid that most of an even sample of the inputs have. Audio has the default one."""
    positions = np.linspace(0, len(inputs) - 1, min(len(inputs), _SURVEYED_FILES)).astype(int)
    entries = list(inputs.take(positions.tolist()))
    votes: Counter[AnyGrid] = Counter({Grid(): sum(not is_image(e.path) for e in entries)})
    foreign = []
    images = (entry.path for entry in entries if is_image(entry.path))
    for _, found in map_recordings(_survey, images, reading_threads(inputs, workers)):
        if isinstance(found, Grid | ImageScale):
            votes[found] += 1
        elif not isinstance(found, BadRecording):
            foreign.append(found)
    if foreign:
        votes[_image_scale(np.array(foreign))] += len(foreign)
    return votes.most_common(1)[0][0]


def _survey(path: str) -> AnyGrid | tuple[float, ...]:
    """The image's grid; else whether it has over 8 bits, its 0.1th percentile, median and peak."""
    with open_input(path, whole=True) as file:
        if (image := read_image(file, path)).grid:
            return image.grid
        grey = image.grey()
    finite = grey.ravel() if grey.dtype == np.uint8 else grey[np.isfinite(grey)]
    if not finite.size:
        raise BadRecording("no finite values")
    low, median = np.percentile(finite[:: finite.size // 20_000 | 1], [0.1, 50])
    return grey.dtype != np.uint8, low, median, finite.max()


def _image_scale(levels: np.ndarray) -> ImageScale:
    is_deep, lows, medians, highs = levels.T
    deep = is_deep == 1
    if not deep.any():
        return ImageScale(dark_calls=bool(np.median(medians) > 170))
    low, high = float(lows[deep].min()), float(highs[deep].max())
    return ImageScale(low=low, high=high if high > low else low + 1)
