"""Turn each recording into manifest lines, in parts that survive a kill or go to an array."""

import io
import math
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

from batfm.errors import BadRecording, BatfmError
from batfm.manifests.inputs import Inputs, reading_threads
from batfm.manifests.job import Job, Step
from batfm.manifests.ledger import NothingUsable
from batfm.manifests.manifest import MANIFEST_SUFFIXES, Entry, ManifestWriter
from batfm.manifests.outcome import Outcome
from batfm.parallel import map_recordings
from batfm.progress import track
from batfm.storage.atomic import atomic_write, output_file
from batfm.storage.cache import cache_key
from batfm.storage.parts import PARTS_FOLDER, Parts
from batfm.storage.versioned import read_versioned, write_versioned

_MOST_LINES_A_PART = 1000
_FEWEST_PARTS = 64
_PART_VERSION = 1


def build_manifest(
    command: str,
    inputs: Inputs,
    folder: Path,
    step: Step[list[Entry]],
    *,
    task: str | None,
    workers: int | None,
    list_missing: Callable[[Job], Path | None] = lambda job: None,
) -> Outcome | None:
    """Write `folder/manifest.jsonl` and the ledger. None while other tasks are unfinished.

    Parts left by a job with other inputs or settings are not reused. `list_missing` may write
    further outputs from the ledger, and return one that stands as the result if nothing is usable.
    """
    path = output_file(folder / "manifest.jsonl", MANIFEST_SUFFIXES, inputs.named)
    job = Job.of_folder(command, inputs, folder, path.name)
    parts, top = Parts(folder, task), folder.absolute()
    size = min(math.ceil(len(inputs) / _FEWEST_PARTS), _MOST_LINES_A_PART)
    count = math.ceil(len(inputs) / size)
    name = cache_key(command, inputs.fingerprint(), inputs.time_expansion, step.settings).hex()

    def part_file(number: int) -> Path:
        return top / PARTS_FOLDER / f"{name}-{number:06d}.json"

    def lines_of(number: int) -> range:
        return range(len(inputs))[number * size : (number + 1) * size]

    with parts.building():
        todo = [number for number in parts.mine(count) if not part_file(number).exists()]
        entries = inputs.take(chain.from_iterable(map(lines_of, todo)))
        total = sum(len(lines_of(number)) for number in todo)
        mapped = map_recordings(step.work, entries, reading_threads(inputs, workers))
        with closing(track(mapped, step.title, total)) as results:
            for number in todo:
                _write_part(part_file(number), top, islice(results, len(lines_of(number))))
            next(results, None)  # lets the bar finish
        with parts.alone():
            if missing := [n for n in range(count) if not part_file(n).exists()]:
                parts.report_waiting(missing)
                return None
            try:
                with job:
                    _join(map(part_file, range(count)), path, job)
                    job.used = len(inputs) - job.skipped
                    if (stand_in := list_missing(job)) and not job.used:
                        job.outputs.discard(path)
                        path = stand_in
                    else:
                        job.check_some_used()
            except NothingUsable:
                parts.clear()
                raise
            parts.clear()
            return Outcome(path, job.used, job.skipped)


def _write_part(
    path: Path, folder: Path, results: Iterator[tuple[Entry, list[Entry] | BadRecording]]
) -> None:
    lines, skipped = io.BytesIO(), []
    manifest = ManifestWriter(lines, folder)
    for entry, result in results:
        if isinstance(result, BadRecording):
            skipped.append((entry.path, str(result)))
        else:
            for line in result:
                manifest.write(line)
    contents = {"lines": lines.getvalue().decode(), "skipped": skipped}
    write_versioned(path, {"format_version": _PART_VERSION, **contents})


def _join(parts: Iterator[Path], path: Path, job: Job) -> None:
    with atomic_write(job.stage(path)) as manifest:
        for part in parts:
            try:
                stored = read_versioned(part, _PART_VERSION)
            except BatfmError:
                part.unlink()
                raise BatfmError(f"{part} was damaged; the same command builds it again") from None
            manifest.write(stored["lines"].encode())
            for skipped in stored["skipped"]:
                job.ledger.add(*skipped)
