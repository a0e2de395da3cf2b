"""Zero-crossing files, written a byte at a time from the format's description."""

import struct

import numpy as np

OUT_OF_RANGE, OFF, NORMAL, MAIN = range(4)
START = (2016, 7, 12, 22, 18, 51, 25, 1234)  # down to hundredths and microseconds


def encoded(intervals, kind=132, statuses=None):
    """`statuses` gives a status and a count of dots, by the number of the first such dot."""
    data, last = bytearray(), None
    for number, interval in enumerate(map(int, intervals)):
        if number in (statuses or {}):
            status, count = statuses[number]
            data += bytes(
                {129: [0xF8 + count], 130: [0xE0 + count]}.get(kind, [0xE0 + status, count])
            )
        if last is not None and -64 <= interval - last <= 63:
            data.append((interval - last) % 128)
        elif kind == 129:
            shift = max(interval.bit_length() - 11, 0)
            assert interval >> shift << shift == interval
            data += (0x8000 | shift << 11 | interval >> shift).to_bytes(2, "big")
        else:
            size = next(size for size in (2, 3, 4) if interval < 1 << (8 * size - 3))
            data += ((size + 2) << (8 * size - 3) | interval).to_bytes(size, "big")
        last = interval
    return bytes(data)


def header(
    kind=132, *, ratio=8, resolution=25_000, start=START, guano="", position=b"", code=b"", **text
):
    widths = {"tape": 8, "date": 8, "location": 40, "species": 50, "notes": 169}
    fields = "".join(text.get(name, "").ljust(width) for name, width in widths.items())
    extra = b""
    if kind == 132:
        extra = struct.pack("<H6BH6s32s", *start, code, position) + guano.encode()
    table = struct.pack("<HHBB", 0x120 + len(extra), resolution, ratio, 0x52)
    return struct.pack("<HxBxx", 0x11A, kind) + fields.encode("cp1252") + b"\0" + table + extra


def sweep(start_s, from_hz, to_hz, length_s=0.006, ratio=8):
    """The times of the divided wave's transitions, in a call that flattens as it falls."""
    share = np.linspace(0, 1, 500)
    cycles = np.cumsum(to_hz + (from_hz - to_hz) * (1 - share) ** 2) * length_s / len(share)
    return start_s + length_s * np.interp(np.arange(1, cycles[-1], ratio / 2), cycles, share)


def scatter(start_s, count, low_hz, high_hz, seed=0):
    return start_s + np.cumsum(4 / np.random.default_rng(seed).uniform(low_hz, high_hz, count))


def capture(start_s):
    """An approach, and then a buzz."""
    gaps_ms = [80, 70, 55, 40, 30, 22, 16, 13, 11, 9.5, 8.5, 7.5, 6.7, 6, *[5.5] * 10]
    starts_s = start_s + np.cumsum(gaps_ms) / 1000
    approach = [sweep(at, 70_000, 42_000, 0.002) for at in starts_s[:13]]
    return approach + [sweep(at, 36_000, 24_000, 0.0007) for at in starts_s[13:]]


def write_dots(path, *times_s, **fields):
    intervals = np.diff(np.rint(np.sort(np.hstack(times_s)) * 1e6), prepend=0)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(header(**fields) + encoded(intervals))
    return path


def write_pass(path, khz, seed=0, **fields):
    """Four calls that end at about this pitch, after an insect's song."""
    rng = np.random.default_rng(seed)
    pitches = 1000 * khz * rng.normal(1, 0.01, 4)
    calls = [sweep(0.1 + 0.12 * n, 1.2 * hz, hz, 0.008) for n, hz in enumerate(pitches)]
    return write_dots(path, scatter(0, 100, 5000, 20_000, seed), *calls, 0.6, **fields)
