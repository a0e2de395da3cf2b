"""Turn each recording into manifest lines, in parts that survive a kill or go to an array."""

import io
import json
import math
from collections.abc import Callable, Iterator
from contextlib import closing
from hashlib import blake2b
from itertools import chain, islice
from pathlib import Path
from typing import Any

import orjson

from batfm.errors import BadRecording
from batfm.manifests.inputs import Inputs
from batfm.manifests.ledger import LEDGER_NAME, NothingUsable, open_ledger
from batfm.manifests.manifest import MANIFEST_SUFFIXES, Entry, ManifestWriter
from batfm.manifests.outcome import Outcome
from batfm.parallel import map_recordings
from batfm.progress import track
from batfm.storage.atomic import atomic_write, output_file, write_json
from batfm.storage.parts import PARTS_FOLDER, Parts

_MOST_LINES_A_PART = 1000
_FEWEST_PARTS = 64


def build_manifest(
    inputs: Inputs,
    folder: Path,
    work: Callable[[Entry], list[Entry]],
    *,
    title: str,
    settings: Any,
    task: str | None,
    workers: int | None,
) -> Outcome | None:
    """Write `folder/manifest.jsonl` and the ledger. None while other tasks are unfinished.

    Parts left by a job with other inputs or `settings` are not reused.
    """
    path = output_file(folder / "manifest.jsonl", MANIFEST_SUFFIXES, inputs.named)
    parts, folder = Parts(folder, task), folder.absolute()
    size = min(math.ceil(len(inputs) / _FEWEST_PARTS), _MOST_LINES_A_PART)
    count = math.ceil(len(inputs) / size)
    job = blake2b(orjson.dumps([inputs.fingerprint(), settings]), digest_size=8).hexdigest()

    def part_file(number: int) -> Path:
        return folder / PARTS_FOLDER / f"{job}-{number:06d}.json"

    def lines_of(number: int) -> range:
        return range(len(inputs))[number * size : (number + 1) * size]

    with parts.building():
        todo = [number for number in parts.mine(count) if not part_file(number).exists()]
        entries = inputs.take(chain.from_iterable(map(lines_of, todo)))
        total = sum(len(lines_of(number)) for number in todo)
        with closing(track(map_recordings(work, entries, workers), title, total)) as results:
            for number in todo:
                _write_part(part_file(number), folder, islice(results, len(lines_of(number))))
            next(results, None)  # lets the bar finish
        with parts.alone():
            if missing := [n for n in range(count) if not part_file(n).exists()]:
                parts.report_waiting(missing)
                return None
            try:
                outcome = _join(map(part_file, range(count)), path, inputs)
            except NothingUsable:
                parts.clear()
                raise
            parts.clear()
            return outcome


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
    write_json(path, {"lines": lines.getvalue().decode(), "skipped": skipped})


def _join(parts: Iterator[Path], path: Path, inputs: Inputs) -> Outcome:
    with open_ledger(path.with_name(LEDGER_NAME)) as ledger, atomic_write(path) as manifest:
        for part in parts:
            stored = json.loads(part.read_bytes())
            manifest.write(stored["lines"].encode())
            for skipped in stored["skipped"]:
                ledger.add(*skipped)
        used = len(inputs) - ledger.count
        for skipped in inputs.passed_over:
            ledger.add(*skipped)
        if not used:
            raise NothingUsable.of(ledger.count, ledger.first)
    return Outcome(path, used, ledger.count)
