"""Worker processes that need no guard in the user's script, and never outlive their job."""

import os
import threading
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

import loky
import psutil

from batfm.errors import BadRecording, BatfmError
from batfm.parallel import attempt

T = TypeVar("T")
R = TypeVar("R")
_IDLE_S = 20
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
_making_pool = threading.Lock()


def attempt_in_process(
    work: Callable[[T], R], items: list[T], processes: int
) -> list[R | BadRecording]:
    """One process does them all. Call it from several threads to keep the others busy."""
    if not items:
        return []
    with _making_pool:
        pool = _pool(processes)
    try:
        return list(pool.submit(_attempt_all, work, items).result())
    except loky.BrokenProcessPool:
        _pool.cache_clear()
        raise BatfmError(
            "a worker process was killed, perhaps for lack of memory; run the same command again "
            "with fewer --workers to resume"
        ) from None


@lru_cache(1)
def _pool(processes: int) -> loky.ProcessPoolExecutor:
    """One for all threads. loky's reusable executor would start one for each."""
    return loky.ProcessPoolExecutor(
        processes, timeout=_IDLE_S, initializer=_end_with, initargs=(os.getpid(),), env=_ONE_THREAD
    )


def _attempt_all(work: Callable[[T], R], items: list[T]) -> list[R | BadRecording]:
    return [attempt(work, item)[1] for item in items]


def _end_with(parent: int) -> None:
    def watch() -> None:
        try:
            psutil.Process(parent).wait()
        finally:
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
