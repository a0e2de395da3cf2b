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
_POSITION = attrgetter("position")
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
        self.spacing = _FIRST_SPACING
        self._lock, self._held_bytes, self._count = threading.Lock(), 0, 0
        self._restarts: dict[str, list[_Restart]] = {}  # by tar
        self._latest: deque[tuple[str, _Restart]] = deque(maxlen=64)  # near the latest reads

    def hold(self, size_bytes: int) -> bool:
        with self._lock:
            self._held_bytes += size_bytes
            return self._held_bytes <= MOST_HELD_BYTES

    def add_restart(self, tar: str, restart: _Restart, is_first: bool = False) -> None:
        """When there are too many, every second one goes."""
        with self._lock:
            if is_first:
                self._restarts[tar] = [restart]
                return
            self._restarts[tar].append(restart)
            self._count += 1
            if self._count > _MOST_RESTARTS:
                self._restarts = {name: kept[::2] for name, kept in self._restarts.items()}
                self._count = sum(len(kept) - 1 for kept in self._restarts.values())
                self.spacing *= 2

    def add_latest(self, tar: str, restart: _Restart) -> None:
        with self._lock:
            self._latest.append((tar, restart))

    def restart_before(self, tar: str, start: int) -> _Restart:
        with self._lock:
            kept = self._restarts[tar]
            near = [x for name, x in self._latest if name == tar and x.position <= start]
            return max([kept[bisect_right(kept, start, key=_POSITION) - 1], *near], key=_POSITION)


class Decompressed:
    """Making one reads the whole tar. `damage` then says what was wrong with the stream."""

    def __init__(self, tar: str, compression: str, stored: ReadRange, memory: Memory) -> None:
        self._tar, self._stored, self._memory, self._held = tar, stored, memory, bytearray()
        self.size, self.damage = 0, ""
        try:
            if compression == "gzip":
                self._scan_gzip()
            else:
                self._hold_whole(compression)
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
        """Both ends of a read are kept, since threads read a little out of order."""
        at = self._memory.restart_before(self._tar, start)
        for piece, after in _inflate(self._stored, at):
            if after.position > start:
                yield piece[max(start - at.position, 0) : stop - at.position]
            elif after.position > start - 2 * _STEP:
                self._memory.add_latest(self._tar, after.copy())
            if (at := after).position >= stop:
                break
        self._memory.add_latest(self._tar, at)

    def _scan_gzip(self) -> None:
        start, memory, kept_at = _Restart(0, 0, zlib_ng.decompressobj(_GZIP)), self._memory, 0
        if not (is_held := memory.hold(0)):
            memory.add_restart(self._tar, start, is_first=True)
        for piece, at in _inflate(self._stored, start):
            self.size = at.position
            if is_held:
                self._held += piece
                if not (is_held := memory.hold(len(piece))):
                    memory.add_restart(self._tar, at.copy(), is_first=True)
            elif at.position - kept_at >= memory.spacing:
                memory.add_restart(self._tar, at.copy())
                kept_at = at.position

    def _hold_whole(self, compression: str) -> None:
        for piece in _unrestartable_pieces(self._stored, compression):
            if not self._memory.hold(len(piece)):
                raise BatfmError(
                    f"{self._tar}: {compression} tars are held in memory, and these are past the "
                    f"limit of {MOST_HELD_BYTES >> 20} MB in all; decompress them to plain tars"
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
