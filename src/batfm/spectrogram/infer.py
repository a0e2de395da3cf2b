"""Which grid a job's inputs are on."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from batfm.errors import BadRecording
from batfm.manifests.inputs import Inputs, is_image, reading_threads
from batfm.manifests.manifest import Entry
from batfm.parallel import map_recordings
from batfm.spectrogram.grid import BATS, AnyGrid, ImageScale, Look
from batfm.spectrogram.images.drawing import open_image_file

_SURVEYED_FILES = 1000


class _Unscaled(NamedTuple):
    range: tuple[float, float] | None  # of a 16-bit or float image: its 0.1th percentile and peak


def even_sample(inputs: Inputs, count: int) -> list[Entry]:
    positions = np.linspace(0, len(inputs) - 1, min(len(inputs), count)).astype(int)
    return list(inputs.take(positions.tolist()))


def infer_grid(inputs: Inputs, workers: int | None = None) -> AnyGrid:
    """The grid that most of an even sample of the inputs have.

    Audio has the default one, and so have images whose scale is known.
    """
    entries = even_sample(inputs, _SURVEYED_FILES)
    images = [entry for entry in entries if is_image(entry.path)]
    votes: Counter[AnyGrid] = Counter({BATS: len(entries) - len(images)})
    unscaled = []
    for _, found in map_recordings(_survey, images, reading_threads(inputs, workers)):
        if isinstance(found, _Unscaled):
            unscaled.append(found.range)
        elif not isinstance(found, BadRecording):
            votes[found] += 1
    if unscaled:
        stated = {k: v for k, v in (inputs.images or {}).items() if k in Look.model_fields}
        votes[_image_scale(list(filter(None, unscaled)), Look(**stated))] += len(unscaled)
    return votes.most_common(1)[0][0]


def _survey(entry: Entry) -> AnyGrid | _Unscaled:
    with open_image_file(entry, None, header_only=True) as image:
        if image.stored.grid or image.has_scale:
            return image.stored.grid or BATS
        if not image.stored.is_deep:
            return _Unscaled(None)
        levels = image.reading.levels.ravel()
    return _Unscaled((np.percentile(levels[:: levels.size // 20_000 | 1], 0.1), levels.max()))


def _image_scale(ranges: list[tuple[float, float]], look: Look) -> ImageScale:
    if not ranges:
        return ImageScale(look=look)
    low, high = float(np.min(ranges)), float(np.max(ranges))
    return ImageScale(low=low, high=high if high > low else low + 1, look=look)
