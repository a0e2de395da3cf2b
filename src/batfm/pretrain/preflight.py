"""Open a run's data, and refuse now whatever would fail hours in."""

from dataclasses import dataclass

import torch

from batfm.errors import BadRecording, BatfmError
from batfm.evaluate.labelled import LabelledSet, labelled_set
from batfm.pretrain.config import TrainConfig
from batfm.pretrain.data import Pairs, dual_view
from batfm.shards.index import ShardSet
from batfm.spectrogram.grid import AnyGrid, Grid
from batfm.spectrogram.pictures import pictures

_TRIED_FILES = 50


@dataclass(frozen=True)
class RunData:
    pairs: Pairs
    val_pairs: Pairs | None
    labelled: LabelledSet | None

    @property
    def digests(self) -> dict[str, str | None]:
        val_digest = self.val_pairs.shards.digest if self.val_pairs else None
        return {"data.shards": self.pairs.shards.digest, "data.val_shards": val_digest}


def open_pairs(settings: TrainConfig) -> Pairs:
    if settings.data.shards is None:
        raise BatfmError("set data.shards to the folder that `batfm shard` wrote")
    shards = ShardSet(settings.data.shards)
    return Pairs(shards, settings.data, dual_view(shards, settings.augment), settings.seed)


def open_data(settings: TrainConfig, device: torch.device) -> RunData:
    pairs, devices = open_pairs(settings), settings.trainer.devices
    folder, size = pairs.shards.folder, pairs.batch_size
    if pairs.samples < size:
        raise BatfmError(
            f"{folder} has {pairs.samples} samples, fewer than one batch (data.batch_size={size}); "
            "add recordings or lower the batch size"
        )
    if pairs.shards.summary["recordings"] < 2:
        raise BatfmError(f"{folder} holds one recording, and MoCo needs others to contrast it with")
    if size % devices or size < 2 * devices:
        raise BatfmError(
            f"data.batch_size={size} must split evenly over trainer.devices={devices}, "
            "with at least two samples each"
        )
    if device.type == "cuda" and devices > torch.cuda.device_count():
        raise BatfmError(f"trainer.devices={devices}, but torch finds {torch.cuda.device_count()}")
    return RunData(pairs, _validation(settings, pairs), _labelled(settings, pairs.shards.grid))


def _validation(settings: TrainConfig, pairs: Pairs) -> Pairs | None:
    if settings.data.val_shards is None:
        return None
    shards, grid = ShardSet(settings.data.val_shards), pairs.shards.grid
    if shards.grid != grid:
        raise BatfmError(
            f"grid mismatch: {shards.folder} has ({shards.grid}), but the training shards have "
            f"({grid})" + ("" if isinstance(grid, Grid) else "; shard it with --like TRAIN_SHARDS")
        )
    val_pairs = Pairs(shards, settings.data, pairs.views, settings.seed)
    val_pairs.batch_size = min(pairs.batch_size // settings.trainer.devices, val_pairs.samples)
    return val_pairs


def _labelled(settings: TrainConfig, grid: AnyGrid) -> LabelledSet | None:
    probe = settings.probe
    if probe.manifest is None:
        return None
    labelled = labelled_set(probe.manifest, probe.target, probe.group_by)
    positions = labelled.positions[:: len(labelled.positions) // _TRIED_FILES + 1]
    for entry in labelled.inputs.take(positions):
        try:
            next(pictures(entry, grid))
            return labelled
        except BadRecording as error:
            cause = f"{entry.path}: {error}"
    raise BatfmError(f"probe.manifest has no recording that this run can use; {cause}")
