"""VICReg: two views agree, while each dimension keeps its variance and avoids the others."""

from lightly.loss import VICRegLoss
from lightly.models.modules.heads import VICRegProjectionHead
from pydantic import NonNegativeFloat
from torch import Tensor

from batfm.config.sections import Section
from batfm.pretrain.methods.method import HeadWidth, Method, Metrics


class VICRegConfig(Section):
    invariance: NonNegativeFloat = 25.0
    """The weight of the distance between the two views."""
    variance: NonNegativeFloat = 25.0
    """The weight of the hinge on each dimension's spread."""
    covariance: NonNegativeFloat = 1.0
    """The weight of the covariances between dimensions."""
    head_hidden_dim: HeadWidth = 1024
    """Width of the projection head."""
    head_dim: HeadWidth = 512
    """Size of a projection."""


class VICReg(Method):
    """Lightly's head and loss, as a `LightningModule` that takes the arguments of `Method`."""

    Config = VICRegConfig

    def build(self) -> None:
        config = self.config
        sizes = self.encoder.dimensions, config.head_hidden_dim, config.head_dim
        self.head = VICRegProjectionHead(*sizes)
        weights = config.invariance, config.variance, config.covariance
        self.criterion = VICRegLoss(*weights, gather_distributed=True)

    def loss_and_metrics(self, *views: Tensor) -> Metrics:
        first, second = self.project_together(views, self.encoder, self.head)
        return {"loss": self.criterion(first, second), "queries": first}
