"""The noise bank: call-free patches that views borrow their backgrounds from."""

from bisect import bisect_right
from contextlib import ExitStack
from itertools import accumulate

import numpy as np

from batfm.shards.index import NOISE_NAME, PATCH_BYTES, ShardSet
from batfm.spectrogram.grid import SIZE


class NoiseBank:
    """Indexed like an array, but read from the files, so a machine's processes share one copy."""

    def __init__(self, *sets: ShardSet) -> None:
        counts = [shards.summary["noise_patches"] for shards in sets]
        self._paths = [shards.checked(NOISE_NAME) for shards in sets]
        self._sizes = [shards.files[NOISE_NAME]["size_bytes"] for shards in sets]
        self._stops = list(accumulate(counts))  # each file ends with its last patch

    def __len__(self) -> int:
        return self._stops[-1]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        patches = np.empty((len(rows), SIZE, SIZE), np.uint8)
        with ExitStack() as stack:
            files = [stack.enter_context(open(path, "rb", buffering=0)) for path in self._paths]
            for row, patch in zip(rows.tolist(), patches, strict=True):
                n = bisect_right(self._stops, row)
                files[n].seek(self._sizes[n] - (self._stops[n] - row) * PATCH_BYTES)
                files[n].readinto(patch.data)
        return patches
