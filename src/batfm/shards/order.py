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


@lru_cache(maxsize=2)
def _deal(total: int, seed: int, epoch: int) -> tuple[int, np.ndarray]:
    """Blocks start at a new offset each epoch. The one short block comes last."""
    rng = np.random.default_rng([seed, 0, epoch])
    whole = total // BLOCK
    return int(rng.integers(total)), np.append(rng.permutation(whole), whole)


@lru_cache(maxsize=4)
def _window(total: int, seed: int, epoch: int, number: int) -> np.ndarray:
    offset, blocks = _deal(total, seed, epoch)
    starts = blocks[number * WINDOW_BLOCKS : (number + 1) * WINDOW_BLOCKS, None] * BLOCK
    places = (starts + np.arange(BLOCK)).ravel()
    samples = (places[places < total] + offset) % total
    return np.random.default_rng([seed, 1, epoch, number]).permutation(samples)
