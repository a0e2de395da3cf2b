"""What the pretraining methods share: a student, any EMA teacher, and the step."""

import copy
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor, nn

from batfm.models.encoder import Encoder
from batfm.pretrain.data.pairs import Batch, Pairs
from batfm.pretrain.engine.graphs import Graphs
from batfm.pretrain.optimizer import (
    OptimizerConfig,
    build_optimizer,
    learning_rate,
    set_learning_rate,
)
from batfm.spectrogram.grid import SIZE

Metrics = dict[str, Tensor]  # `loss`, `queries` (a unit vector a sample), and any other scalars


class Method(LightningModule):
    """A step has three phases, each of which a GPU replays as one CUDA graph.

    They are the EMA update with `prepare`, the student's forward and backward pass, and the
    optimiser's step. The ranks communicate between them. Nothing in a step waits for the device.
    """

    momentum: float
    query_dimensions: int
    compiled: tuple[str, ...]  # the names of the functions that run a network

    def __init__(
        self, encoder: Encoder, pairs: Pairs, optimizer: OptimizerConfig, total_steps: int
    ) -> None:
        super().__init__()
        self.pairs, self.optimizer_config, self.total_steps = pairs, optimizer, total_steps
        self.encoder = encoder
        _freeze_unused(encoder)
        self.step = 0  # finished, counting those before a resume
        self.optimizer_state: dict[str, Any] | None = None
        self.latest: Metrics = {}  # of the last step, still on the device
        self.graphs = Graphs(enabled=False)
        self.automatic_optimization = False

    def ema_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        """Each part of the teacher, with the part of the student whose moving average it is."""
        return []

    def prepare(self, batch: Batch) -> tuple[Tensor, ...]:
        """The student's inputs and its targets, which need no gradient."""
        raise NotImplementedError

    def with_other_ranks(self, *prepared: Tensor) -> tuple[Tensor, ...]:
        """Add whatever the loss needs from the other ranks' batches."""
        return prepared

    def loss_and_metrics(self, *prepared: Tensor) -> Metrics:
        raise NotImplementedError

    def validate(self, pairs: Pairs, batches: Iterable[Batch]) -> dict[str, float]:
        """The loss and any other metrics on `batches`. No training state changes."""
        raise NotImplementedError

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for teacher, _ in self.ema_pairs():
            teacher.eval()
        return self

    def configure_optimizers(self) -> torch.optim.Optimizer:
        """Called once the weights are on their device."""
        self.optimizer = build_optimizer(self, self.optimizer_config, self.optimizer_state)
        self.optimizer_state = None
        self._trained = [weight for weight in self.parameters() if weight.requires_grad]
        self._ema_tensors, self._student_tensors = (
            [t for pair in self.ema_pairs() for t in (*pair[n].parameters(), *statistics(pair[n]))]
            for n in range(2)
        )
        return self.optimizer

    def compile_step(self, **options: Any) -> None:
        """Fuse the views and both networks. Probes go on running eagerly."""
        self.pairs.views = views = copy.copy(self.pairs.views)
        for owner, name in ((views, "render"), *((self, name) for name in self.compiled)):
            setattr(owner, name, torch.compile(getattr(owner, name), dynamic=False, **options))

    def training_step(self, batch: Batch, batch_idx: int = 0) -> None:
        # Masks, dropout and stochastic depth draw from the global generator.
        seed = np.random.SeedSequence([self.pairs.seed, 3, self.step, self.pairs.rank + 1])
        generators = torch.cuda.default_generators
        generator = generators[self.device.index] if self.on_gpu else torch.default_generator
        generator.manual_seed(int(seed.generate_state(1)[0]))
        self.lr = learning_rate(self.optimizer_config, self.step, self.total_steps)
        set_learning_rate(self.optimizer, self.lr)

        self.graphs.next_step()
        prepared = self.with_other_ranks(*self.graphs.run(self._prepare, *batch))
        self.latest, shared = self.graphs.run(self._forward_backward, *prepared)
        for flat in shared:
            torch.distributed.all_reduce(flat)
        self.graphs.run(self._optimizer_step, *shared)
        self.step += 1

    def gradients(self) -> list[Tensor]:
        return [weight.grad for weight in self._trained if weight.grad is not None]

    def gathered(self, tensor: Tensor) -> Tensor:
        """Every rank's rows, in the order of the global batch."""
        if self.pairs.world_size == 1:
            return tensor
        parts = [torch.empty_like(tensor) for _ in range(self.pairs.world_size)]
        torch.distributed.all_gather(parts, tensor)
        return torch.cat(parts)

    @torch.no_grad()
    def _prepare(self, *batch: Tensor) -> tuple[Tensor, ...]:
        if self._ema_tensors:
            torch._foreach_lerp_(self._ema_tensors, self._student_tensors, 1 - self.momentum)
        return self.prepare(Batch(*batch))

    def _forward_backward(self, *prepared: Tensor) -> tuple[Metrics, list[Tensor]]:
        """The step's metrics and, with several ranks, what they average, as one tensor."""
        self.optimizer.zero_grad()
        metrics = self.loss_and_metrics(*prepared)
        metrics["loss"].backward()
        latest = {name: value.detach() for name, value in metrics.items()}
        if self.pairs.world_size == 1:
            return latest, []
        return latest, [torch.cat([tensor.flatten() for tensor in self._averaged()])]

    def _optimizer_step(self, *shared: Tensor) -> None:
        for flat in shared:
            tensors = self._averaged()
            means = (flat / self.pairs.world_size).split([tensor.numel() for tensor in tensors])
            torch._foreach_copy_(tensors, list(map(Tensor.view_as, means, tensors)))
        self.optimizer.step()

    def _averaged(self) -> list[Tensor]:
        return self.gradients() + statistics(self.encoder)


def statistics(module: nn.Module) -> list[Tensor]:
    """The running means and variances of its BatchNorm layers."""
    return [b for name, b in module.named_buffers() if name.endswith(("_mean", "_var"))]


def _freeze_unused(encoder: Encoder) -> None:
    """Some backbones keep part of a classifier, which the optimiser can do without."""
    used, nodes = set(), [encoder(torch.zeros(1, 1, SIZE, SIZE)).grad_fn]
    while nodes:
        if (node := nodes.pop()) is not None and node not in used:
            used.add(node)
            nodes += [earlier for earlier, _ in node.next_functions]
    weights = {id(node.variable) for node in used if hasattr(node, "variable")}
    for parameter in encoder.parameters():
        parameter.requires_grad_(id(parameter) in weights)
