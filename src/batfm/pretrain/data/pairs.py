"""Batches as a pure function of the step."""

from typing import Annotated, NamedTuple

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor

from batfm.augment.dual_view import SpectrogramDualView
from batfm.augment.torch_backend import pack
from batfm.config.sections import Location, Section
from batfm.models.front_end import FrontEnd
from batfm.shards.index import ShardSet
from batfm.shards.order import sample_order
from batfm.shards.reader import ShardReader
from batfm.spectrogram.grid import SIZE

_IN_CACHE = 32  # patches


class DataConfig(Section):
    shards: Location | None = None
    """The folder that `batfm shard` wrote, or a copy of it on S3. Required."""
    val_shards: Location | None = None
    """Shards for the validation loss."""
    batch_size: Annotated[int, Field(ge=2)] = 256
    """Pairs a step, over all devices."""
    workers: NonNegativeInt | None = None
    """Loader processes a device, at most its share of the cores. By default, as many as help."""
    cache: str | None = None
    """A node-local folder, which may name variables such as `$TMPDIR`. By default, in temp."""
    copy_to_cache: bool = False
    """Copy all the shards there first. Otherwise shards on S3 are streamed."""
    one_patch_a_recording: bool = False
    """Train on each recording's strongest patch alone."""
    val_samples: PositiveInt = 2048
    """The most patches that a validation loss uses."""


class Batch(NamedTuple):
    first: Tensor  # (B, SIZE, columns) uint8 patches, or (B, 1, SIZE, columns) finished views
    second: Tensor
    recordings: Tensor  # (B,)
    draws: Tensor  # (B, 2, values): the changes that make the views, packed

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(tensor.to(device, non_blocking=True) for tensor in self))


class Pairs:
    """Batch n is this rank's slice of the global batch at step n."""

    def __init__(
        self,
        shards: ShardSet,
        config: DataConfig,
        front_end: FrontEnd,
        views: SpectrogramDualView,
        seed: int,
    ) -> None:
        self.shards, self.front_end, self.views = shards, front_end, views
        self.batch_size, self.seed = config.batch_size, seed
        self.rank, self.world_size = 0, 1
        self._subset = None
        if config.one_patch_a_recording:
            self._subset = np.flatnonzero(shards.index["patch"] == 0)
        self.samples = len(shards.index if self._subset is None else self._subset)
        self._reader: ShardReader | None = None

    @property
    def is_sparse(self) -> bool:
        return self._subset is not None

    @property
    def steps_per_epoch(self) -> int:
        return self.samples // self.batch_size

    def samples_at(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        """The index rows of this rank's patches, and of the partner of each."""
        epoch, batch = divmod(step, self.steps_per_epoch)
        start, size = batch * self.batch_size, self.batch_size
        # Sorted, so that each rank's slice comes from few of the window's blocks.
        first = second = np.sort(sample_order(self.samples, self.seed, epoch, start, start + size))
        if self._subset is not None:
            first = second = self._subset[first]
        elif chance := self.views.policy.same_recording:
            rng, rows = np.random.default_rng([self.seed, 2, step]), self.shards.index[first]
            patch, patches = rows["patch"].astype(int), rows["patches"].astype(int)
            hop = (rng.random(size) < chance) * rng.integers(1, np.maximum(patches, 2))
            second = first - patch + (patch + hop) % patches
        mine = slice(*(n * size // self.world_size for n in (self.rank, self.rank + 1)))
        return first[mine], second[mine]

    def patches(self, step: int) -> Batch:
        """Cropped here, so that nothing later spends time on what the encoder will not see."""
        rows, partner_rows = self.samples_at(step)
        first = second = self._read(rows)
        if not np.array_equal(rows, partner_rows):
            second = self._read(partner_rows)
        recordings = torch.from_numpy(self.shards.index["recording"][rows].astype(np.int64))
        return Batch(first, second, recordings, self._draws(first, step))

    def _read(self, rows: np.ndarray) -> Tensor:
        self._reader = self._reader or ShardReader(self.shards, self.is_sparse)
        parts = np.split(rows, range(_IN_CACHE, len(rows), _IN_CACHE))
        self._reader.expect(rows)
        return torch.from_numpy(
            np.concatenate([self.front_end.crop(self._reader.read(part)) for part in parts])
        )

    def batch(self, step: int) -> Batch:
        batch = self.patches(step)
        if self.views.policy.backend == "torch":
            return batch
        where = {"rank": self.rank, "world_size": self.world_size}
        first, second = self.views(batch.first, batch.second, seed=(self.seed, 3, step), **where)
        return batch._replace(first=first.byte(), second=second.byte())

    def view_of(self, batch: Batch, side: int) -> Tensor:
        patches = batch[side]
        return patches if patches.ndim == 4 else self.views.view(patches, batch.draws[:, side])

    def views_of(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.view_of(batch, 0), self.view_of(batch, 1)

    def blank(self) -> Batch:
        """Shaped like every batch, without reading one."""
        count = self.batch_size // self.world_size
        patches = torch.zeros(count, SIZE, self.front_end.columns, dtype=torch.uint8)
        views = patches if self.views.policy.backend == "torch" else patches[:, None]
        return Batch(views, views, torch.arange(count), self._draws(patches, 0))

    def forget_files(self) -> None:
        self._reader = None

    def _draws(self, patches: Tensor, step: int) -> Tensor:
        draws = self.views.draws(patches.shape, (self.seed, 3, step), self.rank, self.world_size)
        return torch.from_numpy(np.stack([pack(draw) for draw in draws], axis=1))
