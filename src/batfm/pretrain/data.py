"""Batches as a pure function of the step."""

from collections.abc import Generator
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from batfm.augment.dual_view import SpectrogramDualView
from batfm.augment.torch_backend import pack
from batfm.errors import BatfmError
from batfm.formats.config import Location, Section
from batfm.models.front_end import FrontEnd
from batfm.models.hardware import keep_freed_memory
from batfm.pretrain.interruption import outlast_signal
from batfm.shards.index import ShardSet
from batfm.shards.order import sample_order
from batfm.shards.reader import ShardReader
from batfm.storage.paths import is_s3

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


class Pairs(Dataset[Batch | Exception]):
    """Item n is this rank's slice of the global batch at step n."""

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
        draws = self.views.draws(first.shape, (self.seed, 3, step), self.rank, self.world_size)
        packed = torch.from_numpy(np.stack([pack(draw) for draw in draws], axis=1))
        return Batch(first, second, recordings, packed)

    def _read(self, rows: np.ndarray) -> Tensor:
        self._reader = self._reader or ShardReader(self.shards, sparse=self._subset is not None)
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

    def views_of(self, batch: Batch) -> tuple[Tensor, Tensor]:
        if batch.first.ndim == 4:
            return batch.first, batch.second
        first, second = (self.views.view(batch[n], batch.draws[:, n]) for n in range(2))
        return first, second

    def __getitem__(self, step: int) -> Batch | Exception:
        try:
            return self.batch(step)
        except (BatfmError, OSError) as error:
            return error  # raised in a worker, it would arrive wrapped in a traceback

    def useful_workers(self, most: int) -> int:
        """Each worker that streams from S3 fetches the whole window, so one is best."""
        streams = is_s3(self.shards.location) and self._subset is None
        return min(most, 1) if streams and self.views.policy.backend == "torch" else most

    def load(
        self, steps: range, workers: int | None, device: torch.device, cores: int
    ) -> Generator[Batch, None, None]:
        on_gpu, is_remote = device.type == "cuda", is_s3(self.shards.location)
        if workers is None:  # on a CPU, reading a disk is too cheap to be worth a process
            wanted = cores - 1 if self.views.policy.backend == "imgaug" else 5
            workers = wanted if on_gpu else int(is_remote)
        workers = self.useful_workers(min(workers, cores))
        self._reader = None  # forked workers must not share its file positions
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=steps,
            collate_fn=_unchanged,
            num_workers=workers,
            worker_init_fn=_start_worker,
            prefetch_factor=16 if is_remote and workers == 1 else None,  # to span a window's fetch
            pin_memory=on_gpu,
            generator=torch.Generator(),  # else starting a loader draws from the global one
        )
        for batch in loader:
            if isinstance(batch, Exception):
                raise batch
            yield batch


def _start_worker(worker: int) -> None:
    outlast_signal()
    keep_freed_memory()


def _unchanged(batch: Any) -> Any:
    return batch
