"""Anabat sequence files of types 129 to 132, as Chris Corben describes them.

A detector divides the call's frequency by a ratio, and stores the time from each transition of
that square wave to the next. Each transition is a dot.
"""

import struct
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from batfm.errors import BadRecording

MAX_BYTES = 2 << 20  # detectors close a file at 32 kB or 15 s
MAX_DURATION_S = 3600
TIME_BLOCK, GUANO_BLOCK = 0x120, 0x150  # both are in type 132 only
_TABLE = 0x11A  # where the data's offset, the resolution and the division ratio are
_RESOLUTIONS = range(10_000, 60_001)  # clock counts in 25 ms
_NORMAL = 2  # statuses under it are "out of range" and "off"

_BYTE = np.arange(256)
_INTERVAL_LENGTHS = np.where(_BYTE < 0x80, 1, (_BYTE >> 5) - 2)
_FIRST_STATUS_BYTE = {129: 0xF8, 130: 0xE0, 131: 0xE0, 132: 0xE0}
# The bytes in a code, by its first byte.
_CODE_LENGTHS = {
    129: np.where((_BYTE < 0x80) | (_BYTE >= 0xF8), 1, 2),
    130: np.where(_BYTE >= 0xE0, 1, _INTERVAL_LENGTHS),
    131: np.where(_BYTE >= 0xE0, 2, _INTERVAL_LENGTHS),
    132: np.where(_BYTE >= 0xE0, 2, _INTERVAL_LENGTHS),
}


@dataclass(frozen=True)
class Sequence:
    header: bytes  # all that comes before the dots
    division_ratio: int
    times_s: np.ndarray  # of each dot
    is_on: np.ndarray  # a dot that is off or out of range only keeps time for those after it
    size_bytes: int

    @property
    def duration_s(self) -> float:
        return float(self.times_s[-1])


def read_sequence(file: BinaryIO) -> Sequence:
    raw = file.read(MAX_BYTES + 1)
    if len(raw) < 4 or raw[3] not in _CODE_LENGTHS or raw[:2] != _TABLE.to_bytes(2, "little"):
        raise BadRecording("not an Anabat zero-crossing file of type 129 to 132")
    if len(raw) > MAX_BYTES:
        raise BadRecording(f"past the limit of {MAX_BYTES >> 20} MB for a zero-crossing file")
    kind = raw[3]
    header_bytes = GUANO_BLOCK if kind == 132 else TIME_BLOCK
    if len(raw) < header_bytes:
        raise BadRecording("the zero-crossing header is cut short")
    start, resolution, division_ratio = struct.unpack_from("<HHB", raw, _TABLE)
    if not header_bytes <= start <= len(raw):
        raise BadRecording(
            f"cut short or damaged: the header puts the dots at byte {start} of {len(raw)}"
        )
    if resolution not in _RESOLUTIONS:
        raise BadRecording(f"the header is damaged: its time resolution is {resolution}")
    if not division_ratio:
        raise BadRecording("the header is damaged: its division ratio is 0")
    counts, is_on = _decode(np.frombuffer(raw, np.uint8, offset=start), kind)
    times_s = np.cumsum(counts) * (0.025 / resolution)
    if not counts.any():
        raise BadRecording("the file has a header but no dots")
    if counts.min() < 0:
        raise BadRecording("the dots are damaged: time runs backwards")
    if times_s[-1] > MAX_DURATION_S:
        raise BadRecording(
            f"its dots span {times_s[-1]:,.0f} s, past the limit of {MAX_DURATION_S:,} s for a "
            "zero-crossing file; it is probably damaged"
        )
    return Sequence(raw[:start], division_ratio, times_s, is_on, len(raw))


def _decode(data: np.ndarray, kind: int) -> tuple[np.ndarray, np.ndarray]:
    """The clock counts before each dot, and whether it is on."""
    starts = _code_starts(data, _CODE_LENGTHS[kind])
    is_status = data[starts] >= _FIRST_STATUS_BYTE[kind]
    counts = _intervals(data, starts[~is_status], kind)

    # A status holds for so many of the dots that follow, or until the next status.
    statuses = np.flatnonzero(is_status)
    first_dots, at = statuses - np.arange(len(statuses)), starts[statuses]
    if kind < 131:
        dots_off = data[at] - _FIRST_STATUS_BYTE[kind]
    else:
        dots_off = data[at + 1] * (data[at] & 3 < _NORMAL)
    spans = np.diff(first_dots, prepend=0, append=len(counts))
    on_again = np.repeat(np.append(0, first_dots + dots_off), spans)
    return counts, np.arange(len(counts)) >= on_again


def _code_starts(data: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Where each code begins.

    A byte that looks like the start of a long code may lie inside another. The true ones form a
    chain from the first, which is followed in doubling strides, so that no loop goes byte by byte.
    """
    longs = np.flatnonzero((lengths > 1)[data])
    ends = longs + lengths[data[longs]]
    stride = np.append(np.searchsorted(longs, ends), len(longs))
    chain: np.ndarray = np.zeros(1, np.intp)
    while chain[-1] < len(longs):
        chain, stride = np.append(chain, stride[chain]), stride[stride]
    chain = chain[chain < len(longs)]
    longs, ends = longs[chain], ends[chain]
    if len(ends) and ends[-1] > len(data):
        raise BadRecording("the file is cut short, in the middle of a dot")
    is_start = np.ones(len(data), bool)
    for offset in (1, 2, 3):
        is_start[np.minimum(longs + offset, ends - 1)] = False
    return np.flatnonzero(is_start)


def _intervals(data: np.ndarray, starts: np.ndarray, kind: int) -> np.ndarray:
    """A long code holds a whole interval, and a single byte a change from the last one."""
    first = data[starts]
    longs = np.flatnonzero(first >= 0x80)
    # The four bytes from each place on, as one big-endian number.
    words: np.ndarray = np.ndarray(len(data), ">u4", data.tobytes() + bytes(3), strides=(1,))
    word = words[starts[longs]].astype(np.int64)
    if kind == 129:  # 11 bits, and 4 that say how far to shift them
        whole = (word >> 16 & 0x7FF) << (word >> 27 & 0xF)
    else:  # 13, 21 or 29 bits
        whole = (word & 0x1FFFFFFF) >> 8 * (4 - _INTERVAL_LENGTHS[first[longs]])
    changes = np.cumsum((first << 1).view(np.int8) >> 1, dtype=np.int64)  # 7 bits, signed
    spans = np.diff(longs, prepend=0, append=len(first))
    return changes + np.repeat(np.append(0, whole - changes[longs]), spans)
