"""Progress on stderr: a bar on a terminal, an occasional line in a log file."""

import sys
import time
from collections.abc import Generator, Iterable, Iterator
from functools import cache
from typing import Self, TypeVar

from rich import progress
from rich.console import Console

T = TypeVar("T")
_LOG_EVERY_S = 30.0


_open_bars: list["Bar"] = []


@cache
def _console() -> Console:
    """Shared, so that a probe's bar appears under the training bar."""
    return Console(stderr=True)


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class Bar:
    """Counts finished items out of `total`, which is None when unknown."""

    def __init__(self, title: str, total: int | None, done: int = 0, shown: bool = True) -> None:
        self._title, self._total, self._done, self._note = title, total, done, ""
        self._started = self._logged = time.monotonic()
        self._live: progress.Progress | None = None
        self._shown = shown
        if shown and sys.stderr.isatty():
            self._live = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.MofNCompleteColumn(),
                progress.TimeRemainingColumn(elapsed_when_finished=True),
                progress.TextColumn("{task.fields[note]}", markup=False),
                console=_console(),
                transient=bool(_open_bars),
                refresh_per_second=4,
            )
            self._task = self._live.add_task(title, total=total, completed=done, note="")

    def __enter__(self) -> Self:
        if self._live:
            _open_bars.append(self)
            self._live.start()
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if self._live:
            self._live.stop()
            _open_bars.remove(self)
        elif self._shown and error_type is None and time.monotonic() - self._started > 1:
            self._log()

    def advance(self, count: int = 1, note: str | None = None) -> None:
        self._done += count
        self._note = note or self._note
        if self._live:
            self._live.update(self._task, completed=self._done, note=self._note)
        elif time.monotonic() - self._logged > _LOG_EVERY_S:
            self._log()

    def count(self, items: Iterable[T]) -> Iterator[T]:
        """Draws at most ten times a second, since millions of items may pass."""
        counted, drawn = 0, 0.0
        for item in items:
            yield item
            counted += 1
            if time.monotonic() - drawn > 0.1:
                self.advance(counted)
                counted, drawn = 0, time.monotonic()
        self.advance(counted)

    def _log(self) -> None:
        self._logged = time.monotonic()
        count = f"{self._done}/{self._total}" if self._total else self._done
        say(f"{self._title}: {count} in {self._logged - self._started:.0f} s {self._note}".rstrip())


def track(items: Iterable[T], title: str, total: int | None) -> Generator[T, None, None]:
    with Bar(title, total, shown=total != 0) as bar:
        yield from bar.count(items)


def count_of(count: int, noun: str) -> str:
    """`1 file`, `2 files`."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
