"""An image file as the contents of a source."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
from PIL import Image
from propcache import cached_property  # Python 3.11's lets one thread work at a time

from batfm.audio.metadata import describe
from batfm.errors import BadRecording
from batfm.manifests.inputs import open_input
from batfm.manifests.manifest import Entry
from batfm.manifests.pulses import depends_on_shape, image_recording
from batfm.spectrogram.grid import SIZE, AnyGrid, Grid, ImageScale
from batfm.spectrogram.header import Header
from batfm.spectrogram.images.batbot import Batbot, batbot_image, is_batbot
from batfm.spectrogram.images.files import StoredImage, read_image
from batfm.spectrogram.images.form import Form, form_of
from batfm.spectrogram.images.reading import Reading, read_levels
from batfm.spectrogram.images.regrid import MAX_DURATION_S, Scale, on_grid, pieces_on_grid
from batfm.spectrogram.transform import segment_bounds

_WIDEST_PULSE = 1.4  # times its height, which takes in matplotlib's default figure
_AS_BATBOT_DRAWS = {"plot": "whole", "calls": "light"}


@dataclass(frozen=True)
class ImageFile:
    stored: StoredImage
    entry: Entry
    form: Form

    @cached_property
    def batbot(self) -> Batbot | None:
        is_asked = is_batbot(self.entry.path) and not self.form.high_hz
        return batbot_image(self.entry, self.stored.shape[0]) if is_asked else None

    @cached_property
    def reading(self) -> Reading:
        form = self.form.model_copy(update=_AS_BATBOT_DRAWS) if self.batbot else self.form
        return read_levels(self.stored.pixels, form)

    @property
    def has_scale(self) -> bool:
        return not self.stored.grid and bool(self.form.high_hz or self.batbot)

    @property
    def is_narrow(self) -> bool:
        height, width = self.stored.shape
        return width <= _WIDEST_PULSE * height

    @cached_property
    def scale(self) -> Scale:
        """Of one that `has_scale`."""
        form = self.form
        if self.batbot:
            return self.batbot.scale
        pixel_s = form.pixel_s or self._stated_duration_s() / self.reading.levels.shape[1]
        high_hz = form.high_hz
        if not isinstance(high_hz, float):
            if not self.entry.get("sample_rate_hz"):
                raise BadRecording("high_hz=nyquist needs a sample_rate_hz in the manifest")
            high_hz = self.entry.get("sample_rate_hz") / 2
        return Scale(pixel_s, form.low_hz, high_hz, form.axis, form.range_db)

    @property
    def duration_s(self) -> float:
        """Zero when its times are unknown."""
        if isinstance(self.stored.grid, Grid):
            return self.stored.shape[1] * self.stored.grid.hop_s
        if not self.has_scale:
            return 0.0
        if self.batbot:
            return self.batbot.duration_s(self.stored.shape[1])
        if self.form.pixel_s:
            return self.form.pixel_s * self.reading.levels.shape[1]
        return self._stated_duration_s()

    def spectrogram(self, grid: AnyGrid) -> Iterator[np.ndarray]:
        if self.stored.grid:
            return _in_segments(self._own_pixels(grid))
        if isinstance(grid, ImageScale):
            return _in_segments(_unscaled(self.reading.levels, grid))
        if not self.has_scale:
            raise BadRecording(
                f"grid mismatch: the image has no known grid, but ({grid}) is expected; declare "
                "its scale with --images, here or in `batfm catalog`"
            )
        if self.duration_s > MAX_DURATION_S:
            raise BadRecording(f"its {self.duration_s:g} s are past the limit of an hour an image")
        if self.batbot and self.batbot.is_compressed:
            pieces = self.batbot.pieces(self.reading.levels)
            return pieces_on_grid(pieces, self.scale, grid, self.duration_s)
        return on_grid(self.reading.levels, self.scale, grid)

    def part(self, start_s: float, end_s: float) -> "_Part":
        if not self.duration_s:
            raise BadRecording("the image has no time scale; declare it with `catalog --images`")
        return _Part(self, start_s, end_s)

    def _own_pixels(self, grid: AnyGrid) -> np.ndarray:
        own, pixels = self.stored.grid, self.stored.pixels
        if own != grid and not (isinstance(own, ImageScale) and isinstance(grid, ImageScale)):
            has = f"({own})" if isinstance(own, Grid) else "no known grid"
            raise BadRecording(f"grid mismatch: the image has {has}, but ({grid}) is expected")
        if pixels.shape[:-1] != (SIZE,) or pixels.dtype != np.uint8:
            raise BadRecording("the image was edited, and no longer fits the grid that it names")
        if isinstance(own, ImageScale) and isinstance(grid, ImageScale):
            return ~pixels if own.dark_calls != grid.dark_calls else pixels
        return pixels

    def _stated_duration_s(self) -> float:
        stated = self.form.duration_s or self.entry.get("duration_s")
        if not (isinstance(stated, int | float) and stated > 0):
            raise BadRecording(
                "its scale has no time; declare pixel_s or duration_s, or give each line of the "
                "manifest a duration_s"
            )
        return float(stated)


@dataclass(frozen=True)
class _Part:
    whole: ImageFile
    start_s: float
    end_s: float

    def spectrogram(self, grid: AnyGrid) -> Iterator[np.ndarray]:
        pixels = np.hstack(list(self.whole.spectrogram(grid)))
        columns = pixels.shape[1]
        hop_s = grid.hop_s if isinstance(grid, Grid) else self.whole.duration_s / columns
        first = min(round(self.start_s / hop_s), columns - 1)
        return _in_segments(pixels[:, first : max(round(self.end_s / hop_s), first + 1)])

    def part(self, start_s: float, end_s: float) -> "_Part":
        return _Part(self.whole, self.start_s + start_s, min(self.start_s + end_s, self.end_s))


def image_file(file: BinaryIO, entry: Entry, grid: AnyGrid | None) -> ImageFile:
    return ImageFile(read_image(file, entry.path), entry, form_of(entry, grid))


@contextmanager
def open_image_file(
    entry: Entry, grid: AnyGrid | None, header_only: bool = False
) -> Iterator[ImageFile]:
    with open_input(entry.path, whole=not header_only) as file:
        yield image_file(file, entry, grid)


@contextmanager
def open_image(
    entry: Entry, grid: AnyGrid, header_only: bool
) -> Iterator[tuple[Header, ImageFile]]:
    with open_image_file(entry, grid, header_only) as image:
        fields: dict[str, Any] = describe({}, os.path.basename(entry.path))
        fields["size_bytes"] = image.stored.size_bytes
        if recording := image_recording(entry, depends_on_shape(entry) and image.is_narrow):
            fields["source_path"] = recording
        if duration_s := image.duration_s:
            fields["duration_s"] = round(duration_s, 6)
        yield Header(fields, duration_s), image


def _in_segments(pixels: np.ndarray) -> Iterator[np.ndarray]:
    return (pixels[:, first:last] for first, last in segment_bounds(pixels.shape[1]))


def _unscaled(levels: np.ndarray, scale: ImageScale) -> np.ndarray:
    """Map to uint8 by the corpus's range, and to SIZE rows with time scaled alike."""
    if levels.dtype != np.uint8:
        if scale.low is None or scale.high is None:
            raise BadRecording("a 16-bit or float image, where 8-bit ones are expected")
        unit = np.clip((levels - scale.low) / (scale.high - scale.low), 0, 1)
        levels = np.rint(unit * 255).astype(np.uint8)
    height, width = levels.shape
    if height == SIZE:
        return levels
    size = (max(1, round(width * SIZE / height)), SIZE)
    return np.asarray(Image.fromarray(levels).resize(size, Image.Resampling.BILINEAR))
