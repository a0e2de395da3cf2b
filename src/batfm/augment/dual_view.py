"""`SpectrogramDualView`: a batch of patches → the two views that MoCo compares."""

from collections.abc import Sequence
from importlib import import_module

import numpy as np
import torch
from torch import Tensor

from batfm.augment import torch_backend
from batfm.augment.policy import Draw, Policy, draw
from batfm.errors import BatfmError
from batfm.shards.noise import NoiseBank
from batfm.spectrogram.grid import SIZE, AnyGrid, ImageScale


class SpectrogramDualView:
    """Views are a pure function of the patches and the seed.

    `noise` is a bank of (SIZE, SIZE) uint8 backgrounds. `grid` is that of the patches: in
    images from other tools, the background is not black and may be paler than the calls.
    """

    def __init__(
        self,
        policy: Policy | None = None,
        noise: NoiseBank | np.ndarray | None = None,
        grid: AnyGrid | None = None,
    ) -> None:
        self.policy = policy or Policy()
        self._noise = np.empty((0, SIZE, SIZE), np.uint8) if noise is None else noise
        self._is_foreign = isinstance(grid, ImageScale)
        self._dark_calls = isinstance(grid, ImageScale) and grid.dark_calls
        self._resident: dict[torch.device, Tensor] = {}
        if self.policy.backend == "imgaug":
            import_module("batfm.augment.imgaug_backend")  # fails now if the extra is missing

    def __call__(
        self,
        patches: Tensor | np.ndarray,
        partners: Tensor | np.ndarray | None = None,
        *,
        seed: int | Sequence[int] | None = None,
        rank: int = 0,
        world_size: int = 1,
    ) -> tuple[Tensor, Tensor]:
        """(B, SIZE, SIZE) uint8 → two (B, 1, SIZE, SIZE) float32 batches, from 0 to 255.

        The second view is of `partners`, if given. With several ranks, each holds its slice of a
        global batch and gets the views that one process would have made for that slice.
        """
        pairs = [torch.as_tensor(x) for x in (patches, patches if partners is None else partners)]
        if any(x.dtype != torch.uint8 or x.shape[1:] != (SIZE, SIZE) for x in pairs):
            raise BatfmError(f"views need uint8 patches of shape (batch, {SIZE}, {SIZE})")
        rng, count = np.random.default_rng(seed), len(patches)
        mine = slice(rank * count, (rank + 1) * count)
        first, second = (
            self._apply(x, draw(self.policy, count * world_size, len(self._noise), rng)[mine])
            for x in pairs
        )
        return first[:, None], second[:, None]

    def _apply(self, patches: Tensor, changes: Draw) -> Tensor:
        device = patches.device
        if self.policy.backend == "imgaug":
            patches = patches.cpu()
        backgrounds = self._backgrounds(changes.noise_row, patches.device)
        if self._dark_calls:
            patches, backgrounds = ~patches, ~backgrounds
        floors = None
        if self._is_foreign:  # changes of level act on what stands above the background
            floors = _level(patches)
            backgrounds = (backgrounds + (floors - _level(backgrounds))).clamp(0, 255).byte()
        if self.policy.backend == "imgaug":
            from batfm.augment.imgaug_backend import apply

            levels = np.zeros(len(patches)) if floors is None else floors.flatten().numpy()
            arrays = apply(patches.numpy(), changes, backgrounds.numpy(), levels)
            views = torch.from_numpy(arrays).to(device).float()
        else:
            views = torch_backend.apply(patches, changes, backgrounds, floors)
        return 255 - views if self._dark_calls else views

    def _backgrounds(self, rows: np.ndarray, device: torch.device) -> Tensor:
        if not len(self._noise):
            return torch.zeros(len(rows), 1, 1, dtype=torch.uint8, device=device)
        if device.type == "cpu":
            return torch.from_numpy(self._noise[rows])
        if device not in self._resident:
            bank = self._noise[np.arange(len(self._noise))]
            self._resident[device] = torch.from_numpy(bank).to(device)
        return self._resident[device][torch_backend.to_device(rows, device, torch.int64)]


def _level(patches: Tensor) -> Tensor:
    """(N, 1, 1). Calls cover so little that the mean is the background."""
    return patches[:, ::4, ::4].float().mean((1, 2), keepdim=True).round()
