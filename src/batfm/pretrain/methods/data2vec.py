"""Masked mean-teacher distillation of a transformer: data2vec 2.0 (Baevski et al., 2023)."""

import copy
from typing import Annotated, Any

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, gelu, instance_norm, layer_norm, normalize

from batfm.config.sections import Section
from batfm.errors import BatfmError
from batfm.pretrain.data.pairs import Batch
from batfm.pretrain.methods.method import Method, Metrics

NEEDS_TOKENS = "data2vec needs a ViT and model.vit_patch, as in the data2vec preset"
_FILL_SD = 0.01


class Data2VecConfig(Section):
    masks: Annotated[int, Field(ge=1, le=32)] = 3
    """Masked views that the student sees for each pass of the teacher."""
    masked_share: Annotated[float, Field(ge=0.1, le=0.9)] = 0.7
    """Of the tokens."""
    block: Annotated[int, Field(ge=1, le=16)] = 3
    """The side, in tokens, of the blocks that masks are made of."""
    top_layers: PositiveInt = 4
    """The teacher's layers whose outputs are averaged into the target."""
    decoder_layers: Annotated[int, Field(ge=1, le=32)] = 2
    """Of the convolutional decoder, which is not kept."""
    momentum: Annotated[float, Field(ge=0, le=1)] = 0.99
    """The share of itself that the teacher keeps each step."""


class Data2Vec(Method):
    """From the tokens that a mask leaves, the student predicts the teacher's view of the rest."""

    Config, is_replayable = Data2VecConfig, True
    compiled = ("_teacher_targets", "loss_and_metrics")

    def build(self) -> None:
        config, encoder = self.config, self.encoder
        self.momentum = config.momentum
        if not encoder.config.vit_patch:
            raise BatfmError(NEEDS_TOKENS)
        transformer: Any = encoder.backbone
        self.teacher = copy.deepcopy(transformer).requires_grad_(False)
        self.shape, width = transformer.patch_embed.grid_size, transformer.embed_dim
        self.decoder = nn.ModuleList(
            nn.Conv2d(width, width, 3, padding=1, groups=8) for _ in range(config.decoder_layers)
        )
        self.predictor = nn.Linear(width, width)

    def ema_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self.teacher, self.encoder.backbone)]

    def prepare(self, batch: Batch) -> tuple[Tensor, ...]:
        images = self.encoder.front_end(self.views.view(batch, 0))
        return (
            images,
            self._teacher_targets(images),
            self._visible_tokens(len(images) * self.config.masks),
        )

    def loss_and_metrics(self, *prepared: Tensor) -> Metrics:
        images, targets, visible = prepared  # (B, 1, H, W), (B, tokens, width), (B × masks, kept)
        student: Any = self.encoder.backbone
        masks, places = self.config.masks, visible[..., None].expand(-1, -1, targets.shape[2])
        with self.encoder.autocast():
            tokens = (student.patch_embed(images) + student.pos_embed).repeat(masks, 1, 1)
            encoded = student.norm(student.blocks(tokens.gather(1, places)))
            filled = (torch.randn_like(tokens) * _FILL_SD).scatter(1, places, encoded.float())
            predicted = self._decoded(filled)
        errors = (predicted.float().unflatten(0, (masks, -1)) - targets).square().mean(3)
        is_masked = torch.ones_like(errors).flatten(0, 1).scatter(1, visible, 0)
        loss = (errors.flatten(0, 1) * is_masked).sum() / is_masked.sum()
        return {"loss": loss, "queries": normalize(targets.flatten(1))}

    def _teacher_targets(self, images: Tensor) -> Tensor:
        teacher: Any = self.teacher
        with self.encoder.autocast():
            layers = [teacher.patch_embed(images) + teacher.pos_embed]
            for block in teacher.blocks:
                layers.append(block(layers[-1]))
        # Each channel is normalised over the tokens, so a constant output is no solution.
        top = [instance_norm(x.float().mT).mT for x in layers[1:][-self.config.top_layers :]]
        return layer_norm(torch.stack(top).mean(0), layers[0].shape[-1:])

    def _visible_tokens(self, count: int) -> Tensor:
        """The peaks of blurred noise, so the tokens lie in blocks and are always as many."""
        side = self.config.block
        noise = torch.rand(count, 1, *(n + side - 1 for n in self.shape), device=self.device)
        field = avg_pool2d(noise, side, 1).flatten(1)
        return field.topk(max(round(field.shape[1] * (1 - self.config.masked_share)), 1)).indices

    def _decoded(self, tokens: Tensor) -> Tensor:
        x = tokens.unflatten(1, self.shape)  # (N, rows, columns, width)
        for convolution in self.decoder:
            mixed = convolution(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
            x = x + gelu(layer_norm(mixed, x.shape[-1:]))
        return self.predictor(x.flatten(1, 2))
