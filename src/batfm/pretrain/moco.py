"""MoCo as a Lightning module. Nothing in a step waits for the device."""

import copy
from collections.abc import Iterable
from typing import Annotated, Any

import numpy as np
import torch
from lightly.models.modules import MoCoProjectionHead
from lightly.models.utils import deactivate_requires_grad, update_momentum
from lightning import LightningModule
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import normalize

from batfm.formats.config import Section
from batfm.models.encoder import Encoder
from batfm.pretrain.data import Batch, Pairs
from batfm.pretrain.optimizer import OptimizerConfig, build_optimizer, learning_rate
from batfm.pretrain.queue import KeyQueue
from batfm.spectrogram.grid import SIZE


class MoCoConfig(Section):
    temperature: PositiveFloat = 0.2
    """Of the contrastive loss."""
    momentum: Annotated[float, Field(ge=0, le=1)] = 0.99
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
        self.train()

    def train(self, mode: bool = True) -> "MoCo":
        super().train(mode)
        self.key_encoder.eval()
        return self

    def configure_optimizers(self) -> torch.optim.Optimizer:
        optimizer = build_optimizer(self, self.optimizer_config)
        if self.optimizer_state:
            optimizer.load_state_dict(self.optimizer_state)
            self.optimizer_state = None
        return optimizer

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        # Dropout and stochastic depth draw from the global generator.
        seed = np.random.SeedSequence([*batch.seed, self.global_rank + 1]).generate_state(1)
        torch.manual_seed(int(seed[0]))
        self.lr = learning_rate(self.optimizer_config, self.step, self.total_steps)
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = self.lr

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        first, second = self.pairs.views_of(batch)
        with torch.no_grad():
            if self.step == 0:
                self._calibrate(second)
            self._follow()
            keys = self._project(self.key_encoder, self.key_head, second)
            self.queue.push(self.gathered(keys), self.gathered(batch.recordings))
        queries = self._project(self.encoder, self.head, first)
        loss, top1 = self.queue.contrast(queries, keys, batch.recordings, self.config.temperature)
        self.latest = {"loss": loss.detach(), "contrastive_top1": top1, "queries": queries.detach()}
        self.step += 1
        return loss

    @torch.no_grad()
    def validation_loss(self, pairs: Pairs, batches: Iterable[Batch]) -> tuple[float, float]:
        """Loss and top-1 with the validation keys as the queue. It changes no training state."""
        self.eval()
        parts = []
        for batch in batches:
            batch = self.transfer_batch_to_device(batch, self.device, 0)
            first, second = pairs.views_of(batch)
            queries = self._project(self.encoder, self.head, first)
            keys = self._project(self.key_encoder, self.key_head, second)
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

    def _project(self, encoder: Encoder, head: nn.Module, views: Tensor) -> Tensor:
        with encoder.autocast():
            return normalize(head(encoder(views)).float(), dim=1)

    def _follow(self) -> None:
        momentum = self.config.momentum
        update_momentum(self.encoder, self.key_encoder, momentum)
        update_momentum(self.head, self.key_head, momentum)
        if statistics := _statistics(self.encoder):
            torch._foreach_lerp_(_statistics(self.key_encoder), statistics, 1 - momentum)

    def _calibrate(self, views: Tensor) -> None:
        """Start BatchNorm's statistics from real views, or the first keys would be all alike."""
        layers = [m for m in self.encoder.modules() if isinstance(m, nn.BatchNorm2d)]
        momenta = [layer.momentum for layer in layers]
        for layer in layers:
            layer.momentum = 1.0
        self._project(self.encoder, self.head, self.gathered(views))
        for layer, momentum in zip(layers, momenta, strict=True):
            layer.momentum = momentum
        for ours, theirs in zip(*map(_statistics, (self.key_encoder, self.encoder)), strict=True):
            ours.copy_(theirs)


def _freeze_unused(encoder: Encoder) -> None:
    """DDP waits for a gradient for every weight, and some backbones keep part of a classifier."""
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
