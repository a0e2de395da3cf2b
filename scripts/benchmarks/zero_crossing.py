"""Zero-crossing files: parsing them, and turning them into shards."""

import argparse
import resource
import shutil
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from benchmarks.measure import Rate, copies, run_batfm, show

import batfm
from batfm.audio.anabat import read_sequence
from batfm.manifests.kinds import is_zero_crossing
from batfm.manifests.manifest import Manifest


def zero_crossing(options: argparse.Namespace, manifest: Path, work: Path) -> None:
    listed = Manifest(manifest)
    if not all(is_zero_crossing(entry.path) for entry in listed):
        print("\nzero_crossing needs --recordings with zero-crossing files alone")
        return
    for count in sorted({min(200, len(listed)), len(listed)}):
        _time_some(copies(manifest, count, work / "dots.jsonl"), work / "dot-shards")


def _time_some(manifest: Path, out: Path) -> None:
    entries = list(Manifest(manifest))
    seconds = sum(entry.fields["duration_s"] for entry in entries)

    def rate(job: Callable[[], object]) -> Rate:
        shutil.rmtree(out, ignore_errors=True)
        started = _core_s()
        job()
        return Rate(seconds / (_core_s() - started))

    ours, plain = list[float](), list[float]()
    show(
        f"parsing {len(entries):,} zero-crossing files, seconds of them a core-second",
        {"a Python loop": rate(lambda: plain.extend(_byte_by_byte(e.path) for e in entries))},
        {"batfm": rate(lambda: ours.extend(_parsed(e.path) for e in entries))},
    )
    np.testing.assert_allclose(ours, plain)
    show(
        f"sharding them ({seconds:,.0f} s), seconds of them a core-second",
        {},
        {
            "batfm.shard": rate(lambda: batfm.shard(manifest, out)),
            "batfm shard, with its start": rate(lambda: run_batfm("shard", manifest, "--out", out)),
        },
    )


def _core_s() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def _parsed(path: str) -> float:
    with open(path, "rb") as file:
        return read_sequence(file).duration_s


def _byte_by_byte(path: str) -> float:
    """The duration of a file of type 131 or 132, decoded the way that other readers do it."""
    raw, intervals = Path(path).read_bytes(), [0]
    at, resolution = (int.from_bytes(raw[n : n + 2], "little") for n in (0x11A, 0x11C))
    while at < len(raw):
        byte, length = raw[at], 1
        if byte < 0x80:
            intervals.append(intervals[-1] + (byte if byte < 0x40 else byte - 0x80))
        elif byte < 0xE0:
            length = (byte >> 5) - 2
            intervals.append(int.from_bytes(raw[at : at + length], "big") % (1 << 8 * length - 3))
        else:
            length = 2
        at += length
    return sum(intervals) * 0.025 / resolution
