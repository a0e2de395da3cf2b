"""The ledger: a JSON line for each file that a batch skipped, with the cause."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Protocol, TypeVar

from batfm.errors import BadRecording, BatfmError
from batfm.progress import say
from batfm.storage.atomic import atomic_write

LEDGER_NAME = "skipped.jsonl"


class _HasPath(Protocol):
    @property
    def path(self) -> str: ...


P = TypeVar("P", bound=_HasPath)
R = TypeVar("R")


class Ledger:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.count = 0
        self.first = ""

    def add(self, path: str, cause: object) -> None:
        self._file.write(json.dumps({"path": path, "cause": str(cause)}).encode() + b"\n")
        self.count += 1
        self.first = self.first or f"{path}: {cause}"

    def sift(
        self,
        results: Iterable[tuple[P, R | BadRecording]],
        passed_over: Iterable[tuple[str, str]] = (),
    ) -> Iterator[tuple[P, R]]:
        """Yield the good results and note the rest. A batch with no good one is an error."""
        is_empty = True
        for item, result in results:
            if isinstance(result, BadRecording):
                self.add(item.path, result)
            else:
                is_empty = False
                yield item, result
        for path, cause in passed_over:
            self.add(path, cause)
        if is_empty:
            raise NothingUsable.of(self.count, self.first)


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
        say(f"Skipped {count} file{'s' * (count != 1)}; the causes are in {ledger}")


@contextmanager
def open_ledger(path: Path) -> Iterator[Ledger]:
    """Keep the ledger if anything was skipped, even when the batch then gives up."""
    refusal = None
    with atomic_write(path) as file:
        ledger = Ledger(file)
        try:
            yield ledger
        except BatfmError as error:
            refusal = error
    if not ledger.count:
        path.unlink()
    if refusal:
        raise refusal
    announce_skipped(ledger.count, path)
