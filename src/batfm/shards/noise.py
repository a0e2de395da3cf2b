"""The noise bank: call-free patches that views borrow their backgrounds from."""

import numpy as np

from batfm.shards.index import NOISE_NAME, PATCH_BYTES, ShardSet
from batfm.spectrogram.grid import SIZE


class NoiseBank:
    """Indexed like an array, but read from the file, so a machine's processes share one copy."""

    def __init__(self, shards: ShardSet) -> None:
        self._path = shards.checked(NOISE_NAME)
        self._count: int = shards.summary["noise_patches"]
        self._start = shards.files[NOISE_NAME]["size_bytes"] - self._count * PATCH_BYTES

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        patches = np.empty((len(rows), SIZE, SIZE), np.uint8)
        with open(self._path, "rb", buffering=0) as file:
            for row, patch in zip(rows.tolist(), patches, strict=True):
                file.seek(self._start + row * PATCH_BYTES)
                file.readinto(patch.data)
        return patches
