"""A folder of shards and the index beside them. See docs/formats.md."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from zlib_ng.zlib_ng import crc32

from batfm.errors import BatfmError
from batfm.formats.run import read_versioned
from batfm.spectrogram.grid import SIZE, parse_grid
from batfm.storage.atomic import PathLike

SHARDS_VERSION = 1
SUMMARY_NAME = "shards.json"
INDEX_NAME = "index.npy"
NOISE_NAME = "noise.npy"
IDENTITIES_NAME = "identities.npy"
PATCH_BYTES = SIZE * SIZE
SAMPLE = np.dtype(
    [
        ("offset", "<u8"),  # of the pixels, in the tar
        ("shard", "<u4"),
        ("crc", "<u4"),
        ("recording", "<u4"),  # its position in the input
        ("patch", "<u2"),  # 0 is the recording's strongest
        ("patches", "<u2"),
    ]
)
REBUILD = "restore it, or build the shards again with --overwrite"


def shard_name(number: int) -> str:
    return f"shard-{number:06d}.tar"


def file_facts(path: Path) -> dict[str, int]:
    size = crc = 0
    with open(path, "rb", buffering=0) as file:
        while block := file.read(1 << 20):
            size, crc = size + len(block), crc32(block, crc)
    return {"size_bytes": size, "crc32": crc}


class ShardSet:
    """Opening one checks the size of every file. Arrays are mapped, so workers share them."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        path = self.folder / SUMMARY_NAME
        if not path.is_file():
            raise BatfmError(
                f"{folder}: holds no finished shards ({SUMMARY_NAME} is missing); run `batfm shard`"
            )
        self.summary: dict[str, Any] = read_versioned(path, SHARDS_VERSION)
        try:
            self.grid = parse_grid(self.summary["grid"])
            self.files: dict[str, dict[str, int]] = self.summary["files"]
            self.samples: int = self.summary["samples"]
        except KeyError as error:
            raise BatfmError(f"{path}: damaged; it lacks {error}") from None
        if problems := list(filter(None, map(self._size_problem, self.files))):
            raise damage(problems)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return (
            "{folder}: {samples} patches from {recordings} recordings in {shards} shard(s); "
            "{noise_patches} patches in the noise bank, which alone holds the "
            "{noise_recordings} recordings labelled noise"
        ).format(folder=self.folder, **self.summary)

    def __reduce__(self) -> tuple[Any, ...]:
        return ShardSet, (self.folder,)  # a spawned worker maps the index, and gets no copy

    @property
    def digest(self) -> str:
        """Changes with the samples, their order, or the noise bank, but not with location."""
        return "".join(f"{self.files[name]['crc32']:08x}" for name in (INDEX_NAME, NOISE_NAME))

    @cached_property
    def index(self) -> np.ndarray:
        return np.asarray(np.load(self.checked(INDEX_NAME), mmap_mode="r"))

    def checked(self, name: str) -> Path:
        """The path of one of the set's files, once its checksum has passed."""
        path = self.folder / name
        if file_facts(path) != self.files[name]:
            raise BatfmError(f"{path} was altered (its checksum differs); {REBUILD}")
        return path

    def _size_problem(self, name: str) -> str | None:
        path, expected = self.folder / name, self.files[name]["size_bytes"]
        if not path.is_file():
            return f"{path} is missing"
        size = os.path.getsize(path)
        state = "truncated" if size < expected else "altered"
        return None if size == expected else f"{path} is {state} ({size} bytes, not {expected})"


def damage(problems: list[str]) -> BatfmError:
    more = f", and {len(problems) - 10} more" if len(problems) > 10 else ""
    return BatfmError(f"{'; '.join(problems[:10])}{more}; {REBUILD}")
