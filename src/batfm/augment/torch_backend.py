"""Apply a draw to a whole batch on its device, with no host sync.

The loader packs the draw into one array, so that a step takes it as one tensor.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from batfm.augment.policy import Draw, blur_kernel
from batfm.spectrogram.grid import SIZE

NOISE_ROW, NOISE_OFFSET, AIR = 0, 1, slice(2, 6)  # places in a packed draw
NOISE_OFFSETS = 1 << 18


def pack(draw: Draw) -> np.ndarray:
    """(N, values) float32."""
    width = draw.keep_columns.shape[1]
    rows = _sources(np.arange(SIZE), draw.stretch_rows, draw.shift_rows, SIZE)
    columns = _sources(np.arange(width), draw.stretch, draw.shift_columns, width)
    delayed = np.arange(width) - draw.echo_columns[:, None]
    echo = np.where(delayed < 0, width, _sources(delayed, draw.stretch, draw.shift_columns, width))
    parts = [
        *(draw.noise_row, draw.noise_seed % NOISE_OFFSETS, draw.air),
        *(draw.echo_drop, draw.fade, draw.gamma, draw.noise_gain, draw.noise_sd),
        blur_kernel(draw.blur_sigma),
        *(rows, draw.row_gain, draw.keep_rows),
        *(columns, echo, draw.keep_columns),
    ]
    return np.concatenate([p.reshape(len(rows), -1) for p in parts], axis=1, dtype=np.float32)


def _sources(places: np.ndarray, stretch: np.ndarray, shift: np.ndarray, size: int) -> np.ndarray:
    """Position `size` is a zero border, the source of everything that moves in from outside."""
    middle = (size - 1) / 2
    sources = np.rint((places - (middle + shift[:, None])) / stretch[:, None] + middle)
    sources[sources < 0] = size
    return np.minimum(sources, size)


def apply(
    patches: Tensor, packed: Tensor, backgrounds: Tensor, noise: Tensor, floors: Tensor | None
) -> Tensor:
    """(N, SIZE, columns) uint8 → float32 of the same shape, from 0 to 255.

    Gain, contrast and fading leave what is under each patch's floor as it is.
    """
    count, _, width = patches.shape
    _, levels, by_row, by_column = packed.split([AIR.stop, 6, 3 * SIZE, 3 * width], 1)
    echo_drop, fade, gamma, noise_gain, noise_sd, blur = levels[..., None, None].unbind(1)
    rows, row_gain, keep_rows = by_row.chunk(3, 1)  # each (N, SIZE)
    columns, echo_columns, keep_columns = by_column[:, None].chunk(3, 2)  # each (N, 1, columns)

    bordered = pad(patches, (0, 1, 0, 1))  # (N, SIZE + 1, columns + 1)
    x = bordered[torch.arange(count, device=patches.device)[:, None], rows.long()]
    echo = x.gather(2, echo_columns.long().expand(-1, SIZE, -1)).float().sub_(echo_drop)
    x = torch.maximum(x.gather(2, columns.long().expand(-1, SIZE, -1)).float(), echo)

    under = None if floors is None else torch.minimum(x, floors)
    x = x.sub_(fade if floors is None else fade + floors)
    x = x.clamp_(min=1e-12).div_(255).log_().mul_(gamma).exp_()  # pow is several times slower
    x = x.mul_(255 * row_gain[:, :, None])
    x = x if under is None else x.add_(under)
    x = torch.maximum(x, backgrounds.float().mul_(noise_gain)).clamp_(max=255)
    for axis in (1, 2):  # each pixel gives its neighbours a share of their difference
        flow, length = x.diff(dim=axis).mul_(blur), x.shape[axis] - 1
        x.narrow(axis, 0, length).add_(flow)
        x.narrow(axis, 1, length).sub_(flow)
    x = x.addcmul_(noise, noise_sd).clamp_(0, 255)
    return x.mul_(keep_rows[:, :, None]).mul_(keep_columns)
