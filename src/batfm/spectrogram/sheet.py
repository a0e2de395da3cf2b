"""A contact sheet: several pictures of each example, side by side under their titles."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from batfm.spectrogram.grid import SIZE
from batfm.spectrogram.images.colours import colours_of
from batfm.storage.atomic import atomic_write

_GAP, _TITLE = 4, 24
_WIDTH = 1500


def write_sheet(path: Path, titles: Sequence[str], examples: list[list[np.ndarray]]) -> None:
    """Each picture is uint8 and SIZE high: RGB, or levels, which are shown in colour."""
    widths = [max(x.shape[1] for x in column) + _GAP for column in zip(*examples, strict=True)]
    *lefts, width = np.cumsum([0, *widths]).tolist()
    width, height = width + 4 * _GAP, SIZE + _GAP
    across = max(min(len(examples), _WIDTH // width), 1)
    size = width * across, _TITLE + height * math.ceil(len(examples) / across)
    sheet, magma = Image.new("RGB", size, "#d8d8d8"), colours_of("magma").astype(np.uint8)
    for n, pictures in enumerate(examples):
        for title, left, picture in zip(titles, lefts, pictures, strict=True):
            left += n % across * width
            coloured = Image.fromarray(magma[picture] if picture.ndim == 2 else picture)
            sheet.paste(coloured, (left, _TITLE + n // across * height))
            if n < across:
                ImageDraw.Draw(sheet).text((left + 2, 4), title, "black", font_size=14)
    with atomic_write(path) as file:
        sheet.save(file, "PNG", compress_level=1)
