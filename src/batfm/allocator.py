"""Have glibc reuse large blocks, for the rest of this process.

By default it hands each large array back to the kernel and faults the next one in again. That
takes a quarter of a CPU training step, and as much of a spectrogram.
"""

import ctypes
import platform
from functools import cache

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -2, -3, -4


@cache
def keep_some_freed_memory() -> None:
    """Keep up to 256 MB, which is enough for the arrays of one recording.

    Only the first call acts, or a later one would lower the limits that `keep_freed_memory` set.
    """
    _set({_M_MMAP_THRESHOLD: 32 << 20, _M_TRIM_THRESHOLD: 256 << 20, _M_TOP_PAD: 64 << 20})


def keep_freed_memory() -> None:
    """Never give memory back, as suits a training loop."""
    keep_some_freed_memory()
    _set({_M_MMAP_MAX: 0, _M_TRIM_THRESHOLD: -1})


def _set(options: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        for option, value in options.items():
            ctypes.CDLL(None).mallopt(option, value)
