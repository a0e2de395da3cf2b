"""Batches as a pure function of their number."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from batfm.augment.dual_view import SpectrogramDualView
from batfm.augment.torch_backend import pack
from batfm.models.front_end import FrontEnd
from batfm.pretrain.data.mixture import Mixture
from batfm.spectrogram.grid import SIZE

_IN_CACHE = 32  # patches


class Batch(NamedTuple):
    first: Tensor  # (B, SIZE, columns) uint8 patches, or (B, 1, SIZE, columns) finished views
    second: Tensor
    recordings: Tensor  # (B,)
    draws: Tensor  # (B, 2, values): the changes that make the views, packed

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(tensor.to(device, non_blocking=True) for tensor in self))


@dataclass(eq=False)
class Pairs:
    """Batch n is this rank's slice of global batch n. Loader workers get a copy of this."""

    mixture: Mixture
    front_end: FrontEnd
    views: SpectrogramDualView
    batch_size: int
    seed: int
    rank: int = 0
    world_size: int = 1

    @property
    def batches_per_epoch(self) -> int:
        return self.mixture.samples // self.batch_size

    def samples_at(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows of this rank's patches, and of the partner of each."""
        size, chance = self.batch_size, self.views.policy.same_recording
        first = second = self.mixture.rows_at(number, size, self.seed)
        if chance and not self.mixture.is_sparse:
            rng = np.random.default_rng([self.seed, 2, number])
            patch, patches = (self.mixture.column(name, first) for name in ("patch", "patches"))
            hop = (rng.random(size) < chance) * rng.integers(1, np.maximum(patches, 2))
            second = first - patch + (patch + hop) % patches
        mine = slice(*(n * size // self.world_size for n in (self.rank, self.rank + 1)))
        return first[mine], second[mine]

    def patches(self, number: int) -> Batch:
        """Cropped here, so that nothing later spends time on what the encoder will not see."""
        rows, partner_rows = self.samples_at(number)
        first = second = self._read(rows)
        if not np.array_equal(rows, partner_rows):
            second = self._read(partner_rows)
        recordings = torch.from_numpy(self.mixture.column("recording", rows))
        return Batch(first, second, recordings, self._draws(first, number))

    def batch(self, number: int) -> Batch:
        batch = self.patches(number)
        if self.views.policy.backend == "torch":
            return batch
        where = {"rank": self.rank, "world_size": self.world_size}
        first, second = self.views(batch.first, batch.second, seed=(self.seed, 3, number), **where)
        return batch._replace(first=first.byte(), second=second.byte())

    def blank(self) -> Batch:
        """Shaped like every batch, without reading one."""
        count = self.batch_size // self.world_size
        patches = torch.zeros(count, SIZE, self.front_end.columns, dtype=torch.uint8)
        views = patches if self.views.policy.backend == "torch" else patches[:, None]
        return Batch(views, views, torch.arange(count), self._draws(patches, 0))

    def forget_files(self) -> None:
        for part in self.mixture.parts:
            part.reader = None

    def _read(self, rows: np.ndarray) -> Tensor:
        crops = np.empty((len(rows), SIZE, self.front_end.columns), np.uint8)
        for number, places, own in self.mixture.by_part(rows):
            (reader := self.mixture.parts[number].open()).expect(own)
            for at in range(0, len(own), _IN_CACHE):
                some = slice(at, at + _IN_CACHE)
                crops[places[some]] = self.front_end.crop(reader.read(own[some]))
        return torch.from_numpy(crops)

    def _draws(self, patches: Tensor, number: int) -> Tensor:
        draws = self.views.draws(patches.shape, (self.seed, 3, number), self.rank, self.world_size)
        return torch.from_numpy(np.stack([pack(draw) for draw in draws], axis=1))
