"""Write batfm's own images, and decode any."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageOps, PngImagePlugin, UnidentifiedImageError
from propcache import cached_property  # Python 3.11's lets one thread work at a time
from zlib_ng.zlib_ng import crc32

from batfm.errors import BadRecording, BatfmError, Unreachable, check_version
from batfm.spectrogram.grid import SIZE, AnyGrid, parse_grid
from batfm.storage.atomic import atomic_write
from batfm.storage.outputs import move_aside

IMAGE_VERSION = 1
MAX_PIXELS = 80_000_000
_PNG_KEY, _CHECKSUM_KEY = "batfm", "batfm-crc32"


def write_image(path: Path, pixels: np.ndarray, grid: AnyGrid) -> None:
    """An image that is there already is kept under another name, if anyone has edited it."""
    pixels, notes = np.ascontiguousarray(pixels), PngImagePlugin.PngInfo()
    notes.add_text(_PNG_KEY, json.dumps({"format_version": IMAGE_VERSION, **grid.model_dump()}))
    notes.add_text(_CHECKSUM_KEY, _checksum(pixels))
    if path.exists() and not _is_unedited(path, pixels):
        move_aside(path, after_suffix=True)
    with atomic_write(path, durable=False) as file:
        Image.fromarray(pixels).save(file, "PNG", pnginfo=notes, compress_level=1)


def _is_unedited(path: Path, new: np.ndarray) -> bool:
    with suppress(BadRecording), _decoding(), Image.open(path) as image:
        return _checksum(np.asarray(image)) in (image.info.get(_CHECKSUM_KEY), _checksum(new))
    return False


def _checksum(pixels: np.ndarray) -> str:
    return f"{crc32(pixels):08x}"


class StoredImage:
    """An open image file. Its pixels are decoded only when asked for."""

    def __init__(self, file: BinaryIO, is_array: bool) -> None:
        self._file, self.size_bytes = file, file.seek(0, 2)
        file.seek(0)
        self._image = None if is_array else Image.open(file, formats=("PNG", "JPEG"))
        self.grid: AnyGrid | None = None  # only what `write_image` made has one
        if self._image and _PNG_KEY in self._image.info:
            stored = json.loads(self._image.info[_PNG_KEY])
            check_version("the image", stored.pop("format_version", None), IMAGE_VERSION)
            self.grid = parse_grid(stored)

    @property
    def is_turned(self) -> bool:
        """Whether its EXIF data says that it is stored rotated or mirrored."""
        return self._orientation > 1

    @cached_property
    def _orientation(self) -> int:
        if not (self._image and "exif" in self._image.info):
            return 1
        with _decoding():
            return int(self._image.getexif().get(ExifTags.Base.Orientation, 1))

    @property
    def is_deep(self) -> bool:
        """Whether it has more than 8 bits."""
        if self._image:
            return self._image.mode.startswith(("I", "F"))
        return self.pixels.dtype != np.uint8

    @property
    def shape(self) -> tuple[int, int]:
        """Its height and width, upright."""
        if not self._image:
            return self.pixels.shape[0], self.pixels.shape[1]
        return self._image.size if self._orientation > 4 else self._image.size[::-1]

    @cached_property
    def pixels(self) -> np.ndarray:
        """Upright: (height, width, 4) uint8 RGBA, or (height, width) uint8 or float32."""
        with _decoding():
            if (image := self._image) is None:
                if self._file.seek(0, 2) > 8 * MAX_PIXELS:
                    raise BadRecording("the array is past the limit of 640 MB; cut it up")
                self._file.seek(0)
                return _array_pixels(np.load(self._file, allow_pickle=False))
            check_size(*self.shape)
            upright = ImageOps.exif_transpose(image) if self.is_turned else image
            if self.is_deep:
                return np.asarray(upright).astype(np.float32)
            is_as_wanted = image.mode == "RGBA" or (
                image.mode == "L" and not image.has_transparency_data
            )
            return np.asarray(upright if is_as_wanted else upright.convert("RGBA"))


def read_image(file: BinaryIO, path: str) -> StoredImage:
    with _decoding():
        return StoredImage(file, path.lower().endswith(".npy"))


def _array_pixels(array: np.ndarray) -> np.ndarray:
    if array.ndim == 3 and array.shape[0] in (1, 3) and array.shape[2] > 4:
        array = np.moveaxis(array, 0, 2)  # channels first, as torch saves them
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    is_colour = array.ndim == 3 and array.shape[2] in (3, 4)
    if not (array.ndim == 2 or is_colour) or array.dtype.kind not in "uif":
        raise BadRecording(f"an array of {array.dtype} with shape {array.shape} is not an image")
    check_size(*array.shape[:2])
    if not is_colour:
        return array if array.dtype == np.uint8 else array.astype(np.float32)
    if array.dtype != np.uint8:
        if not (array.min() >= 0 and array.max() <= 1 and np.ptp(array[..., :3], axis=2).any()):
            return (array[..., :3] @ [0.299, 0.587, 0.114]).astype(np.float32)
        array = np.rint(array * 255).astype(np.uint8)  # colours as matplotlib and torch hold them
    return np.asarray(Image.fromarray(array).convert("RGBA"))


def check_size(height: int, width: int) -> None:
    if not height or not width:
        raise BadRecording("the image has no pixels")
    if max(height * width, width * SIZE * SIZE // height) > MAX_PIXELS:
        raise BadRecording(f"{width}×{height} is past the limit of 80 million pixels; cut it up")


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except (BadRecording, Unreachable):
        raise
    except UnidentifiedImageError:
        raise BadRecording("not a PNG or JPEG image") from None
    except Exception as error:  # decoders raise many types on damaged files
        cause = error if isinstance(error, BatfmError) else f"not a readable image: {error}"
        raise BadRecording(str(cause)) from None
