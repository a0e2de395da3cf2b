"""An S3 object as a seekable file, by ranged reads."""

import errno
import io
from typing import Any

from batfm.errors import Unreachable
from batfm.storage import s3

_BLOCK = 1 << 16
_CACHED_BLOCKS = 16


class RangedFile(io.RawIOBase):
    """Small reads come from cached blocks, so a WAV's header and tags cost two requests.

    libsndfile takes a failed read for the end of the file, so closing raises that failure again.
    """

    def __init__(self, url: str) -> None:
        self._url, self._position = url, 0
        self._failure: Exception | None = None
        try:
            first, self._size, self._etag = s3.read_range(url, 0, _BLOCK)
        except OSError as error:
            if error.errno != errno.ERANGE:
                raise
            first, self._size = b"", 0
        self._blocks = {0: first}

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        start, stop = self._position, min(self._position + len(buffer), self._size)
        if stop <= start:
            return 0
        if stop - start > _BLOCK:
            data = self._fetch(start, stop)
        else:
            blocks = b"".join(map(self._block, range(start // _BLOCK, (stop - 1) // _BLOCK + 1)))
            data = blocks[start % _BLOCK :][: stop - start]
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
            self._blocks[number] = self._fetch(number * _BLOCK, (number + 1) * _BLOCK)
        return self._blocks[number]

    def _fetch(self, start: int, stop: int) -> bytes:
        try:
            return s3.read_range(self._url, start, stop, self._etag)[0]
        except (OSError, Unreachable) as error:
            self._failure = error
            raise
