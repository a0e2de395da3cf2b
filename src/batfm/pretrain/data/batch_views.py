"""A batch → its two views, on the device that holds it."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor, nn

from batfm.augment.dual_view import SpectrogramDualView
from batfm.pretrain.data.pairs import Batch


@dataclass(eq=False)
class BatchViews:
    """It stays in the training process, so it may hold compiled code and a GPU's tensors."""

    views: SpectrogramDualView
    extra: Sequence[nn.Module]

    def __call__(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.view(batch, 0), self.view(batch, 1)

    def view(self, batch: Batch, side: int) -> Tensor:
        """(B, 1, SIZE, columns) from 0 to 255."""
        patches = batch[side]
        views = patches if patches.ndim == 4 else self.views.view(patches, batch.draws[:, side])
        for change in self.extra:
            views = change.to(views.device)(views.float())
        return views
