"""The ledger: a JSON line for each file that a batch skipped, with the cause."""

import json
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, TypeAlias, TypeVar

from batfm.errors import BadRecording, BatfmError
from batfm.manifests.manifest import Entry
from batfm.progress import count_of, say
from batfm.storage.atomic import atomic_write

R = TypeVar("R")
Results: TypeAlias = Iterable[tuple[Entry, R | BadRecording]]

LEDGER_NAME = "skipped.jsonl"


class Ledger:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.count = 0
        self.first = ""

    def add(self, path: str, cause: object) -> None:
        self._file.write(json.dumps({"path": path, "cause": str(cause)}).encode() + b"\n")
        self.count += 1
        self.first = self.first or f"{path}: {cause}"

    def sift(self, results: Results[R]) -> Iterator[tuple[Entry, R]]:
        """Yield the good results and note the rest."""
        for entry, result in results:
            if isinstance(result, BadRecording):
                self.add(entry.path, result)
            else:
                yield entry, result

    def __iter__(self) -> Iterator[tuple[str, str]]:
        """The path and cause of each line so far."""
        self._file.seek(0)
        return ((line["path"], line["cause"]) for line in map(json.loads, self._file))

    def save(self, path: Path) -> None:
        self._file.seek(0)
        with atomic_write(path) as file:
            shutil.copyfileobj(self._file, file)


class NothingUsable(BatfmError):
    @classmethod
    def of(cls, count: int, first: str) -> "NothingUsable":
        if not count:
            return cls("no recording is left to use")
        return cls(first if count == 1 else f"none of the {count} files is usable; {first}")


def ledger_beside(out: Path) -> Path:
    """The ledger of a job whose output is one file."""
    return out.with_name(f"{out.stem}.{LEDGER_NAME}")


def announce_skipped(count: int, ledger: Path) -> None:
    if count:
        say(f"Skipped {count_of(count, 'file')}; the causes are in {ledger}")
