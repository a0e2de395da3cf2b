"""`views`: a sheet of the view pairs that a run would train on."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from batfm.errors import BatfmError
from batfm.models.front_end import shown
from batfm.pretrain.config import load_config
from batfm.pretrain.preflight import open_shard_data
from batfm.spectrogram.sheet import write_sheet
from batfm.storage.atomic import PathLike, output_file
from batfm.storage.outputs import owned_file

MAX_PAIRS = 200
_TITLES = ("patch", "view 1", "view 2", "input 1", "input 2")


def views(
    shards: PathLike,
    out: PathLike,
    *overrides: str | Mapping[str, Any],
    config: PathLike = "laptop",
    count: int = 10,
) -> Path:
    """Draw a sheet of patches, each with its two views and what the backbone gets of those.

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

    pictures = patches, first, second, *(shown(pairs.front_end, view) for view in (first, second))
    with owned_file("views", path) as staged:
        write_sheet(staged, _TITLES, [list(example) for example in zip(*pictures, strict=True)])
    return path
