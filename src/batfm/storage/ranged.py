"""Bytes that come a range at a time, such as those of an S3 object, as a seekable file."""

import errno
import io
from collections.abc import Callable
from typing import Any, BinaryIO, TypeAlias, cast

from batfm.errors import Unreachable

# The bytes from a start to a stop, or fewer at the end of the file.
ReadRange: TypeAlias = Callable[[int, int], bytes]

BLOCK = 1 << 16
_CACHED_BLOCKS = 16


def open_object(url: str) -> BinaryIO:
    from batfm.storage import s3  # boto3 is slow to load

    try:
        first, size, etag = s3.read_range(url, 0, BLOCK)
    except OSError as error:
        if error.errno != errno.ERANGE:
            raise
        return io.BytesIO()
    file = RangedFile(lambda start, stop: s3.read_range(url, start, stop, etag)[0], size, first)
    return cast(BinaryIO, file)


def read_range(file: BinaryIO, start: int, stop: int) -> bytes:
    file.seek(start)
    return file.read(stop - start)


class RangedFile(io.RawIOBase):
    """Small reads come from cached blocks, so a WAV's header and tags cost two requests.

    libsndfile takes a failed read for the end of the file, so closing raises that failure again.
    """

    def __init__(self, read: ReadRange, size: int, first_block: bytes) -> None:
        self._read, self._size, self._position = read, size, 0
        self._failure: Exception | None = None
        self._blocks = {0: first_block}

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(offset + (0, self._position, self._size)[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        start, stop = self._position, min(self._position + len(buffer), self._size)
        if stop <= start:
            return 0
        if stop - start > BLOCK:
            data = self._fetch(start, stop)
        else:
            blocks = b"".join(map(self._block, range(start // BLOCK, (stop - 1) // BLOCK + 1)))
            data = blocks[start % BLOCK :][: stop - start]
        buffer[: len(data)] = data
        self._position = stop
        return len(data)

    def close(self) -> None:
        super().close()
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    def _block(self, number: int) -> bytes:
        if number not in self._blocks:
            if len(self._blocks) == _CACHED_BLOCKS:
                del self._blocks[next(iter(self._blocks))]
            self._blocks[number] = self._fetch(number * BLOCK, (number + 1) * BLOCK)
        return self._blocks[number]

    def _fetch(self, start: int, stop: int) -> bytes:
        try:
            return self._read(start, min(stop, self._size))
        except (OSError, Unreachable) as error:
            self._failure = error
            raise
