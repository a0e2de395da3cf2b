"""Momentum contrast: two views of a recording pull together, and push from a queue of others."""

import copy
from collections.abc import Iterable
from typing import Annotated, Self

import torch
from lightly.models.modules import MoCoProjectionHead
from pydantic import Field, PositiveFloat, model_validator
from torch import Tensor, nn
from torch.nn.functional import normalize

from batfm.config.sections import Section
from batfm.models.encoder import Encoder
from batfm.pretrain.data.pairs import Batch, Pairs
from batfm.pretrain.methods.method import Method, Metrics, statistics
from batfm.pretrain.methods.queue import KeyQueue
from batfm.pretrain.optimizer import OptimizerConfig


class MoCoConfig(Section):
    temperature: PositiveFloat = 0.07
    """Of the contrastive loss."""
    momentum: Annotated[float, Field(ge=0, le=1)] = 0.95
    """The share of itself that the key encoder keeps each step."""
    queue_size: Annotated[int, Field(ge=1, le=1 << 20)] = 4096
    """Keys to contrast against. It is kept between one batch and one epoch."""
    head_hidden_dim: Annotated[int, Field(ge=1, le=16_384)] = 2048
    """Width of the projection head."""
    head_dim: Annotated[int, Field(ge=1, le=4096)] = 128
    """Size of a query or key."""

    @model_validator(mode="after")
    def _queue_fits_in_memory(self) -> Self:
        if self.queue_size * self.head_dim > 1 << 28:
            raise ValueError("queue_size × head_dim is past the limit of 268 million values")
        return self


class MoCo(Method):
    """The key network normalises with averaged statistics, never with its batch's.

    A key therefore depends on its own view alone, and BatchNorm cannot leak which batch it came
    from, on one device or many (EMAN: Cai et al., 2021).
    """

    compiled = ("_keys_of", "_contrast")

    def __init__(
        self,
        encoder: Encoder,
        pairs: Pairs,
        config: MoCoConfig,
        optimizer: OptimizerConfig,
        total_steps: int,
    ) -> None:
        super().__init__(encoder, pairs, optimizer, total_steps)
        self.config, self.momentum, self.query_dimensions = config, config.momentum, config.head_dim
        self.head = MoCoProjectionHead(encoder.dimensions, config.head_hidden_dim, config.head_dim)
        self.key_encoder = copy.deepcopy(encoder).requires_grad_(False)
        self.key_head = copy.deepcopy(self.head).requires_grad_(False)
        size = max(min(config.queue_size, pairs.samples), pairs.batch_size)
        self.queue = KeyQueue(size, config.head_dim)
        self.train()

    def ema_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self.key_encoder, self.encoder), (self.key_head, self.head)]

    def training_step(self, batch: Batch, batch_idx: int = 0) -> None:
        if self.step == 0:
            self._calibrate(self.pairs.view_of(batch, 1))
        super().training_step(batch)

    def prepare(self, batch: Batch) -> tuple[Tensor, ...]:
        first, second = self.pairs.views_of(batch)
        return first, self._keys_of(second), batch.recordings

    def with_other_ranks(self, *prepared: Tensor) -> tuple[Tensor, ...]:
        return *prepared, *map(self.gathered, prepared[1:])

    def loss_and_metrics(self, *prepared: Tensor) -> Metrics:
        self.queue.push(*prepared[3:])
        return self._contrast(*prepared[:3])

    @torch.no_grad()
    def validate(self, pairs: Pairs, batches: Iterable[Batch]) -> dict[str, float]:
        """The validation keys are the queue."""
        self.eval()
        parts = []
        for batch in batches:
            first, second = pairs.views_of(batch := batch.to(self.device))
            queries = _project(self.encoder, self.head, first)
            keys = _project(self.key_encoder, self.key_head, second)
            parts.append((queries, keys, batch.recordings))
        self.train()
        queries, keys, recordings = (torch.cat(part) for part in zip(*parts, strict=True))
        queue = KeyQueue(*keys.shape).to(self.device)
        queue.push(keys, recordings)
        loss, top1 = queue.contrast(queries, keys, recordings, self.config.temperature)
        return {"loss": float(loss), "contrastive_top1": float(top1)}

    def _keys_of(self, views: Tensor) -> Tensor:
        return _project(self.key_encoder, self.key_head, views)

    def _contrast(self, views: Tensor, keys: Tensor, recordings: Tensor) -> Metrics:
        queries = _project(self.encoder, self.head, views)
        loss, top1 = self.queue.contrast(queries, keys, recordings, self.config.temperature)
        return {"loss": loss, "contrastive_top1": top1, "queries": queries.detach()}

    @torch.no_grad()
    def _calibrate(self, views: Tensor) -> None:
        """Start BatchNorm's statistics from real views, or the first keys would be all alike."""
        layers = [m for m in self.encoder.modules() if isinstance(m, nn.BatchNorm2d)]
        momenta = [layer.momentum for layer in layers]
        for layer in layers:
            layer.momentum = 1.0
        torch.manual_seed(self.pairs.seed)  # for stochastic depth
        _project(self.encoder, self.head, self.gathered(views))
        for layer, momentum in zip(layers, momenta, strict=True):
            layer.momentum = momentum
        for ours, theirs in zip(*map(statistics, (self.key_encoder, self.encoder)), strict=True):
            ours.copy_(theirs)


def _project(encoder: Encoder, head: nn.Module, views: Tensor) -> Tensor:
    with encoder.autocast():
        return normalize(head(encoder(views)).float(), dim=1)
