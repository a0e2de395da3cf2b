"""Hand batches to the device, and count the time that it stands waiting for them."""

import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

import torch

from batfm.pretrain.data.pairs import Batch

_STEPS_AHEAD = 2


@dataclass(eq=False)
class Feed:
    """It has a length, so that Lightning does not fetch a batch ahead."""

    batches: Iterator[Batch]
    count: int
    device: torch.device
    _since: float = 0.0
    _waiting_s: float = 0.0
    _waits: deque[tuple[torch.cuda.Event, torch.cuda.Event]] = field(default_factory=deque)

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Batch]:
        copier = torch.cuda.Stream(self.device) if self.device.type == "cuda" else None
        for _ in range(self.count):
            asked = time.perf_counter()
            self._since = self._since or asked
            if copier:
                yield self._copied(copier)
            else:
                batch = next(self.batches)
                self._waiting_s += time.perf_counter() - asked
                yield batch

    def lap(self) -> tuple[float, float]:
        """Seconds since the first request after the last lap, and those of them spent waiting."""
        self._settle(0)
        times = time.perf_counter() - self._since, self._waiting_s
        self._since = self._waiting_s = 0.0
        return times

    def _copied(self, copier: torch.cuda.Stream) -> Batch:
        """The copy runs beside the previous step. The wait is timed on the GPU's own stream."""
        compute = torch.cuda.current_stream(self.device)
        asked, ready = (torch.cuda.Event(enable_timing=True, blocking=True) for _ in range(2))
        asked.record(compute)
        pinned = next(self.batches)
        with torch.cuda.stream(copier):
            batch = pinned.to(self.device)
        compute.wait_stream(copier)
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
