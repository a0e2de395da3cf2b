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
from batfm.spectrogram.grid import SIZE


class SpectrogramDualView:
    """Views are a pure function of the patches and the seed.

    `noise` is a bank of (SIZE, SIZE) uint8 backgrounds. `dark_calls` is for images whose
    background is pale.
    """

    def __init__(
        self,
        policy: Policy | None = None,
        noise: NoiseBank | np.ndarray | None = None,
        dark_calls: bool = False,
    ) -> None:
        self.policy = policy or Policy()
        self._noise = np.empty((0, SIZE, SIZE), np.uint8) if noise is None else noise
        self._dark_calls = dark_calls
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
        on_host = self.policy.backend == "imgaug"
        device = torch.device("cpu") if on_host else patches.device
        backgrounds = self._backgrounds(changes.noise_row, device)
        if self._dark_calls:
            patches, backgrounds = ~patches, None if backgrounds is None else ~backgrounds
        if on_host:
            from batfm.augment.imgaug_backend import apply

            arrays = apply(
                patches.cpu().numpy(), changes, None if backgrounds is None else backgrounds.numpy()
            )
            views = torch.from_numpy(arrays).to(patches.device).float()
        else:
            views = torch_backend.apply(patches, changes, backgrounds)
        return 255 - views if self._dark_calls else views

    def _backgrounds(self, rows: np.ndarray, device: torch.device) -> Tensor | None:
        if not len(self._noise):
            return None
        if device.type == "cpu":
            return torch.from_numpy(self._noise[rows])
        if device not in self._resident:
            bank = self._noise[np.arange(len(self._noise))]
            self._resident[device] = torch.from_numpy(bank).to(device)
        return self._resident[device][torch_backend.to_device(rows, device, torch.int64)]
