"""SimCLR: two views of a recording pull together, and push from the rest of the batch.

It uses MoCo's loss, since Lightly's `NTXentLoss` cannot leave a recording's other patches out of
the negatives. Where there are none, the two are equal.
"""

import torch
from lightly.models.modules import SimCLRProjectionHead
from lightly.utils.dist import gather, world_size
from pydantic import PositiveFloat
from torch import Tensor
from torch.nn.functional import normalize

from batfm.config.sections import Section
from batfm.pretrain.data.pairs import Batch
from batfm.pretrain.methods.method import HeadWidth, Method, Metrics
from batfm.pretrain.methods.queue import contrast


class SimCLRConfig(Section):
    temperature: PositiveFloat = 0.1
    """Of the contrastive loss."""
    head_hidden_dim: HeadWidth = 512
    """Width of the projection head."""
    head_dim: HeadWidth = 128
    """Size of a projection."""


class SimCLR(Method):
    """Lightly's head, as a `LightningModule` that takes the arguments of `Method`."""

    Config = SimCLRConfig

    def build(self) -> None:
        sizes = self.encoder.dimensions, self.config.head_hidden_dim, self.config.head_dim
        self.head = SimCLRProjectionHead(*sizes)

    def prepare(self, batch: Batch) -> tuple[Tensor, ...]:
        return *self.views(batch), batch.recordings

    def loss_and_metrics(self, *prepared: Tensor) -> Metrics:
        first, second = self.project_together(prepared[:2], self.encoder, self.head)
        pairs, recordings = normalize(torch.stack([first, second]), dim=2), prepared[2]
        everyone = torch.cat(gather(pairs), dim=1) if world_size() > 1 else pairs
        negatives = everyone.flatten(0, 1), self.gathered(recordings).repeat(2)
        loss, _ = contrast(
            pairs.flatten(0, 1),
            pairs.flip(0).flatten(0, 1),
            recordings.repeat(2),
            *negatives,
            self.config.temperature,
        )
        return {"loss": loss, "queries": first}
