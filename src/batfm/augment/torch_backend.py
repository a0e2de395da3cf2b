"""Apply a draw to a whole batch on its device, with no host sync."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from batfm.augment.policy import Draw, blur_kernel
from batfm.spectrogram.grid import SIZE

_CPU_CHUNK = 8  # views that fit in a core's cache together
_FIELD_OFFSETS = 1 << 18


def to_device(array: np.ndarray, device: torch.device, dtype: torch.dtype) -> Tensor:
    tensor = torch.as_tensor(array, dtype=dtype)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def apply(patches: Tensor, draw: Draw, backgrounds: Tensor, floors: Tensor | None) -> Tensor:
    """(N, SIZE, SIZE) uint8 → float32 of the same shape, from 0 to 255.

    Gain, contrast and fading leave what is under each patch's floor as it is.
    """
    device = patches.device
    columns = _source_columns(draw)
    rows = np.arange(SIZE) - draw.shift_rows[:, None]
    echo_columns = np.arange(SIZE) - draw.echo_columns[:, None]
    # Position SIZE is a zero border, the source of everything that moves in from outside.
    places = np.stack([rows, columns, echo_columns], axis=1)
    places = np.where((places < 0) | (places >= SIZE), SIZE, places)
    levels = np.stack([draw.echo_drop, draw.fade, draw.gamma, draw.noise_gain, draw.noise_sd], 1)
    levels = np.column_stack([levels, blur_kernel(draw.blur_sigma)])
    curves = np.stack([draw.row_gain, draw.keep_rows, draw.keep_columns], axis=1)
    inputs = (
        patches,
        backgrounds,
        to_device(places, device, torch.int64),
        to_device(levels, device, torch.float32),
        to_device(curves, device, torch.float32),
        to_device(draw.noise_seed % _FIELD_OFFSETS, device, torch.int64),
        *(() if floors is None else (floors,)),
    )
    if device.type != "cpu":
        return _views(*inputs)
    chunks = zip(*(tensor.split(_CPU_CHUNK) for tensor in inputs), strict=True)
    return torch.cat([_views(*chunk) for chunk in chunks])


def _source_columns(draw: Draw) -> np.ndarray:
    middle = (SIZE - 1) / 2
    from_middle = np.arange(SIZE) - middle - draw.shift_columns[:, None]
    return np.rint(from_middle / draw.stretch[:, None] + middle)


def _views(
    patches: Tensor,
    backgrounds: Tensor,
    places: Tensor,
    levels: Tensor,
    curves: Tensor,
    noise_offsets: Tensor,
    floors: Tensor | None = None,
) -> Tensor:
    count = len(patches)
    rows, columns, echo_columns = places.unbind(1)  # each (N, SIZE)
    echo_drop, fade, gamma, noise_gain, noise_sd, blur = levels[..., None, None].unbind(1)
    row_gain, keep_rows, keep_columns = curves.unbind(1)  # each (N, SIZE)

    bordered = pad(patches, (0, 1, 0, 1))  # (N, SIZE + 1, SIZE + 1)
    x = bordered[torch.arange(count, device=patches.device)[:, None], rows]  # (N, SIZE, SIZE + 1)
    echo_sources = pad(columns, (0, 1), value=SIZE).gather(1, echo_columns)
    echo = x.gather(2, echo_sources[:, None].expand(-1, SIZE, -1)).float().sub_(echo_drop)
    x = x.gather(2, columns[:, None].expand(-1, SIZE, -1)).float()  # (N, SIZE, SIZE)

    x = torch.maximum(x, echo, out=x)
    under = None if floors is None else torch.minimum(x, floors)
    x = x.sub_(fade if floors is None else fade + floors)
    x = x.clamp_(min=1e-3).div_(255).log_().mul_(gamma).exp_()  # pow is several times slower
    x = x.mul_(255 * row_gain[:, :, None])
    x = x if under is None else x.add_(under)
    x = torch.maximum(x, backgrounds.float().mul_(noise_gain), out=x).clamp_(max=255)
    for axis in (1, 2):  # each pixel gives its neighbours a share of their difference
        flow = x.diff(dim=axis).mul_(blur)
        x.narrow(axis, 0, SIZE - 1).add_(flow)
        x.narrow(axis, 1, SIZE - 1).sub_(flow)
    noise = _noise_field(patches.device).unfold(0, SIZE * SIZE, 1)[noise_offsets]
    x = x.addcmul_(noise.view(count, SIZE, SIZE), noise_sd).clamp_(0, 255)
    return x.mul_(keep_rows[:, :, None]).mul_(keep_columns[:, None])


@lru_cache
def _noise_field(device: torch.device) -> Tensor:
    """Views cut their pixel noise from one long field, since drawing it is the slowest step."""
    field = np.random.default_rng(0).standard_normal(_FIELD_OFFSETS + SIZE * SIZE, np.float32)
    return to_device(field, device, torch.float32)
