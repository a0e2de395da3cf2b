"""DINO: from any crop of a call, a student predicts what its EMA teacher makes of the whole."""

import warnings
from typing import Annotated

import torch
from lightly.loss import DINOLoss
from lightly.models.modules import DINOProjectionHead
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from batfm.config.sections import Section
from batfm.pretrain.data.pairs import Batch
from batfm.pretrain.methods.method import HeadWidth, Method, Metrics


class DINOConfig(Section):
    local_crops: Annotated[int, Field(ge=0, le=16)] = 2
    """Crops that the student sees besides the two whole views. Each costs as much as a view."""
    local_share: Annotated[float, Field(gt=0, le=1)] = 0.15
    """Of a view's columns, that a local crop keeps."""
    teacher_temperature: PositiveFloat = 0.04
    """Lower sharpens the teacher's targets."""
    momentum: Annotated[float, Field(ge=0, le=1)] = 0.99
    """The share of itself that the teacher keeps each step."""
    head_hidden_dim: HeadWidth = 512
    """Width of the projection head."""
    head_dim: HeadWidth = 1024
    """The prototypes that the head scores."""


class DINO(Method):
    """Lightly's head and loss, as a `LightningModule` that takes the arguments of `Method`."""

    Config = DINOConfig

    def build(self) -> None:
        config, self.momentum = self.config, self.config.momentum
        sizes = self.encoder.dimensions, config.head_hidden_dim, 128, config.head_dim
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # its weight_norm
            self.head, self.teacher_head = (DINOProjectionHead(*sizes, True) for _ in range(2))
        self.teacher_head.requires_grad_(False).load_state_dict(self.head.state_dict())
        self.teacher = self.encoder.snapshot().requires_grad_(False)
        self.criterion = DINOLoss(config.head_dim, teacher_temp=config.teacher_temperature)

    def ema_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self.teacher, self.encoder), (self.teacher_head, self.head)]

    def before_first_step(self, batch: Batch) -> None:
        self.calibrate_teacher(batch, self.encoder, self.head)

    def prepare(self, batch: Batch) -> tuple[Tensor, ...]:
        views = self.views(batch)
        crops = [self._local_crop(views[n % 2]) for n in range(self.config.local_crops)]
        return *self.project_together(views, self.teacher, self.teacher_head), *views, *crops

    def loss_and_metrics(self, *prepared: Tensor) -> Metrics:
        outputs = self.project_together(prepared[2:], self.encoder, self.head)
        centre = self.criterion.center.clone()
        loss = self.criterion(list(prepared[:2]), list(outputs))
        if not self.training:  # the loss moves its centre even in validation
            self.criterion.center.data = centre
        return {"loss": loss, "queries": outputs[0]}

    def _local_crop(self, views: Tensor) -> Tensor:
        """A short stretch around a loud column, with background in place of the rest.

        It keeps its size and place, since a call's frequency matters and a ViT's shape is fixed.
        """
        views, columns = views.float(), torch.arange(views.shape[3], device=views.device)
        background = views.flatten(1).median(1).values[:, None, None, None]
        loudness = (views - background).abs().amax((1, 2)) ** 4 + 1  # (B, columns)
        distance = (columns - torch.multinomial(loudness, 1)).abs()[:, None, None]
        return views.where(2 * distance <= self.config.local_share * len(columns), background)
