"""A denoising autoencoder: from the embedding of a changed view, redraw the call as it was."""

from itertools import pairwise
from typing import Annotated, Any, Self

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn
from torch.nn.functional import interpolate, l1_loss, mse_loss, normalize

from batfm.config.sections import Section
from batfm.errors import BatfmError
from batfm.models.backbones import build_backbone
from batfm.pretrain.data.pairs import Batch
from batfm.pretrain.methods.method import Method, Metrics
from batfm.spectrogram.grid import SIZE

_WIDTHS = (64, 32, 16, 8)  # of the decoder, which doubles the picture after each
_PERCEPTUAL_LAYERS = [0, 1, 2]


class AutoencoderConfig(Section):
    latent_dim: Annotated[int, Field(ge=1, le=4096)] = 128
    """The bottleneck between the embedding and the decoder. Neither it nor the decoder is kept."""
    perceptual: NonNegativeFloat = 0.0
    """The weight of a loss on a frozen network's early features, beside that on the pixels."""
    perceptual_backbone: str = "resnet18"
    """That network, as a timm name."""
    perceptual_init: str = "imagenet"
    """Its weights, as in `model.init`."""


class Autoencoder(Method):
    """Redraws each call from its view's embedding. It takes the arguments of `Method`."""

    Config, is_replayable = AutoencoderConfig, True

    def build(self) -> None:
        config, encoder = self.config, self.encoder
        self.shape = encoder.front_end(torch.zeros(1, 1, SIZE, SIZE)).shape[2:]
        rows, columns = (-(-side // 2 ** len(_WIDTHS)) for side in self.shape)
        self.bottleneck = nn.Sequential(
            nn.LayerNorm(encoder.dimensions), nn.Linear(encoder.dimensions, config.latent_dim)
        )
        self.decoder = nn.Sequential(
            nn.Linear(config.latent_dim, _WIDTHS[0] * rows * columns),
            nn.Unflatten(1, (_WIDTHS[0], rows, columns)),
        )
        for wide, narrow in pairwise((*_WIDTHS, 1)):
            self.decoder += nn.Sequential(
                nn.GroupNorm(4, wide),
                nn.GELU(),
                nn.Conv2d(wide, 4 * narrow, 3, padding=1),
                nn.PixelShuffle(2),
            )
        self.perceptual_network: Any = None
        if config.perceptual:
            self.perceptual_network = build_backbone(
                config.perceptual_backbone, config.perceptual_init, False
            )
            if not hasattr(self.perceptual_network.requires_grad_(False), "forward_intermediates"):
                raise BatfmError(
                    f"{config.perceptual_backbone} gives no features for a perceptual loss"
                )

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.perceptual_network:
            self.perceptual_network.eval()
        return self

    def prepare(self, batch: Batch) -> tuple[Tensor, ...]:
        """With the imgaug backend the patch is gone, so the view stands in for it."""
        patches = batch.first if batch.first.ndim == 4 else batch.first[:, None]
        return self.views.view(batch, 0), self.encoder.front_end(patches)

    def loss_and_metrics(self, *prepared: Tensor) -> Metrics:
        views, target = prepared
        with self.encoder.autocast():
            latent = self.bottleneck(self.encoder(views))
            reconstruction = interpolate(self.decoder(latent).float(), self.shape, mode="bilinear")
        metrics = {"loss": (pixels := mse_loss(reconstruction, target))}
        if self.perceptual_network:
            layers = zip(
                self._perceptual_features(reconstruction),
                self._perceptual_features(target),
                strict=True,
            )
            errors = [
                l1_loss(ours, theirs) / (theirs.abs().mean() + 1e-6) for ours, theirs in layers
            ]
            perceptual = torch.stack(errors).mean()
            metrics = {
                "loss": pixels + self.config.perceptual * perceptual,
                "perceptual_loss": perceptual,
            }
        return metrics | {"queries": normalize(latent.float())}

    def _perceptual_features(self, images: Tensor) -> list[Tensor]:
        with self.encoder.autocast():
            layers = self.perceptual_network.forward_intermediates(
                images, _PERCEPTUAL_LAYERS, stop_early=True, intermediates_only=True
            )
        return [layer.float() for layer in layers]
