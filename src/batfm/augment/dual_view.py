"""`SpectrogramDualView`: a batch of patches → the two views that MoCo compares."""

from collections.abc import Sequence
from functools import lru_cache
from importlib import import_module

import numpy as np
import torch
from torch import Tensor

from batfm.augment import torch_backend
from batfm.augment.air import travel
from batfm.augment.policy import Draw, Policy, draw
from batfm.augment.torch_backend import AIR, NOISE_OFFSET, NOISE_OFFSETS, NOISE_ROW, pack
from batfm.errors import BatfmError
from batfm.shards.noise import NoiseBank
from batfm.spectrogram.grid import SIZE, AnyGrid, ImageScale

_CPU_PIXELS = 8 * SIZE * SIZE  # that fit in a core's cache together


class SpectrogramDualView:
    """Makes two augmented views of each patch, as a pure function of the patches and a seed.

    Args:
        policy: What may happen to a view. By default, `Policy()`.
        noise: A bank of (SIZE, SIZE) uint8 backgrounds to mix in.
        grid: That of the patches. In images from other tools, the background is not black and may
            be paler than the calls.
    """

    def __init__(
        self,
        policy: Policy | None = None,
        noise: NoiseBank | np.ndarray | None = None,
        grid: AnyGrid | None = None,
    ) -> None:
        self.policy = policy = policy or Policy()
        self._noise = np.empty((0, SIZE, SIZE), np.uint8) if noise is None else noise
        self._is_foreign = isinstance(grid, ImageScale)
        self._dark_calls = isinstance(grid, ImageScale) and grid.dark_calls
        self._travels = bool(policy.distance or policy.absorption or policy.reverb)
        self._resident: dict[tuple[torch.device, int], Tensor] = {}
        if policy.backend == "imgaug":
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
        """(B, SIZE, columns) uint8 → two (B, 1, SIZE, columns) float32 batches, from 0 to 255.

        Args:
            patches: The first view is of these.
            partners: The second view is of these. By default, of the `patches` too.
            seed: By default, a new one each time.
            rank: With several, each holds its slice of a global batch, and gets the views that one
                process would have made for that slice.
            world_size: The number of ranks.
        """
        pairs = [torch.as_tensor(x) for x in (patches, patches if partners is None else partners)]
        for x in pairs:
            is_patch = x.ndim == 3 and x.shape[1] == SIZE and x.shape[2] <= SIZE
            if x.dtype != torch.uint8 or x.shape != pairs[0].shape or not is_patch:
                raise BatfmError(f"views need uint8 patches of shape (batch, {SIZE}, {SIZE})")
        draws = self.draws(pairs[0].shape, seed, rank, world_size)
        first, second = (
            self._with_imgaug(x.cpu(), changes).to(x.device)
            if self.policy.backend == "imgaug"
            else self.view(x, torch.from_numpy(pack(changes)).to(x.device))
            for x, changes in zip(pairs, draws, strict=True)
        )
        return first, second

    def draws(
        self, shape: Sequence[int], seed: int | Sequence[int] | None, rank: int, world_size: int
    ) -> list[Draw]:
        """The changes to the first and second views of patches of this shape."""
        (count, _, columns), rng = shape, np.random.default_rng(seed)
        mine, bank = slice(rank * count, (rank + 1) * count), len(self._noise)
        return [draw(self.policy, count * world_size, columns, bank, rng)[mine] for _ in range(2)]

    def view(self, patches: Tensor, packed: Tensor) -> Tensor:
        """One view of each patch under its packed draw. On a GPU it never waits for the host."""
        inputs, field = (
            (patches, packed, self._backgrounds(patches, packed)),
            _field(patches.device),
        )
        if patches.device.type != "cpu":
            return self.render(*inputs, field)
        chunks = zip(*(x.split(_CPU_PIXELS // patches[0].numel()) for x in inputs), strict=True)
        return torch.cat([self.render(*(*chunk, field)) for chunk in chunks])

    def render(self, patches: Tensor, packed: Tensor, backgrounds: Tensor, field: Tensor) -> Tensor:
        """Tensor arithmetic alone, which `torch.compile` fuses into a few kernels."""
        patches, backgrounds, noise, floors = self._begin(patches, packed, backgrounds, field)
        return self._finish(torch_backend.apply(patches, packed, backgrounds, noise, floors))

    def _with_imgaug(self, patches: Tensor, changes: Draw) -> Tensor:
        from batfm.augment.imgaug_backend import apply

        packed = torch.from_numpy(pack(changes))
        patches, backgrounds, _, floors = self._begin(
            patches, packed, self._backgrounds(patches, packed), _field(patches.device)
        )
        levels = np.zeros(len(patches)) if floors is None else floors.flatten().numpy()
        views = apply(patches.numpy(), changes, backgrounds.numpy(), levels)
        return self._finish(torch.from_numpy(views).float())

    def _begin(
        self, patches: Tensor, packed: Tensor, backgrounds: Tensor, field: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
        """What both backends start from: patches, backgrounds, unit noise, and any floors."""
        offsets = packed[:, NOISE_OFFSET].long()
        noise = field.unfold(0, SIZE * patches.shape[2], 1)[offsets].view(patches.shape)
        if self._dark_calls:
            patches, backgrounds = ~patches, ~backgrounds
        floors = None
        if self._is_foreign:  # changes of level act on what stands above the background
            floors = _level(patches)
            backgrounds = (backgrounds + (floors - _level(backgrounds))).clamp(0, 255).byte()
        if self._travels and floors is None:
            patches = travel(patches, packed[:, AIR], noise)
        elif self._travels and floors is not None:
            under = torch.minimum(patches, floors.byte())
            patches = torch.minimum(travel(patches - under, packed[:, AIR], noise), ~under) + under
        return patches, backgrounds, noise, floors

    def _finish(self, views: Tensor) -> Tensor:
        return (255 - views if self._dark_calls else views)[:, None]

    def _backgrounds(self, patches: Tensor, packed: Tensor) -> Tensor:
        rows, (device, columns) = packed[:, NOISE_ROW].long(), (patches.device, patches.shape[2])
        if not len(self._noise):
            return patches.new_zeros(len(rows), 1, 1)
        if device.type == "cpu":
            return torch.from_numpy(self._noise[rows.numpy()][..., :columns])
        if (device, columns) not in self._resident:
            bank = self._noise[np.arange(len(self._noise))][..., :columns]
            self._resident[device, columns] = torch.from_numpy(bank).contiguous().to(device)
        return self._resident[device, columns][rows]


def _level(patches: Tensor) -> Tensor:
    """(N, 1, 1). Calls cover so little that the mean is the background."""
    return patches[:, ::4, ::4].float().mean((1, 2), keepdim=True).round()


@lru_cache
def _field(device: torch.device) -> Tensor:
    """Views cut their pixel noise from one long field, since drawing it is the slowest step."""
    field = np.random.default_rng(0).standard_normal(NOISE_OFFSETS + SIZE * SIZE, np.float32)
    return torch.from_numpy(field).to(device)
