"""MoCo as a Lightning module. Nothing in a step waits for the device."""

import copy
from collections.abc import Iterable
from typing import Annotated, Any

import numpy as np
import torch
from lightly.models.modules import MoCoProjectionHead
from lightly.models.utils import deactivate_requires_grad
from lightning import LightningModule
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import normalize

from batfm.formats.config import Section
from batfm.models.encoder import Encoder
from batfm.pretrain.data import Batch, Pairs
from batfm.pretrain.graphs import Graphs
from batfm.pretrain.optimizer import OptimizerConfig, build_optimizer, learning_rate
from batfm.pretrain.queue import KeyQueue
from batfm.spectrogram.grid import SIZE


class MoCoConfig(Section):
    temperature: PositiveFloat = 0.07
    """Of the contrastive loss."""
    momentum: Annotated[float, Field(ge=0, le=1)] = 0.95
    """The share of itself that the key encoder keeps each step."""
    queue_size: Annotated[int, Field(ge=1, le=1 << 20)] = 4096
    """Keys to contrast against. It is kept between one batch and one epoch."""
    head_hidden_dim: PositiveInt = 2048
    """Width of the projection head."""
    head_dim: PositiveInt = 128
    """Size of a query or key."""


class MoCo(LightningModule):
    """The key network normalises with averaged statistics, never with its batch's.

    A key therefore depends on its own view alone, and BatchNorm cannot leak which batch it came
    from, on one device or many (EMAN: Cai et al., 2021).

    A step has three phases, each of which a GPU replays as one graph. Between them the ranks
    exchange keys, and then average their gradients and BatchNorm's statistics.
    """

    def __init__(
        self,
        encoder: Encoder,
        pairs: Pairs,
        config: MoCoConfig,
        optimizer: OptimizerConfig,
        total_steps: int,
    ) -> None:
        super().__init__()
        self.pairs, self.config, self.total_steps = pairs, config, total_steps
        self.optimizer_config = optimizer
        self.encoder = encoder
        _freeze_unused(encoder)
        self.head = MoCoProjectionHead(encoder.dimensions, config.head_hidden_dim, config.head_dim)
        self.key_encoder, self.key_head = copy.deepcopy(encoder), copy.deepcopy(self.head)
        deactivate_requires_grad(self.key_encoder)
        deactivate_requires_grad(self.key_head)
        size = max(min(config.queue_size, pairs.samples), pairs.batch_size)
        self.queue = KeyQueue(size, config.head_dim)
        self.step = 0  # finished, counting those before a resume
        self.optimizer_state: dict[str, Any] | None = None
        self.latest: dict[str, Tensor] = {}  # of the last step, still on the device
        self.graphs = Graphs(enabled=False)
        self.automatic_optimization = False
        self.train()

    def train(self, mode: bool = True) -> "MoCo":
        super().train(mode)
        self.key_encoder.eval()
        return self

    def configure_optimizers(self) -> torch.optim.Optimizer:
        """Called once the weights are on their device."""
        self.optimizer = build_optimizer(self, self.optimizer_config, self.optimizer_state)
        self.optimizer_state = None
        self._leading = _weights_and_statistics(self.encoder, self.head)
        self._following = _weights_and_statistics(self.key_encoder, self.key_head)
        return self.optimizer

    def compile_step(self, **options: Any) -> None:
        """Fuse the views and both networks. Validation and probes go on running eagerly."""
        self.pairs.views = views = copy.copy(self.pairs.views)
        for owner, name in ((views, "render"), (self, "_keys_of"), (self, "_loss")):
            setattr(owner, name, torch.compile(getattr(owner, name), dynamic=False, **options))

    def training_step(self, batch: Batch, batch_idx: int = 0) -> None:
        # Dropout and stochastic depth draw from the global generator.
        seed = np.random.SeedSequence([self.pairs.seed, 3, self.step, self.pairs.rank + 1])
        generators = torch.cuda.default_generators
        generator = generators[self.device.index] if self.on_gpu else torch.default_generator
        generator.manual_seed(int(seed.generate_state(1)[0]))
        self.lr = learning_rate(self.optimizer_config, self.step, self.total_steps)
        for group in self.optimizer.param_groups:
            group["lr"].fill_(self.lr)
        if self.step == 0:
            self._calibrate(self.pairs.views_of(batch)[1])

        self.graphs.next_step()
        views, keys = self.graphs.run(self._make_keys, *batch)
        all_keys = self.gathered(keys), self.gathered(batch.recordings)
        self.latest, shared = self.graphs.run(self._learn, views, keys, batch.recordings, *all_keys)
        for flat in shared:
            torch.distributed.all_reduce(flat)
        self.graphs.run(self._update, *shared)
        self.step += 1

    @torch.no_grad()
    def _make_keys(self, *batch: Tensor) -> tuple[Tensor, Tensor]:
        first, second = self.pairs.views_of(Batch(*batch))
        torch._foreach_lerp_(self._following, self._leading, 1 - self.config.momentum)
        return first, self._keys_of(second)

    def _learn(
        self, views: Tensor, keys: Tensor, recordings: Tensor, *all_keys: Tensor
    ) -> tuple[dict[str, Tensor], list[Tensor]]:
        """The step's measures and, with several ranks, what they average, as one tensor."""
        self.queue.push(*all_keys)
        self.optimizer.zero_grad()
        loss, top1, queries = self._loss(views, keys, recordings)
        loss.backward()
        latest = {"loss": loss.detach(), "contrastive_top1": top1, "queries": queries}
        if self.pairs.world_size == 1:
            return latest, []
        return latest, [torch.cat([tensor.flatten() for tensor in self._averaged()])]

    def _update(self, *shared: Tensor) -> None:
        for flat in shared:
            tensors = self._averaged()
            means = (flat / self.pairs.world_size).split([tensor.numel() for tensor in tensors])
            torch._foreach_copy_(tensors, list(map(Tensor.view_as, means, tensors)))
        self.optimizer.step()

    def gradients(self) -> list[Tensor]:
        return [weight.grad for weight in self._leading if weight.grad is not None]

    def _averaged(self) -> list[Tensor]:
        return self.gradients() + _statistics(self.encoder)

    def _keys_of(self, views: Tensor) -> Tensor:
        return _project(self.key_encoder, self.key_head, views)

    def _loss(self, views: Tensor, keys: Tensor, recordings: Tensor) -> tuple[Tensor, ...]:
        queries = _project(self.encoder, self.head, views)
        loss, top1 = self.queue.contrast(queries, keys, recordings, self.config.temperature)
        return loss, top1, queries.detach()

    @torch.no_grad()
    def validation_loss(self, pairs: Pairs, batches: Iterable[Batch]) -> tuple[float, float]:
        """Loss and top-1 with the validation keys as the queue. It changes no training state."""
        self.eval()
        parts = []
        for batch in batches:
            batch = batch.to(self.device)
            first, second = pairs.views_of(batch)
            queries = _project(self.encoder, self.head, first)
            keys = _project(self.key_encoder, self.key_head, second)
            parts.append((queries, keys, batch.recordings))
        self.train()
        queries, keys, recordings = (torch.cat(part) for part in zip(*parts, strict=True))
        queue = KeyQueue(*keys.shape).to(self.device)
        queue.push(keys, recordings)
        loss, top1 = queue.contrast(queries, keys, recordings, self.config.temperature)
        return float(loss), float(top1)

    def gathered(self, tensor: Tensor) -> Tensor:
        """Every rank's rows, in the order of the global batch."""
        if self.pairs.world_size == 1:
            return tensor
        parts = [torch.empty_like(tensor) for _ in range(self.pairs.world_size)]
        torch.distributed.all_gather(parts, tensor)
        return torch.cat(parts)

    @torch.no_grad()
    def _calibrate(self, views: Tensor) -> None:
        """Start BatchNorm's statistics from real views, or the first keys would be all alike."""
        layers = [m for m in self.encoder.modules() if isinstance(m, nn.BatchNorm2d)]
        momenta = [layer.momentum for layer in layers]
        for layer in layers:
            layer.momentum = 1.0
        _project(self.encoder, self.head, self.gathered(views))
        for layer, momentum in zip(layers, momenta, strict=True):
            layer.momentum = momentum
        for ours, theirs in zip(*map(_statistics, (self.key_encoder, self.encoder)), strict=True):
            ours.copy_(theirs)


def _project(encoder: Encoder, head: nn.Module, views: Tensor) -> Tensor:
    with encoder.autocast():
        return normalize(head(encoder(views)).float(), dim=1)


def _weights_and_statistics(encoder: Encoder, head: nn.Module) -> list[Tensor]:
    return [*encoder.parameters(), *head.parameters(), *_statistics(encoder)]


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


def _statistics(encoder: Encoder) -> list[Tensor]:
    return [b for name, b in encoder.named_buffers() if name.endswith(("_mean", "_var"))]
