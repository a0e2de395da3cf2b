"""An image file as the contents of a source."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from batfm.audio.metadata import describe
from batfm.errors import BadRecording
from batfm.manifests.inputs import open_input
from batfm.manifests.manifest import Entry
from batfm.spectrogram.grid import AnyGrid
from batfm.spectrogram.header import Drawing, Header
from batfm.spectrogram.images import read_image
from batfm.spectrogram.transform import segment_bounds

_BATBOT_IMAGE = re.compile(r"(.+)\.\d+of\d+\.")


@dataclass(frozen=True)
class _Image:
    file: BinaryIO
    path: str

    def spectrogram(self, grid: AnyGrid) -> Iterator[np.ndarray]:
        image = read_image(self.file, self.path).on_grid(grid)
        return (image[:, first:last] for first, last in segment_bounds(image.shape[1]))

    def part(self, start_s: float, end_s: float) -> Drawing:
        raise BadRecording("this is an image, and the job needs audio")


@contextmanager
def open_image(entry: Entry, header_only: bool) -> Iterator[tuple[Header, Drawing]]:
    with open_input(entry.path, whole=not header_only) as file:
        fields = describe({}, os.path.basename(entry.path)) | {"size_bytes": file.seek(0, 2)}
        if batbot := _BATBOT_IMAGE.match(entry.path):
            fields["source_path"] = batbot[1]
        yield Header(fields), _Image(file, entry.path)
