"""`spectrograms`: recordings → PNG images that carry their grid, and a manifest of them."""

import os
from collections.abc import Iterator
from hashlib import blake2b
from itertools import islice
from pathlib import Path

import numpy as np

from batfm.manifests.array_job import build_manifest
from batfm.manifests.inputs import InputPaths, Inputs
from batfm.manifests.manifest import Entry
from batfm.manifests.outcome import Outcome
from batfm.spectrogram.grid import AnyGrid, Grid
from batfm.spectrogram.images import write_picture
from batfm.spectrogram.pictures import infer_grid, pictures
from batfm.storage.atomic import PathLike, local

_SEGMENTS_AN_IMAGE = 6
_AUDIO_ONLY = ("size_bytes", "sample_rate_hz", "time_expansion")


def spectrograms(
    source: InputPaths,
    out: PathLike,
    *,
    time_expansion: float | None = None,
    task: str | None = None,
    workers: int | None = None,
) -> Outcome | None:
    """Write an image for each recording, or for each minute of a long one.

    As one `task` of several, it returns None until the last of them has finished.
    """
    folder = local(out)
    inputs = Inputs(source, exclude=folder)
    grid = infer_grid(inputs, workers)
    return build_manifest(
        inputs,
        folder,
        lambda entry: list(_write_images(entry, folder.absolute(), grid, time_expansion)),
        title="Spectrograms",
        settings=[grid.model_dump(), time_expansion],
        task=task,
        workers=inputs.threads(workers),
    )


def _write_images(
    entry: Entry, folder: Path, grid: AnyGrid, time_expansion: float | None
) -> Iterator[Entry]:
    # The hash keeps equal names from different folders apart, and spreads millions of files.
    digest = blake2b(os.fsencode(entry.path), digest_size=6).hexdigest()
    stem = f"{Path(entry.path).stem[:50]}-{digest}"
    fields = {key: value for key, value in entry.fields.items() if key not in _AUDIO_ONLY}
    fields |= {"source_path": entry.get("source_path") or entry.path, "grid": grid.model_dump()}
    segments, column, part = pictures(entry, grid, time_expansion), 0, 0
    while batch := list(islice(segments, _SEGMENTS_AN_IMAGE)):
        picture = np.concatenate(batch, axis=1)
        path = folder / "images" / digest[:2] / f"{stem}{f'-{part}' * bool(part)}.png"
        write_picture(path, picture, grid)
        if isinstance(grid, Grid):
            start_s, duration_s = (round(n * grid.hop_s, 6) for n in (column, picture.shape[1]))
            fields = fields | {"offset_s": start_s, "duration_s": duration_s}
        yield Entry(str(path), fields)
        column, part = column + picture.shape[1], part + 1
