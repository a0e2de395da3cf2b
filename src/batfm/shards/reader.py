"""Read samples straight into a batch, and check each against the index."""

import os
from io import FileIO

import numpy as np
from zlib_ng.zlib_ng import crc32

from batfm.errors import BatfmError
from batfm.shards.index import PATCH_BYTES, REBUILD, ShardSet, shard_name
from batfm.spectrogram.grid import SIZE

_OPEN_FILES = 128
_READ_AHEAD_BYTES = 1 << 20  # Linux cuts a longer request short


class ShardReader:
    """For one thread of one process, since it seeks."""

    def __init__(self, shards: ShardSet) -> None:
        self._shards = shards
        self._files: dict[int, FileIO] = {}

    def read(self, samples: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """(len(samples), SIZE, SIZE) uint8."""
        out = np.empty((len(samples), SIZE, SIZE), np.uint8) if out is None else out
        pixels = out.data.cast("B")
        rows = self._shards.index[samples][["shard", "offset", "crc"]].tolist()
        for at, (shard, offset, crc) in zip(range(0, len(pixels), PATCH_BYTES), rows, strict=True):
            file, patch = self._file(shard), pixels[at : at + PATCH_BYTES]
            file.seek(offset)
            if file.readinto(patch) != PATCH_BYTES or crc32(patch) != crc:
                raise BatfmError(
                    f"{file.name} is truncated or altered (the sample at byte {offset} fails its "
                    f"checksum); {REBUILD}"
                )
        return out

    def read_ahead(self, start: int, stop: int) -> None:
        """Have the system fetch a block in long reads, which single samples then find cached."""
        if not hasattr(os, "posix_fadvise"):
            return
        rows = self._shards.index[start:stop]
        for shard in np.unique(rows["shard"]).tolist():
            offsets, descriptor = rows["offset"][rows["shard"] == shard], self._file(shard).fileno()
            end = int(offsets[-1]) + PATCH_BYTES
            for at in range(int(offsets[0]), end, _READ_AHEAD_BYTES):
                length = min(_READ_AHEAD_BYTES, end - at)
                os.posix_fadvise(descriptor, at, length, os.POSIX_FADV_WILLNEED)

    def close(self) -> None:
        while self._files:
            self._files.popitem()[1].close()

    __del__ = close

    def _file(self, shard: int) -> FileIO:
        if shard not in self._files:
            if len(self._files) == _OPEN_FILES:
                self._files.pop(next(iter(self._files))).close()
            self._files[shard] = FileIO(str(self._shards.folder / shard_name(shard)))
        return self._files[shard]
