"""Read compressed tars in any order, with nothing written to disk.

A stream can only be decompressed from its start, but `shard` reads at random. So one pass keeps the
contents in memory, up to a limit. Past it, the pass keeps the decompressor's state at intervals,
and a read starts from the state before it. Only gzip's state can be copied.
"""

import bz2
import lzma
import re
import threading
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from operator import attrgetter
from typing import Any, NamedTuple

from zlib_ng import zlib_ng

from batfm.errors import BatfmError
from batfm.storage.ranged import ReadRange

SIGNATURE_BYTES = 10
MOST_HELD_BYTES = 512 << 20  # of all of a job's tars
_MOST_RESTARTS = 8192  # of 40 kB each
_FIRST_SPACING = 64 << 10
_STEP, _READ_BYTES, _PIECE_BYTES = 16 << 10, 256 << 10, 1 << 20
_SIGNATURE = re.compile(rb"(?P<gzip>\x1f\x8b)|(?P<bzip2>BZh\d1AY&SY)|(?P<xz>\xfd7zXZ\0)")
_GZIP = 16 + zlib_ng.MAX_WBITS


def compression_of(start: bytes) -> str | None:
    """By contents, since a download may be decompressed and keep its name."""
    return match.lastgroup if (match := _SIGNATURE.match(start)) else None


class _Restart(NamedTuple):
    position: int  # in the decompressed tar
    stored_position: int
    state: Any  # only ever copied

    def copy(self) -> "_Restart":
        return self._replace(state=self.state.copy())


class Memory:
    """What the compressed tars of one job share, so that their number does not matter."""

    def __init__(self) -> None:
        self.latest: deque[tuple[Decompressed, _Restart]] = deque(maxlen=64)  # where reads ended
        self.spacing = _FIRST_SPACING
        self._lock, self._held_bytes, self._count = threading.Lock(), 0, 0
        self._tars: list[Decompressed] = []

    def hold(self, size_bytes: int) -> bool:
        with self._lock:
            self._held_bytes += size_bytes
            return self._held_bytes <= MOST_HELD_BYTES

    def add_restart(self, tar: "Decompressed", restart: _Restart) -> None:
        """When there are too many, every second one goes."""
        with self._lock:
            if tar.restarts:
                self._count += 1
            else:
                self._tars.append(tar)
            tar.restarts.append(restart)
            if self._count > _MOST_RESTARTS:
                for other in self._tars:
                    other.restarts = other.restarts[::2]
                self._count = sum(len(other.restarts) - 1 for other in self._tars)
                self.spacing *= 2


class Decompressed:
    """Making one reads the whole tar. `damage` then says what was wrong with the stream."""

    def __init__(self, tar: str, compression: str, stored: ReadRange, memory: Memory) -> None:
        self._stored, self._memory, self._held = stored, memory, bytearray()
        self.restarts: list[_Restart] = []
        self.size, self.damage = 0, ""
        try:
            if compression == "gzip":
                self._scan_gzip()
            else:
                self._hold_whole(tar, compression)
        except _BadStream as error:
            self.damage = f"its {compression} stream is damaged ({error}); fetch the tar again"

    def read(self, start: int, stop: int) -> bytes:
        stop = min(stop, self.size)
        pieces = [bytes(memoryview(self._held)[start:stop])]
        if (start := max(start, len(self._held))) < stop:
            try:
                pieces += self._inflated(start, stop)
            except _BadStream:
                return b""  # the file has changed since the pass, which its caller will find
        return b"".join(pieces)

    def _inflated(self, start: int, stop: int) -> Iterator[bytes]:
        restarts, position = self.restarts, attrgetter("position")
        recent = [x for tar, x in self._memory.latest.copy() if tar is self and x.position <= start]
        at = max([restarts[bisect_right(restarts, start, key=position) - 1], *recent], key=position)
        first = None
        for piece, after in _inflate(self._stored, at):
            if after.position > start:
                yield piece[max(start - at.position, 0) : stop - at.position]
            elif after.position > start - 2 * _STEP:
                first = after.copy()
            if (at := after).position >= stop:
                break
        # Threads that read in order come a little out of order, so both ends are of use.
        self._memory.latest.extend((self, x) for x in (first, at) if x)

    def _scan_gzip(self) -> None:
        at = _Restart(0, 0, zlib_ng.decompressobj(_GZIP))
        is_held = self._memory.hold(0)
        if not is_held:
            self._memory.add_restart(self, at)
        for piece, at in _inflate(self._stored, at):  # noqa: B020
            self.size = at.position
            if is_held:
                self._held += piece
                if not (is_held := self._memory.hold(len(piece))):
                    self._memory.add_restart(self, at.copy())
            elif at.position - self.restarts[-1].position >= self._memory.spacing:
                self._memory.add_restart(self, at.copy())

    def _hold_whole(self, tar: str, compression: str) -> None:
        for piece in _unrestartable_pieces(self._stored, compression):
            if not self._memory.hold(len(piece)):
                raise BatfmError(
                    f"{tar}: {compression} tars must fit in memory, and these are past the limit "
                    f"of {MOST_HELD_BYTES >> 20} MB in all; decompress them to plain .tar files"
                )
            self._held += piece
            self.size += len(piece)


class _BadStream(Exception):
    pass


def _inflate(stored: ReadRange, start: _Restart) -> Iterator[tuple[bytes, _Restart]]:
    """Each piece, and the place after it, whose state changes with the next piece."""
    position, stored_position, state = start.copy()
    while data := memoryview(stored(stored_position, stored_position + _READ_BYTES)):
        while step := data[:_STEP]:
            if state.eof:  # `cat` and bgzip put streams end to end, and tapes pad with zeros
                if not step[0]:
                    return
                state = zlib_ng.decompressobj(_GZIP)
            try:
                piece = state.decompress(step)
            except zlib_ng.error as error:  # type: ignore[misc]
                raise _BadStream(error) from None
            used = len(step) - len(state.unused_data)
            position, stored_position = position + len(piece), stored_position + used
            data = data[used:]
            yield piece, _Restart(position, stored_position, state)


def _unrestartable_pieces(stored: ReadRange, compression: str) -> Iterator[bytes]:
    new = bz2.BZ2Decompressor if compression == "bzip2" else lzma.LZMADecompressor
    state, position = new(), 0
    while True:
        data = b""
        if state.eof:  # pbzip2 writes many streams
            state, position = new(), position - len(state.unused_data)
            if not any(stored(position, position + 1)):
                return
        if state.needs_input:
            if not (data := stored(position, position + _READ_BYTES)):
                return
            position += len(data)
        try:
            piece = state.decompress(data, _PIECE_BYTES)
        except (OSError, lzma.LZMAError) as error:
            raise _BadStream(error) from None
        yield piece
