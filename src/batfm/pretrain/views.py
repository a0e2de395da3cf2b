"""`views`: a sheet of the view pairs that a run would train on."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from PIL import Image, ImageDraw

from batfm.errors import BatfmError
from batfm.pretrain.config import load_config
from batfm.pretrain.preflight import open_pairs
from batfm.shards.reader import ShardReader
from batfm.spectrogram.grid import SIZE
from batfm.storage.atomic import PathLike, atomic_write, output_file

MAX_PAIRS = 200
_GAP, _TITLE = 4, 24
_ACROSS = 2


def views(
    shards: PathLike,
    out: PathLike,
    *overrides: str | Mapping[str, Any],
    config: PathLike = "laptop",
    count: int = 10,
) -> Path:
    """Draw `count` patches, each beside its two views under the config's policy."""
    if not 1 <= count <= MAX_PAIRS:
        raise BatfmError(f"a sheet holds 1 to {MAX_PAIRS} pairs, not {count}")
    path = output_file(out, (".png",))
    pairs = open_pairs(load_config(config, *overrides, {"data.shards": shards}))
    pairs.batch_size = count = min(count, pairs.samples)
    patches = ShardReader(pairs.shards).read(pairs.samples_at(0)[0])
    first, second = (view[:, 0].byte().numpy() for view in pairs.views_of(pairs.batch(0)))

    cell = SIZE + _GAP
    width, rows = 3 * cell + 4 * _GAP, math.ceil(count / _ACROSS)
    sheet = Image.new("RGB", (width * min(count, _ACROSS), _TITLE + cell * rows), "white")
    for n, images in enumerate(zip(patches, first, second, strict=True)):
        for column, (title, image) in enumerate(
            zip(("patch", "view 1", "view 2"), images, strict=True)
        ):
            left = n % _ACROSS * width + column * cell
            coloured = colormaps["magma"](image, bytes=True)[..., :3]
            sheet.paste(Image.fromarray(np.array(coloured)), (left, _TITLE + n // _ACROSS * cell))
            if n < _ACROSS:
                ImageDraw.Draw(sheet).text((left + 2, 4), title, "black", font_size=14)
    with atomic_write(path) as file:
        sheet.save(file, "PNG")
    return path
