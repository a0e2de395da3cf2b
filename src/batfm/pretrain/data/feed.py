"""Hand batches to the device, and count the time that it stands waiting for them."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch

from batfm.pretrain.data.pairs import Batch

_STEPS_AHEAD = 2


@dataclass(eq=False)
class Feed:
    """Each pass over it gives the next `count` batches of one stream.

    It has a length, so that Lightning does not fetch a batch ahead.
    """

    batches_from: Callable[[int], Iterator[Batch]] | None = None
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    count: int = 0
    served: int = 0  # batches, counting those before a resume
    fetching_s: float = 0.0  # that the host spent on the last batch
    _waiting_s: float = 0.0
    _waits: deque[tuple[torch.cuda.Event, torch.cuda.Event]] = field(default_factory=deque)

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Batch]:
        for _ in range(self.count):
            asked = time.perf_counter()
            batch = self._copied() if self.device.type == "cuda" else next(self._batches)
            self.fetching_s = time.perf_counter() - asked
            if self.device.type != "cuda":
                self._waiting_s += self.fetching_s
            self.served += 1
            yield batch

    def state_dict(self) -> dict[str, Any]:
        return {"batches": self.served}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.served = state_dict["batches"]

    def take_waiting_s(self) -> float:
        """Seconds that the device has waited since the last call."""
        self._settle(0)
        waiting_s, self._waiting_s = self._waiting_s, 0.0
        return waiting_s

    @cached_property
    def _batches(self) -> Iterator[Batch]:
        assert self.batches_from
        return self.batches_from(self.served)

    @cached_property
    def _copier(self) -> torch.cuda.Stream:
        return torch.cuda.Stream(self.device)

    def _copied(self) -> Batch:
        """The copy runs beside the previous step. The wait is timed on the GPU's own stream."""
        compute = torch.cuda.current_stream(self.device)
        asked, ready = (torch.cuda.Event(enable_timing=True, blocking=True) for _ in range(2))
        asked.record(compute)
        pinned = next(self._batches)
        with torch.cuda.stream(self._copier):
            batch = pinned.to(self.device)
        compute.wait_stream(self._copier)
        for tensor in batch:
            tensor.record_stream(compute)
        ready.record(compute)
        self._waits.append((asked, ready))
        self._settle(_STEPS_AHEAD)
        return batch

    def _settle(self, kept: int) -> None:
        """This also keeps the host from piling up batches far ahead of the GPU."""
        while len(self._waits) > kept:
            asked, ready = self._waits.popleft()
            ready.synchronize()
            self._waiting_s += asked.elapsed_time(ready) / 1000
