"""Replay a step's kernels as CUDA graphs, so that the host's time does not limit a GPU."""

import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.func import functional_call

from batfm.progress import say

T = TypeVar("T")
WARM_UP_STEPS = 3  # compile, tune and allocate in these; they are real steps too


class Graphs:
    """A step is a few phases, with the ranks' exchanges between them.

    A replay overwrites the outputs of the last.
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


class ReplayedLoss:
    """Runs a method's forward and backward passes as one phase, and returns an ordinary loss.

    The loss's own backward pass only hands over the gradients. So Lightning's backward, its hooks,
    accumulation and clipping, and DDP's all-reduce, all happen as they do without graphs.
    """

    def __init__(self, method: nn.Module, graphs: Graphs) -> None:
        self._network, self._graphs = _Loss(method), graphs
        self._weights = {k: w for k, w in self._network.named_parameters() if w.requires_grad}
        # The same memory under new leaves, which carry none of DDP's hooks into the graph.
        self._leaves = {key: w.detach().requires_grad_() for key, w in self._weights.items()}

    def __call__(self, *prepared: Tensor) -> dict[str, Tensor]:
        metrics, gradients = self._graphs.run(self._forward_backward, *prepared)
        loss = _KnownGradients.apply(metrics["loss"], gradients, *self._weights.values())
        return metrics | {"loss": loss}

    def _forward_backward(self, *prepared: Tensor) -> tuple[dict[str, Tensor], tuple[Tensor, ...]]:
        metrics = functional_call(self._network, self._leaves, prepared)
        gradients = torch.autograd.grad(metrics["loss"], list(self._leaves.values()))
        return {name: value.detach() for name, value in metrics.items()}, gradients


class _Loss(nn.Module):
    def __init__(self, method: Any) -> None:
        super().__init__()
        self.method = method

    def forward(self, *prepared: Tensor) -> dict[str, Tensor]:
        return self.method.loss_and_metrics(*prepared)


class _KnownGradients(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, loss: Tensor, gradients: tuple[Tensor, ...], *_: Tensor) -> Tensor:
        ctx.gradients = gradients
        return loss.clone()

    @staticmethod
    def backward(ctx: Any, *scale: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *torch._foreach_mul(ctx.gradients, scale[0])
