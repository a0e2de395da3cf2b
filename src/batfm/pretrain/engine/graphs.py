"""Replay a step's kernels as CUDA graphs, so that the host's time does not limit a GPU."""

import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from batfm.progress import say

T = TypeVar("T")
WARM_UP_STEPS = 3  # compile, tune and allocate in these; they are real steps too


class Graphs:
    """A step is a few phases, with the ranks' exchanges between them.

    All phases are captured in one step or none is, since a later one reads the gradients where
    an earlier one left them. A replay overwrites the outputs of the last.
    """

    def __init__(self, enabled: bool) -> None:
        self._stream = torch.cuda.Stream() if enabled else None
        self._steps = 0
        self._captured: dict[str, tuple[torch.cuda.CUDAGraph, list[Tensor], Any]] = {}

    def next_step(self) -> None:
        self._steps += 1

    def run(self, phase: Callable[..., T], *inputs: Tensor) -> T:
        if self._stream is None:
            return phase(*inputs)
        if self._steps <= WARM_UP_STEPS:
            return self._warm_up(phase, inputs, self._stream)
        if phase.__name__ not in self._captured:
            graph, slots = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in inputs]
            # NCCL's watchdog thread calls CUDA meanwhile, which a global capture would forbid.
            with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
                self._captured[phase.__name__] = graph, slots, phase(*slots)
        graph, slots, outputs = self._captured[phase.__name__]
        for slot, tensor in zip(slots, inputs, strict=True):
            slot.copy_(tensor)
        graph.replay()
        return outputs

    def _warm_up(
        self, phase: Callable[..., T], inputs: tuple[Tensor, ...], stream: torch.cuda.Stream
    ) -> T:
        """The last warm-up looks for a wait on the host, which a graph cannot hold."""
        torch.cuda.synchronize()
        with torch.cuda.stream(stream), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode(int(self._steps == WARM_UP_STEPS))
            try:
                outputs = phase(*inputs)
            finally:
                torch.cuda.set_sync_debug_mode(0)
        torch.cuda.synchronize()
        if any("called a synchronizing" in str(warning.message) for warning in caught):
            say("This backbone reads values back from the GPU, so it runs without CUDA graphs")
            self._stream = None
        return outputs
