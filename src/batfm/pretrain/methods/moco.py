"""Momentum contrast: two views of a recording pull together, and push from a queue of others."""

import copy
from typing import Annotated, Self

import torch
from lightly.models.modules import MoCoProjectionHead
from pydantic import Field, PositiveFloat, model_validator
from torch import Tensor, nn
from torch.nn.functional import normalize

from batfm.config.sections import Section
from batfm.pretrain.data.module import ShardDataModule
from batfm.pretrain.data.pairs import Batch
from batfm.pretrain.methods.method import HeadWidth, Method, Metrics
from batfm.pretrain.methods.queue import KeyQueue


class MoCoConfig(Section):
    temperature: PositiveFloat = 0.07
    """Of the contrastive loss."""
    momentum: Annotated[float, Field(ge=0, le=1)] = 0.95
    """The share of itself that the key encoder keeps each step."""
    queue_size: Annotated[int, Field(ge=1, le=1 << 20)] = 4096
    """Keys to contrast against. It is kept between one batch and one epoch."""
    head_hidden_dim: HeadWidth = 2048
    """Width of the projection head."""
    head_dim: Annotated[int, Field(ge=1, le=4096)] = 128
    """Size of a query or key."""

    @model_validator(mode="after")
    def _queue_fits_in_memory(self) -> Self:
        if self.queue_size * self.head_dim > 1 << 28:
            raise ValueError("queue_size × head_dim is past the limit of 268 million values")
        return self


class MoCo(Method):
    """Momentum contrast, as a `LightningModule` that takes the arguments of `Method`.

    The key network normalises with averaged statistics, never with its batch's. A key therefore
    depends on its own view alone, and BatchNorm cannot leak which batch it came from, on one
    device or many (EMAN: Cai et al., 2021).
    """

    Config, compiled, is_replayable = MoCoConfig, ("_keys_of", "_contrast"), True

    def build(self) -> None:
        config, self.momentum = self.config, self.config.momentum
        sizes = self.encoder.dimensions, config.head_hidden_dim, config.head_dim
        self.head = MoCoProjectionHead(*sizes)
        self.key_encoder = self.encoder.snapshot().requires_grad_(False)
        self.key_head = copy.deepcopy(self.head).requires_grad_(False)
        self.queue = KeyQueue(0, config.head_dim)
        self._validated: list[tuple[Tensor, ...]] = []

    def attach(self, data: ShardDataModule) -> None:
        super().attach(data)
        size = max(min(self.config.queue_size, data.pairs.mixture.samples), data.pairs.batch_size)
        if len(self.queue.keys) != size:
            self.queue = KeyQueue(size, self.config.head_dim)

    def ema_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self.key_encoder, self.encoder), (self.key_head, self.head)]

    def before_first_step(self, batch: Batch) -> None:
        self.calibrate_teacher(batch, self.encoder)

    def prepare(self, batch: Batch) -> tuple[Tensor, ...]:
        first, second = self.views(batch)
        return first, self._keys_of(second), batch.recordings

    def with_other_ranks(self, *prepared: Tensor) -> tuple[Tensor, ...]:
        return *prepared, *map(self.gathered, prepared[1:])

    def loss_and_metrics(self, *prepared: Tensor) -> Metrics:
        self.queue.push(*prepared[3:])
        return self._contrast(*prepared[:3])

    def validate_batch(self, batch: Batch) -> None:
        views, keys, recordings = self.prepare(batch)
        queries = normalize(self.project(views, self.encoder, self.head))
        self._validated.append((queries, keys, recordings))

    def on_validation_epoch_end(self) -> None:
        """The validation keys are the queue."""
        queries, keys, recordings = map(torch.cat, zip(*self._validated, strict=True))
        self._validated = []
        queue = KeyQueue(*keys.shape).to(self.device)
        queue.push(keys, recordings)
        loss, top1 = queue.contrast(queries, keys, recordings, self.config.temperature)
        self.log_dict({"val_loss": loss, "val_contrastive_top1": top1}, sync_dist=True)

    def _keys_of(self, views: Tensor) -> Tensor:
        return normalize(self.project(views, self.key_encoder, self.key_head))

    def _contrast(self, views: Tensor, keys: Tensor, recordings: Tensor) -> Metrics:
        queries = normalize(self.project(views, self.encoder, self.head))
        loss, top1 = self.queue.contrast(queries, keys, recordings, self.config.temperature)
        return {"loss": loss, "contrastive_top1": top1, "queries": queries.detach()}
