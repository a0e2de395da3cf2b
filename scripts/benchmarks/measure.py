"""Run, time and show."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from batfm.manifests.manifest import Manifest, write_manifest

SCRIPTS = Path(__file__).parent
# The allocator setting that batfm makes for itself helps any peer.
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}
# A child's peak counts what its parent held at the fork, so a small process starts it.
_PEAK = """import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)"""


class Rate(NamedTuple):
    rate: float
    peak_mb: float | None = None  # of the largest process


def run(*command: object, **variables: str) -> tuple[str, float]:
    """The last line that a process prints, and its peak memory in MB."""
    wrapped = [sys.executable, "-c", _PEAK, *map(str, command)]
    result = subprocess.run(wrapped, capture_output=True, env=os.environ | variables)
    if result.returncode:
        sys.exit(f"{command} failed:\n{result.stderr.decode()}")
    *_, last, peak_kb = result.stdout.decode().splitlines()
    return last, int(peak_kb) / 1024


def run_batfm(*arguments: object) -> tuple[str, float]:
    return run(sys.executable, "-m", "batfm", *arguments)


def timed_s(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def fastest_s(work: Callable[[], object], reset: Callable[[], object] = bool) -> float:
    times = []
    for _ in range(3):
        reset()
        times.append(timed_s(work))
    return min(times)


def show(title: str, peers: dict[str, Rate], ours: dict[str, Rate]) -> None:
    """Ratios are to the fastest peer."""
    best = max(peers.values() or ours.values()).rate
    print(f"\n| {title} | rate | ratio | peak MB |\n|---|---|---|---|")
    for name, (rate, peak_mb) in (peers | ours).items():
        memory = f"{peak_mb:,.0f}" if peak_mb else ""
        print(f"| {name} | {rate:,.1f} | {rate / best:.2f}× | {memory} |", flush=True)


def copies(manifest: Path, count: int, out: Path) -> Path:
    """A manifest of `count` lines, going round the recordings as often as it takes."""
    entries = Manifest(manifest)
    with write_manifest(out) as writer:
        for entry in entries.take(n % len(entries) for n in range(count)):
            writer.write(entry)
    return out
