"""Spectrograms stored as images: batfm's own, which carry their grid, and other tools'."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, PngImagePlugin, UnidentifiedImageError
from zlib_ng.zlib_ng import crc32

from batfm.errors import BadRecording, BatfmError, Unreachable, check_version
from batfm.spectrogram.grid import SIZE, AnyGrid, Grid, ImageScale, parse_grid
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
        self._file = file
        self._image = None if is_array else Image.open(file, formats=("PNG", "JPEG"))
        self.grid: AnyGrid | None = None  # only what `write_image` made has one
        if self._image and _PNG_KEY in self._image.info:
            stored = json.loads(self._image.info[_PNG_KEY])
            check_version("the image", stored.pop("format_version", None), IMAGE_VERSION)
            self.grid = parse_grid(stored)

    def on_grid(self, grid: AnyGrid) -> np.ndarray:
        """(SIZE, columns) uint8, if the image is of the kind that `grid` describes."""
        own = self.grid or ImageScale()
        if own.kind != grid.kind or (isinstance(own, Grid) and own != grid):
            has = f"({own})" if isinstance(own, Grid) else "no known grid"
            raise BadRecording(f"grid mismatch: the image has {has}, but ({grid}) is expected")
        pixels = self.grey()
        if isinstance(grid, ImageScale):
            return _fit_image(pixels, grid)
        if len(pixels) != SIZE or pixels.dtype != np.uint8:
            raise BadRecording("the image was edited, and no longer fits the grid that it names")
        return pixels

    def grey(self) -> np.ndarray:
        """(height, width): uint8 for 8-bit images, else float32 in the file's own units."""
        with _decoding():
            if self._image is None:
                if self._file.seek(0, 2) > 8 * MAX_PIXELS:
                    raise BadRecording("the array is past the limit of 640 MB; cut it up")
                self._file.seek(0)
                return _grey_array(np.load(self._file, allow_pickle=False))
            _check_size(self._image.height, self._image.width)
            if self._image.mode.startswith(("I", "F")):
                return np.asarray(self._image).astype(np.float32)
            return np.asarray(self._image.convert("L"))


def read_image(file: BinaryIO, path: str) -> StoredImage:
    file.seek(0)
    with _decoding():
        return StoredImage(file, path.lower().endswith(".npy"))


def _fit_image(grey: np.ndarray, scale: ImageScale) -> np.ndarray:
    """Map to uint8 by the corpus's range, and to SIZE rows with time scaled alike."""
    if grey.dtype != np.uint8:
        if scale.low is None or scale.high is None:
            raise BadRecording("a 16-bit or float image, where 8-bit ones are expected")
        unit = np.clip((grey - scale.low) / (scale.high - scale.low), 0, 1)
        grey = np.rint(np.nan_to_num(unit) * 255).astype(np.uint8)
    height, width = grey.shape
    if height == SIZE:
        return grey
    size = (max(1, round(width * SIZE / height)), SIZE)
    return np.asarray(Image.fromarray(grey).resize(size, Image.Resampling.BILINEAR))


def _grey_array(array: np.ndarray) -> np.ndarray:
    if array.ndim == 3 and array.shape[0] in (1, 3) and array.shape[2] > 4:
        array = np.moveaxis(array, 0, 2)  # channels first, as torch saves them
    is_colour = array.ndim == 3 and array.shape[2] in (1, 3, 4)
    if not (array.ndim == 2 or is_colour) or array.dtype.kind not in "uif":
        raise BadRecording(f"an array of {array.dtype} with shape {array.shape} is not an image")
    _check_size(*array.shape[:2])
    grey = array
    if is_colour:
        grey = array[..., 0] if array.shape[2] == 1 else array[..., :3] @ [0.299, 0.587, 0.114]
    return np.rint(grey).astype(np.uint8) if array.dtype == np.uint8 else grey.astype(np.float32)


def _check_size(height: int, width: int) -> None:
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
