"""SimCLR: two views of a recording pull together, and push from the rest of the batch."""

from lightly.loss import NTXentLoss
from lightly.models.modules import SimCLRProjectionHead
from pydantic import PositiveFloat
from torch import Tensor

from batfm.config.sections import Section
from batfm.pretrain.methods.method import HeadWidth, Method, Metrics


class SimCLRConfig(Section):
    temperature: PositiveFloat = 0.1
    """Of the contrastive loss."""
    head_hidden_dim: HeadWidth = 512
    """Width of the projection head."""
    head_dim: HeadWidth = 128
    """Size of a projection."""


class SimCLR(Method):
    """Lightly's head and loss, as a `LightningModule` that takes the arguments of `Method`."""

    Config = SimCLRConfig

    def build(self) -> None:
        sizes = self.encoder.dimensions, self.config.head_hidden_dim, self.config.head_dim
        self.head = SimCLRProjectionHead(*sizes)
        self.criterion = NTXentLoss(self.config.temperature, gather_distributed=True)

    def loss_and_metrics(self, *views: Tensor) -> Metrics:
        first, second = self.project_together(views, self.encoder, self.head)
        return {"loss": self.criterion(first, second), "queries": first}
