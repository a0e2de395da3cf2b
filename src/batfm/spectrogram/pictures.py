"""One way in for audio and images: an entry → uint8 pictures on the job's grid."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from batfm.audio.recording import open_recording
from batfm.errors import BadRecording
from batfm.manifests.inputs import Inputs, is_image
from batfm.manifests.manifest import Entry
from batfm.parallel import map_recordings
from batfm.spectrogram.grid import SIZE, AnyGrid, Grid, ImageScale
from batfm.spectrogram.images import fit_image, open_picture
from batfm.spectrogram.transform import segments, spectrogram

_SURVEYED_FILES = 1000


def pictures(
    entry: Entry, grid: AnyGrid, time_expansion: float | None = None
) -> Iterator[np.ndarray]:
    """Yield the recording in consecutive segments, each (SIZE, columns)."""
    if not is_image(entry.path):
        assumed = grid.assumed_expansion if isinstance(grid, Grid) else None
        with open_recording(entry, time_expansion or assumed) as recording:
            if isinstance(grid, ImageScale):
                raise BadRecording("this is audio, but the model or shards take images only")
            yield from spectrogram(recording, grid)
        return
    with open_picture(entry.path) as file:
        own = file.grid or ImageScale()
        if own.kind != grid.kind or (isinstance(own, Grid) and own != grid):
            has = f"({own})" if isinstance(own, Grid) else "no known grid"
            raise BadRecording(f"grid mismatch: the image has {has}, but ({grid}) is expected")
        picture = file.grey()
    if isinstance(grid, Grid) and (len(picture) != SIZE or picture.dtype != np.uint8):
        raise BadRecording("the image was edited, and no longer fits the grid that it names")
    if isinstance(grid, ImageScale):
        picture = fit_image(picture, grid)
    for first, last in segments(picture.shape[1]):
        yield picture[:, first:last]


def infer_grid(inputs: Inputs, workers: int | None = None) -> AnyGrid:
    """The grid that most of an even sample of the inputs have. Audio has the default one."""
    positions = np.linspace(0, len(inputs) - 1, min(len(inputs), _SURVEYED_FILES)).astype(int)
    entries = list(inputs.take(positions.tolist()))
    votes: Counter[AnyGrid] = Counter({Grid(): sum(not is_image(e.path) for e in entries)})
    foreign = []
    images = (entry.path for entry in entries if is_image(entry.path))
    for _, found in map_recordings(_survey, images, inputs.threads(workers)):
        if isinstance(found, Grid | ImageScale):
            votes[found] += 1
        elif not isinstance(found, BadRecording):
            foreign.append(found)
    if foreign:
        votes[_image_scale(np.array(foreign))] += len(foreign)
    return votes.most_common(1)[0][0]


def _survey(path: str) -> AnyGrid | tuple[float, ...]:
    """The image's grid; else whether it has over 8 bits, its 0.1th percentile, median and peak."""
    with open_picture(path) as file:
        if file.grid:
            return file.grid
        grey = file.grey()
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
