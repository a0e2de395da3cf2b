"""Small reads from large S3 objects, such as the members of tars, in few requests.

A request costs about as much as a megabyte. So a read fetches only its own bytes, until several
have fallen in one block; then the block comes whole and is kept. Reading in order thus takes large
requests, and reading a huge corpus at random fetches little that it does not need.
"""

import threading
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import NamedTuple

from batfm.parallel import once_each

_BLOCK = 4 << 20
_KEPT_BLOCKS = 64
_READS_BEFORE_WHOLE = 4
SMALL_BYTES = 256 << 10  # a larger member is worth a request of its own
_PEEK = 1 << 14


class Version(NamedTuple):
    etag: str
    size_bytes: int


@dataclass
class _Block:
    lock: threading.Lock = field(default_factory=threading.Lock)
    reads: int = 0
    data: bytes | None = None


class S3Blocks:
    """All that it gives of an object is of one version. Safe across threads."""

    def __init__(self) -> None:
        self.version = once_each(_version)
        self._lock = threading.Lock()
        self._blocks: OrderedDict[tuple[str, int], _Block] = OrderedDict()  # the latest used last
        self._reached: dict[str, int] = {}  # by `read_ahead`

    def fetch(self, url: str, start: int, stop: int) -> bytes:
        """In one request, for these bytes alone."""
        from batfm.storage import s3  # boto3 is slow to load

        etag, size_bytes = self.version(url)
        return s3.read_range(url, start, stop, etag)[0] if start < min(stop, size_bytes) else b""

    def read(self, url: str, start: int, stop: int) -> bytes:
        pieces = []
        for number in range(start // _BLOCK, (stop - 1) // _BLOCK + 1):
            if (data := self._block(url, number)) is None:
                return self.fetch(url, start, stop)
            pieces.append(data[max(start - number * _BLOCK, 0) : stop - number * _BLOCK])
        return b"".join(pieces)

    def read_ahead(self, url: str, start: int, stop: int) -> bytes:
        """For reading in order: to the end of the block, or a little more after a long skip."""
        number, offset = divmod(start, _BLOCK)
        is_far = not start or start - self._reached.get(url, 0) > SMALL_BYTES
        if is_far or stop > min((number + 1) * _BLOCK, self.version(url).size_bytes):
            data = self.fetch(url, start, max(stop, start + _PEEK))
        else:
            data = (self._block(url, number, is_needed=True) or b"")[offset:]
        self._reached[url] = start + len(data)
        return data

    def _block(self, url: str, number: int, is_needed: bool = False) -> bytes | None:
        """None while it is not worth fetching."""
        with self._lock:
            block = self._blocks[url, number] = self._blocks.pop((url, number), _Block())
            block.reads += 1
            if len(self._blocks) > _KEPT_BLOCKS:
                self._blocks.popitem(last=False)
        if block.data is None and (is_needed or block.reads >= _READS_BEFORE_WHOLE):
            with block.lock:
                if block.data is None:
                    block.data = self.fetch(url, number * _BLOCK, (number + 1) * _BLOCK)
        return block.data


def _version(url: str) -> Version:
    from batfm.storage import s3

    about = s3.head(url)
    return Version(about["ETag"], about["ContentLength"])
