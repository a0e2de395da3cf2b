"""The bytes of a tar, whether it is local or on S3, and plain or compressed."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from batfm.parallel import once_each
from batfm.storage.compressed import SIGNATURE_BYTES, Decompressed, Memory, compression_of
from batfm.storage.ranged import ReadRange, read_range
from batfm.storage.s3_blocks import SMALL_BYTES, S3Blocks
from batfm.storage.tar_headers import DamagedTar

_READ_AHEAD = 1 << 18


class _Known:
    """What one job has learnt of its tars."""

    def __init__(self) -> None:
        self.s3 = S3Blocks()
        self.decompressed = once_each(partial(_decompressed, self.s3, Memory()))


def _stored(s3: S3Blocks, tar: str) -> ReadRange:
    return partial(s3.read if tar.startswith("s3://") else _read_file, tar)


def _decompressed(s3: S3Blocks, memory: Memory, tar: str) -> Decompressed | None:
    compression = compression_of((stored := _stored(s3, tar))(0, SIGNATURE_BYTES))
    return Decompressed(tar, compression, stored, memory) if compression else None


_known = _Known()


def forget_tars() -> None:
    """Call it as a job starts, since tars may have been replaced since the last one."""
    global _known
    _known = _Known()


def tar_etag(url: str) -> str:
    """Of the version that is read."""
    return _known.s3.version(url).etag


def tar_reader(tar: str, member_bytes: int) -> ReadRange:
    """For a member of this size, in any order and from any thread."""
    if found := _known.decompressed(tar):
        return found.read
    if tar.startswith("s3://") and member_bytes > SMALL_BYTES:
        return partial(_known.s3.fetch, tar)
    return _stored(_known.s3, tar)


@contextmanager
def open_tar(tar: str) -> Iterator[ReadRange]:
    """For many small reads, from its start to its end."""
    if found := _known.decompressed(tar):
        try:
            yield _ReadAhead(found.read, _READ_AHEAD).read
        finally:
            if found.damage:  # it is the cause of whatever else is wrong
                raise DamagedTar(found.damage)
    elif tar.startswith("s3://"):
        yield _ReadAhead(partial(_known.s3.read_ahead, tar), 0).read
    else:
        with open(tar, "rb", buffering=1 << 15) as file:
            yield partial(read_range, file)


def _read_file(path: str, start: int, stop: int) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return read_range(file, start, stop)


class _ReadAhead:
    """`source` may give more than it is asked for."""

    def __init__(self, source: ReadRange, least_bytes: int) -> None:
        self._source, self._least_bytes, self._data, self._start = source, least_bytes, b"", 0

    def read(self, start: int, stop: int) -> bytes:
        if not self._start <= start <= stop <= self._start + len(self._data):
            self._data = self._source(start, max(stop, start + self._least_bytes))
            self._start = start
        return self._data[start - self._start : stop - self._start]
