"""Order statistics of small arrays, on which NumPy's own take several times as long."""

import numpy as np


def quantile(values: np.ndarray, share: float) -> np.ndarray:
    """As `np.quantile` along the last axis, of finite values."""
    # NumPy sorts 32-bit values with vector instructions, and smaller ones without.
    ordered = np.sort(values.astype(np.float32) if values.itemsize < 4 else values)
    place = share * (values.shape[-1] - 1)
    low = ordered[..., int(place)].astype(float)
    return low + (place % 1) * (ordered[..., int(place) + 1] - low) if place % 1 else low


def median(values: np.ndarray) -> np.ndarray:
    return quantile(values, 0.5)
