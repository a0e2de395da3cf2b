"""What the path from bat to microphone does to a call. Both backends start with it."""

import torch
from torch import Tensor

_FAINTEST_CALL = 70  # pixel levels; distance takes a call no lower
_SPECKLE = 20
_ROWS_UNDER_PEAK = 20


def travel(patches: Tensor, air: Tensor, speckle: Tensor) -> Tensor:
    """(N, SIZE, columns) uint8 above a black background → the same. `air` is `Draw.air`."""
    distance, absorption, tail_drop, tail_slope = air[..., None, None].unbind(1)  # (N, 1, 1)
    x = patches.float()
    rows = torch.arange(x.shape[1], device=x.device)[:, None]
    row_peak, row_peak_at = x.max(2, keepdim=True)  # (N, SIZE, 1)
    peak, peak_row = row_peak.max(1, keepdim=True)  # (N, 1, 1)

    # Each row rings on after its peak, and high rows die away sooner.
    since = torch.arange(x.shape[2], device=x.device, dtype=x.dtype) - row_peak_at.float()
    slope = tail_slope * (2 - 1.4 * rows / len(rows))
    tail = (row_peak - tail_drop).addcmul(since, slope, value=-1).add_(speckle, alpha=_SPECKLE)
    x = torch.maximum(x, tail.mul_(since.clamp_(0, 1)).mul_(tail_drop < 255))

    loss = distance * (peak - _FAINTEST_CALL).clamp(min=0)
    loss = loss + absorption * (peak_row - rows).clamp(min=-_ROWS_UNDER_PEAK)
    return x.sub_(loss.clamp(min=0)).clamp_(0, 255).to(torch.uint8)
