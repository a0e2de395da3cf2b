"""Leave to other programs the cores that they are using.

A convolution's threads spin while they wait for each other. So one that has to share a core stalls
them all, and two threads beside a busy process are much slower than one.
"""

import os
import time
from contextlib import suppress
from multiprocessing import active_children, current_process
from typing import Any

import psutil
import torch
from lightning import Callback

from batfm.progress import say

_FIRST_LOOK_S, _LOOK_S = 0.2, 3.0
# Shares of a core. A busy program gets only about half of one while our threads compete with it.
_TAKEN_AT_REST, _TAKEN, _FREED = 0.8, 0.45, 0.2


class Threads(Callback):
    """For one rank on a CPU. A fixed `count` keeps every sum's rounding the same."""

    def __init__(self, count: int | None) -> None:
        self._count = count

    def on_train_start(self, *_: Any) -> None:
        self._most, self._taken = torch.get_num_threads(), 0
        self._adapts = not self._count and "OMP_NUM_THREADS" not in os.environ
        self._cores = sorted(getattr(psutil.Process(), "cpu_affinity", _all_cores)())
        if self._count:
            torch.set_num_threads(self._count)
        elif self._adapts:
            self._last = self._times()
            time.sleep(_FIRST_LOOK_S)
            self._adapt(_TAKEN_AT_REST)

    def on_train_batch_end(self, *_: Any) -> None:
        if self._adapts and time.monotonic() - self._last[0] > _LOOK_S:
            self._adapt(_TAKEN)

    def on_train_end(self, *_: Any) -> None:
        torch.set_num_threads(self._most)

    def on_exception(self, *_: Any) -> None:
        torch.set_num_threads(getattr(self, "_most", torch.get_num_threads()))

    def _adapt(self, taken_from: float) -> None:
        (then, before), (now, after) = self._last, (times := self._times())
        load, self._last = (after - before) / (now - then), times
        at_least, at_most = (int(load + 1 - share) for share in (taken_from, _FREED))
        self._taken = min(max(self._taken, at_least), at_most)
        count = min(max(len(self._cores) - self._taken, 1), self._most)
        if count != torch.get_num_threads():
            torch.set_num_threads(count)
            say(f"Training on {count} of {self._most} threads, to suit other programs' load")

    def _times(self) -> tuple[float, float]:
        """The clock, and the seconds that our cores have spent on other programs."""
        by_core = psutil.cpu_times(percpu=True)
        busy_s = sum(by_core[n].user + by_core[n].system for n in self._cores if n < len(by_core))
        for own in (current_process(), *active_children()):  # those are the loader's workers
            with suppress(psutil.NoSuchProcess):
                busy_s -= sum(psutil.Process(own.pid).cpu_times()[:2])
        return time.monotonic(), busy_s


def _all_cores() -> range:
    return range(psutil.cpu_count() or 1)
