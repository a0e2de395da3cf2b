"""The sample order: a pure function of seed, epoch and position.

An epoch deals the index out in contiguous blocks, then shuffles within a window of blocks. It
knows nothing of shards, ranks or workers, so resuming is a seek.
"""

from functools import lru_cache

import numpy as np

BLOCK = 256
WINDOW_BLOCKS = 32
WINDOW = BLOCK * WINDOW_BLOCKS


def sample_order(total: int, seed: int, epoch: int, start: int, stop: int) -> np.ndarray:
    """The samples at positions `start` to `stop` of an epoch over `total` samples."""
    first, last = start // WINDOW, (stop - 1) // WINDOW
    windows = [_window(total, seed, epoch, number) for number in range(first, last + 1)]
    joined = windows[0] if first == last else np.concatenate(windows)
    return joined[start - first * WINDOW : stop - first * WINDOW]


def window_blocks(total: int, seed: int, epoch: int, window: int) -> list[tuple[int, int]]:
    """The ranges of samples that one window reads."""
    offset, blocks = _deal(total, seed, epoch)
    ranges = []
    for block in blocks[window * WINDOW_BLOCKS : (window + 1) * WINDOW_BLOCKS].tolist():
        start, stop = offset + block * BLOCK, offset + min((block + 1) * BLOCK, total)
        wrapped = (max(start, total) - total, stop - total)
        ranges += [r for r in ((start, min(stop, total)), wrapped) if r[0] < r[1]]
    return ranges


@lru_cache(maxsize=2)
def _deal(total: int, seed: int, epoch: int) -> tuple[int, np.ndarray]:
    """Blocks start at a new offset each epoch. The one short block comes last."""
    rng = np.random.default_rng([seed, 0, epoch])
    whole = total // BLOCK
    return int(rng.integers(total)), np.append(rng.permutation(whole), whole)


@lru_cache(maxsize=4)
def _window(total: int, seed: int, epoch: int, number: int) -> np.ndarray:
    samples = np.concatenate([np.arange(*r) for r in window_blocks(total, seed, epoch, number)])
    return np.random.default_rng([seed, 1, epoch, number]).permutation(samples)
