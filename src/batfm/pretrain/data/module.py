"""Shards as a `LightningDataModule`."""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Any

from lightning import LightningDataModule
from torch import nn

from batfm.augment.dual_view import SpectrogramDualView
from batfm.augment.policy import Policy
from batfm.config.sections import validate
from batfm.errors import BatfmError
from batfm.models.encoder import Encoder, ModelConfig
from batfm.pretrain.data.batch_views import BatchViews
from batfm.pretrain.data.config import AugmentConfig, DataConfig
from batfm.pretrain.data.feed import Feed
from batfm.pretrain.data.loader import load_batches
from batfm.pretrain.data.mixture import Mixture, check_grid
from batfm.pretrain.data.pairs import Batch, Pairs
from batfm.pretrain.engine.cluster import cores_a_rank
from batfm.shards.cache import open_shards
from batfm.shards.index import ShardSet
from batfm.shards.noise import NoiseBank
from batfm.storage.atomic import PathLike


class ShardDataModule(LightningDataModule):
    """Pairs of patches from shards, in an order that the seed alone decides.

    Each rank gets its slice of every batch, and a run that resumes from a checkpoint goes on with
    the very next batch. In a module of your own, `trainer.datamodule.views(batch)` gives a batch's
    two views.

    Args:
        shards: The folder that `shard` wrote, or its copy on S3; or a list of those.
        augment: A `Policy`, or a mapping of the keys of the `augment` section.
        seed: Fixes the sample order and the views.
        settings: The other keys of the `data` section, such as `batch_size` and `val_shards`.
    """

    pairs: Pairs
    views: BatchViews

    def __init__(
        self,
        shards: PathLike | Sequence[PathLike] | None,
        *,
        augment: Policy | Mapping[str, Any] | None = None,
        seed: int = 0,
        **settings: Any,
    ) -> None:
        super().__init__()
        self.config, self.seed = validate(DataConfig, {"shards": shards, **settings}), seed
        self.augment = validate(AugmentConfig, dict(augment or {}))
        if not self.config.locations:
            raise BatfmError("set data.shards to the folder that `batfm shard` wrote")
        self.val_pairs: Pairs | None = None
        self.feed = Feed()
        self.finishes_epoch = False  # after a resume, for a Trainer that starts a new epoch there
        self._loading = ExitStack()

    def open(self, model: ModelConfig, on_node: bool = True) -> None:
        """Patches are cropped for `model`. Away from the node that trains, no cache is filled."""
        config = self.config

        def opened(location: str) -> ShardSet:
            cache = (config.cache, config.copy_to_cache) if on_node else ()
            return open_shards(location, *cache)

        sets, is_sparse = list(map(opened, config.locations)), config.one_patch_a_recording
        mixture, noise = Mixture(sets, config.weights, is_sparse), NoiseBank(*sets)
        ours, theirs = (SpectrogramDualView(self.augment, noise, mixture.grid) for _ in range(2))
        self.views = BatchViews(ours, [spec.build(nn.Module) for spec in self.augment.extra])
        front_end = model.front_ends(mixture.grid)[0]
        self.pairs = Pairs(mixture, front_end, theirs, config.batch_size, self.seed)
        if config.val_shards:
            check_grid(val_shards := opened(config.val_shards), mixture.grid)
            self.val_pairs = replace(self.pairs, mixture=Mixture([val_shards], None, is_sparse))

    def check(self, world_size: int, accumulate: int) -> None:
        """Refuse a batch size that these shards or that many ranks cannot meet."""
        size, mixture = self.config.batch_size, self.pairs.mixture
        if size % world_size or size < 2 * world_size:
            raise BatfmError(
                f"data.batch_size={size} must split evenly over {world_size} devices, "
                "with at least two samples each"
            )
        mixture.check_batch_size(size)
        if self.pairs.batches_per_epoch < accumulate:
            raise BatfmError(f"the shards hold fewer than the {accumulate} batches of one step")
        if mixture.recordings < 2:
            raise BatfmError(f"{self.config.shards} holds one recording; pretraining needs more")

    def setup(self, stage: str) -> None:
        trainer: Any = self.trainer
        if not hasattr(self, "pairs"):
            encoder = getattr(trainer.lightning_module, "encoder", None)
            is_ours = isinstance(encoder, Encoder)
            self.open(encoder.config if encoder and is_ours else ModelConfig(front_end="plain"))
        self.check(trainer.world_size, trainer.accumulate_grad_batches)
        self.pairs.rank, self.pairs.world_size = trainer.global_rank, trainer.world_size
        if self.val_pairs:  # every rank validates on all of it
            size = self.config.batch_size // trainer.world_size
            self.val_pairs.batch_size = min(size, self.val_pairs.mixture.samples)
        if stage == "fit":
            self.feed = Feed(self._batches_from, trainer.strategy.root_device)

    def train_dataloader(self) -> Feed:
        """One stream of batches runs through all the epochs, so its workers start only once."""
        trainer: Any = self.trainer
        if trainer is None:
            raise BatfmError("pass the ShardDataModule itself to `Trainer.fit`, not its loader")
        accumulate = trainer.accumulate_grad_batches
        epoch = self.pairs.batches_per_epoch // accumulate * accumulate  # of whole steps
        self.feed.count = epoch - self.feed.served % epoch if self.finishes_epoch else epoch
        return self.feed

    def val_dataloader(self) -> Any:
        """The same patches and views each time."""
        if (pairs := self.val_pairs) is None:
            return []
        count = min(math.ceil(self.config.val_samples / pairs.batch_size), pairs.batches_per_epoch)
        return _FirstBatches(pairs, count)

    def state_dict(self) -> dict[str, Any]:
        return self.feed.state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.feed.load_state_dict(state_dict)

    def teardown(self, stage: str) -> None:
        self._loading.close()

    def on_exception(self, exception: BaseException) -> None:
        self._loading.close()

    def _batches_from(self, first: int) -> Iterator[Batch]:
        trainer: Any = self.trainer
        device, cores = trainer.strategy.root_device, cores_a_rank(trainer.num_devices)
        numbers = range(first, sys.maxsize)
        batches = load_batches(self.pairs, numbers, self.config.workers, device, cores)
        return self._loading.enter_context(closing(batches))


@dataclass
class _FirstBatches:
    pairs: Pairs
    count: int

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Batch]:
        return map(self.pairs.batch, range(self.count))
