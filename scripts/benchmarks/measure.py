"""Run, time and show."""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from batfm.formats.manifest import Manifest, write_manifest

# A child's peak counts what its parent held at the fork, so a small process starts it.
_PEAK = """import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)"""


def run(*command: object) -> tuple[str, float]:
    """The last line that a process prints, and its peak memory in MB."""
    result = subprocess.run([sys.executable, "-c", _PEAK, *map(str, command)], capture_output=True)
    if result.returncode:
        sys.exit(f"{command} failed:\n{result.stderr.decode()}")
    *_, last, peak_kb = result.stdout.decode().splitlines()
    return last, int(peak_kb) / 1024


def run_batfm(*arguments: object) -> tuple[str, float]:
    return run(sys.executable, "-m", "batfm", *arguments)


def fastest_s(work: Callable[[], object], reset: Callable[[], object] = bool) -> float:
    times = []
    for _ in range(3):
        reset()
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def show(title: str, rates: dict[str, float]) -> None:
    """The first rate is the one to beat."""
    print(f"\n| {title} | rate | ratio |\n|---|---|---|")
    for name, rate in rates.items():
        print(f"| {name} | {rate:,.1f} | {rate / next(iter(rates.values())):.1f}× |", flush=True)


def copies(manifest: Path, count: int, out: Path) -> Path:
    """A manifest of `count` lines, going round the recordings as often as it takes."""
    entries = Manifest(manifest)
    with write_manifest(out) as writer:
        for entry in entries.take(n % len(entries) for n in range(count)):
            writer.write(entry)
    return out
