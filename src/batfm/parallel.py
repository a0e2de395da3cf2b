"""An ordered parallel map whose memory does not grow with its input."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from typing import TypeVar, cast

from batfm.allocator import keep_some_freed_memory
from batfm.errors import BadRecording

T = TypeVar("T")
R = TypeVar("R")


def cores() -> int:
    """The cores that this process may use, which under Slurm is not all of the node's."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def attempt(work: Callable[[T], R], item: T) -> tuple[T, R | BadRecording]:
    try:
        return item, work(item)
    except BadRecording as error:
        return item, BadRecording(str(error))  # without the traceback, which holds arrays


def once_each(work: Callable[[str], R]) -> Callable[[str], R]:
    """Like `functools.cache`, but a thread waits for the one that is at work on the same name."""
    locks: dict[str, threading.Lock] = {}
    results: dict[str, R] = {}

    def once(name: str) -> R:
        if name not in results:
            with locks.setdefault(name, threading.Lock()):
                if name not in results:
                    results[name] = work(name)
        return results[name]

    return once


def map_recordings(
    work: Callable[[T], R], items: Iterable[T], workers: int | None = None
) -> Generator[tuple[T, R | BadRecording], None, None]:
    """Yield each item, in order, with its result or the reason that it has none.

    Threads suffice, since FFTs, array arithmetic and image codecs release the GIL, and they
    leave no process behind when the job is killed.
    """
    keep_some_freed_memory()
    workers = workers or min(cores(), 16)
    pending: deque[Future[tuple[T, R | BadRecording]]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        try:
            for item in items:
                pending.append(pool.submit(attempt, work, item))
                if len(pending) > 4 * workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def map_batches(
    work: Callable[[list[T]], list[R]], items: Iterable[T], size: int, workers: int | None
) -> Generator[R, None, None]:
    """For work so brief that handing each item to a thread would take longer than doing it."""
    rest = iter(items)
    batches = iter(lambda: list(islice(rest, size)), [])
    with closing(map_recordings(work, batches, workers)) as results:
        for _, done in results:
            yield from cast(list[R], done)
