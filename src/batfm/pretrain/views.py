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
from batfm.pretrain.preflight import open_shard_data
from batfm.spectrogram.grid import SIZE
from batfm.storage.atomic import PathLike, atomic_write, output_file
from batfm.storage.outputs import owned_file

MAX_PAIRS = 200
_GAP, _TITLE = 4, 24
_SHEET_WIDTH = 1400


def views(
    shards: PathLike,
    out: PathLike,
    *overrides: str | Mapping[str, Any],
    config: PathLike = "laptop",
    count: int = 10,
) -> Path:
    """Draw a sheet of patches, each beside the two views that training would make of it.

    Args:
        shards: The folder that `shard` wrote, or its copy on S3.
        out: The PNG file to write.
        overrides: Each `"key=value"`, or a mapping of such keys to values.
        config: A YAML file, or the name of a preset such as `laptop`.
        count: Patches on the sheet.
    """
    if not 1 <= count <= MAX_PAIRS:
        raise BatfmError(f"a sheet holds 1 to {MAX_PAIRS} pairs, not {count}")
    path = output_file(out, (".png",))
    data = open_shard_data(
        load_config(config, *overrides, {"data.shards": shards, "data.weights": None})
    )
    pairs = data.pairs
    pairs.batch_size = count = min(count, pairs.mixture.samples)
    patches = pairs.patches(0).first.numpy()
    first, second = (view[:, 0].byte().numpy() for view in data.views(pairs.batch(0)))

    cell, height = patches.shape[2] + _GAP, SIZE + _GAP
    width = 3 * cell + 4 * _GAP
    across = min(count, _SHEET_WIDTH // width)
    sheet = Image.new("RGB", (width * across, _TITLE + height * math.ceil(count / across)), "white")
    for n, images in enumerate(zip(patches, first, second, strict=True)):
        for column, (title, image) in enumerate(
            zip(("patch", "view 1", "view 2"), images, strict=True)
        ):
            left = n % across * width + column * cell
            coloured = colormaps["magma"](image, bytes=True)[..., :3]
            sheet.paste(Image.fromarray(np.array(coloured)), (left, _TITLE + n // across * height))
            if n < across:
                ImageDraw.Draw(sheet).text((left + 2, 4), title, "black", font_size=14)
    with owned_file("views", path) as staged, atomic_write(staged) as file:
        sheet.save(file, "PNG")
    return path
