"""Batches as a pure function of the step."""

from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from batfm.augment.dual_view import SpectrogramDualView
from batfm.augment.policy import Policy
from batfm.errors import BatfmError
from batfm.formats.config import FullPath, Section
from batfm.parallel import cores
from batfm.shards.index import ShardSet
from batfm.shards.noise import NoiseBank
from batfm.shards.order import WINDOW, sample_order, window_blocks
from batfm.shards.reader import ShardReader
from batfm.spectrogram.grid import ImageScale


class DataConfig(Section):
    shards: FullPath | None = None
    """The folder that `batfm shard` wrote. Required."""
    val_shards: FullPath | None = None
    """Shards for the validation loss."""
    batch_size: Annotated[int, Field(ge=2)] = 256
    """Pairs a step, over all devices."""
    workers: NonNegativeInt | None = None
    """Loader processes a device, at most its share of the cores. By default, as many as help."""
    one_patch_a_recording: bool = False
    """Train on each recording's strongest patch alone."""
    val_samples: PositiveInt = 2048
    """The most patches that a validation loss uses."""


class Batch(NamedTuple):
    first: Tensor  # (B, SIZE, SIZE) uint8 patches, or (B, 1, SIZE, SIZE) views from imgaug
    second: Tensor
    recordings: Tensor  # (B,)
    seed: tuple[int, ...]  # of the views


def dual_view(shards: ShardSet, policy: Policy) -> SpectrogramDualView:
    dark_calls = isinstance(shards.grid, ImageScale) and shards.grid.dark_calls
    return SpectrogramDualView(policy, NoiseBank(shards), dark_calls)


class Pairs(Dataset[Batch | BatfmError]):
    """Item n is this rank's slice of the global batch at step n."""

    def __init__(
        self, shards: ShardSet, config: DataConfig, views: SpectrogramDualView, seed: int
    ) -> None:
        self.shards, self.views, self.batch_size = shards, views, config.batch_size
        self.rank, self.world_size = 0, 1
        self._seed = seed
        self._subset = None
        if config.one_patch_a_recording:
            self._subset = np.flatnonzero(shards.index["patch"] == 0)
        self.samples = len(shards.index if self._subset is None else self._subset)
        self._reader: ShardReader | None = None
        self._fetched: tuple[int, int] | None = None

    @property
    def steps_per_epoch(self) -> int:
        return self.samples // self.batch_size

    def samples_at(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        """The index rows of this rank's patches, and of the partner of each."""
        epoch, batch = divmod(step, self.steps_per_epoch)
        start, size = batch * self.batch_size, self.batch_size
        # Sorted, so that each rank's slice comes from few of the window's blocks.
        first = second = np.sort(sample_order(self.samples, self._seed, epoch, start, start + size))
        if self._subset is not None:
            first = second = self._subset[first]
        elif chance := self.views.policy.same_recording:
            rng, rows = np.random.default_rng([self._seed, 2, step]), self.shards.index[first]
            patch, patches = rows["patch"].astype(int), rows["patches"].astype(int)
            hop = (rng.random(size) < chance) * rng.integers(1, np.maximum(patches, 2))
            second = first - patch + (patch + hop) % patches
        mine = slice(*(n * size // self.world_size for n in (self.rank, self.rank + 1)))
        return first[mine], second[mine]

    def batch(self, step: int) -> Batch:
        self._reader = self._reader or ShardReader(self.shards)
        self._read_ahead(self._reader, step)
        rows, partner_rows = self.samples_at(step)
        first = second = torch.from_numpy(self._reader.read(rows))
        if not np.array_equal(rows, partner_rows):
            second = torch.from_numpy(self._reader.read(partner_rows))
        recordings = torch.from_numpy(self.shards.index["recording"][rows].astype(np.int64))
        batch = Batch(first, second, recordings, (self._seed, 3, step))
        if self.views.policy.backend == "imgaug":
            first, second = (view.byte() for view in self.views_of(batch))
        return batch._replace(first=first, second=second)

    def views_of(self, batch: Batch) -> tuple[Tensor, Tensor]:
        if batch.first.ndim == 4:
            return batch.first, batch.second
        where = {"rank": self.rank, "world_size": self.world_size}
        return self.views(batch.first, batch.second, seed=batch.seed, **where)

    def __getitem__(self, step: int) -> Batch | BatfmError:
        try:
            return self.batch(step)
        except BatfmError as error:
            return error  # raised in a worker, it would arrive wrapped in a traceback

    def load(self, steps: range, workers: int | None, device: torch.device) -> Iterator[Batch]:
        on_gpu, share = device.type == "cuda", max(cores() // self.world_size, 1)
        if workers is None:  # on a CPU, reading is too cheap to be worth a process
            workers = (share - 1 if self.views.policy.backend == "imgaug" else 4) * on_gpu
        self._reader = None  # forked workers must not share its file positions
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=steps,
            collate_fn=_unchanged,
            num_workers=min(workers, share),
            pin_memory=on_gpu,
            generator=torch.Generator(),  # else starting a loader draws from the global one
        )
        for batch in loader:
            if isinstance(batch, BatfmError):
                raise batch
            yield batch

    def _read_ahead(self, reader: ShardReader, step: int) -> None:
        epoch, batch = divmod(step, self.steps_per_epoch)
        window = ((batch + 1) * self.batch_size - 1) // WINDOW
        if self._subset is None and self._fetched != (epoch, window):
            self._fetched = epoch, window
            for start, stop in window_blocks(self.samples, self._seed, epoch, window):
                reader.read_ahead(start, stop)


def _unchanged(batch: Any) -> Any:
    return batch
