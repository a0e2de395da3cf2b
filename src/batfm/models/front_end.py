"""What a backbone is shown of a patch. Neither front end has weights."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, avg_pool2d, interpolate, pad

from batfm.spectrogram.grid import SIZE, AnyGrid, ImageScale
from batfm.spectrogram.images.regrid import triangles

WINDOW = 64  # columns that the call front end keeps by default
_PIXEL_MEAN, _PIXEL_SD = 16.0, 32.0
# These are pixel levels. On the default grid, a decibel is 4.25 of them.
_GATE_SHUT, _GATE_OPEN = 22.0, 38.0  # of a 3 × 3 mean, which is about 7 in noise
_FAINTEST_PEAK = 70.0
_LEVELS_AN_E_FOLD = 56.0
_LOCATING_RANGE = 64.0
_FOREIGN_PEAK = 200.0
_PEAK_OUTPUT = 8.0
_BOTTOM_ROW, _WARP_OFFSET = 216, 60  # on the default grid, rows are even in log(f + 20 kHz)


class PlainFrontEnd(nn.Module):
    """The whole patch, averaged down to `side`."""

    gives_unit_length = False

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side, self.columns = side, SIZE

    def crop(self, patches: np.ndarray) -> np.ndarray:
        return patches

    def shares(self, scores: list[float]) -> np.ndarray:
        return np.full(len(scores), 1 / len(scores), np.float32)

    def forward(self, patches: Tensor) -> Tensor:
        images = patches.float()
        if SIZE % self.side:
            images = adaptive_avg_pool2d(images, self.side)
        elif self.side != SIZE:
            images = avg_pool2d(images, SIZE // self.side)
        return (images - _PIXEL_MEAN) / _PIXEL_SD


class CallFrontEnd(nn.Module):
    """The `columns` around the loudest call, without the noise, and relative to the call's peak.

    The noise tells recorders apart and the peak tells distance, so neither reaches the network.
    """

    gives_unit_length = True  # of a recording's embedding, whose length says little of species
    row_weights: Tensor
    column_weights: Tensor
    window_weights: Tensor
    centre_bias: Tensor

    def __init__(self, columns: int, shape: tuple[int, int], grid: AnyGrid | None) -> None:
        super().__init__()
        self.columns = columns
        self._is_foreign = isinstance(grid, ImageScale)
        self._dark_calls = isinstance(grid, ImageScale) and grid.dark_calls
        height, width = shape
        span = _BOTTOM_ROW + _WARP_OFFSET
        warp = span * (_WARP_OFFSET / span) ** ((np.arange(height) + 0.5) / height)
        inside = np.arange(SIZE)[:, None] - np.arange(SIZE - columns + 1)  # (SIZE, starts)
        from_edge = np.minimum(inside, columns - 1 - inside)
        tables = {
            "row_weights": triangles(span - warp - 0.5, SIZE),
            "column_weights": triangles((np.arange(width) + 0.5) * columns / width - 0.5, columns),
            "window_weights": np.where(from_edge < 0, 0, 8 + from_edge * 64 // columns),
            "centre_bias": 1 - 0.3 * np.linspace(-1, 1, SIZE - columns + 1) ** 2,
        }
        for name, table in tables.items():
            self.register_buffer(name, torch.tensor(table).float(), persistent=False)
        self._on_host = self.window_weights, self.centre_bias  # wherever the buffers move to

    def crop(self, patches: np.ndarray) -> np.ndarray:
        """(B, SIZE, SIZE) → the (B, SIZE, columns) that `forward` would pick, for the loader."""
        extreme = np.min if self._dark_calls else np.max  # NumPy's is ten times torch's speed
        loudest = torch.from_numpy(extreme(patches, axis=1, keepdims=True))
        starts = self._starts(loudest, *self._on_host).numpy()
        return sliding_window_view(patches, self.columns, 2)[np.arange(len(starts)), :, starts]

    def shares(self, scores: list[float]) -> np.ndarray:
        """Of each patch in its recording's embedding. Faint calls have lost most of their shape."""
        weights = np.maximum(scores, 0.1, dtype=np.float32) ** 2
        return weights / weights.sum()

    def forward(self, patches: Tensor) -> Tensor:
        """(B, 1, SIZE, SIZE or columns) from 0 to 255 → (B, 1, height, width) from 0 to 8."""
        x = patches[:, 0]
        if x.shape[2] != self.columns:
            starts = self._starts(x, self.window_weights, self.centre_bias)
            places = starts[:, None, None] + torch.arange(self.columns, device=x.device)
            x = x.gather(2, places.expand(-1, SIZE, -1))
        x = 255 - x.float() if self._dark_calls else x.float()
        if self._is_foreign:  # its background and its scale are unknown
            x = (x - x.mean((1, 2), keepdim=True)).clamp(min=0)
            x = x * (_FOREIGN_PEAK / x.amax((1, 2), keepdim=True).clamp(min=1))
        box = pad(x, (1, 1, 1, 1))
        box = box[:, :-2] + box[:, 1:-1] + box[:, 2:]
        box = box[..., :-2] + box[..., 1:-1] + box[..., 2:]
        gate = (box - 9 * _GATE_SHUT) / (9 * (_GATE_OPEN - _GATE_SHUT))
        x = self.row_weights @ (x * gate.clamp(0, 1))
        if len(self.column_weights) != self.columns:
            x = x @ self.column_weights.T
        peak = x.amax((1, 2), keepdim=True).clamp(min=_FAINTEST_PEAK)
        scale = _PEAK_OUTPUT * torch.exp(-peak / _LEVELS_AN_E_FOLD)
        return ((torch.exp(x / _LEVELS_AN_E_FOLD) - 1) * scale)[:, None]

    def _starts(self, patches: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
        """The sums are whole numbers that float32 holds exactly, so all hardware picks alike."""
        level = (255 - patches.amin(1) if self._dark_calls else patches.amax(1)).float()
        floor = torch.maximum(level.amax(1) - _LOCATING_RANGE, level.amin(1))
        energy = ((level - floor[:, None]).clamp(min=0).square() / 4).floor() + 1
        return (energy @ weights * bias).argmax(1)


FrontEnd = PlainFrontEnd | CallFrontEnd


def shown(front_end: FrontEnd, patches: np.ndarray) -> np.ndarray:
    """What a backbone gets of (B, SIZE, columns) patches, as uint8 pictures SIZE high."""
    images = front_end(torch.from_numpy(patches)[:, None])
    if isinstance(front_end, PlainFrontEnd):
        levels = images * _PIXEL_SD + _PIXEL_MEAN
    else:
        levels = images * (255 / _PEAK_OUTPUT)
    size = SIZE, min(front_end.columns, levels.shape[3] * SIZE // levels.shape[2])
    return interpolate(levels, size)[:, 0].round().clamp(0, 255).byte().numpy()
