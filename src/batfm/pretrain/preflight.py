"""Open a run's data, and refuse now whatever would fail hours in."""

from dataclasses import dataclass
from typing import Any

from batfm.augment.dual_view import SpectrogramDualView
from batfm.errors import BadRecording, BatfmError
from batfm.evaluate.tasks import ProbeSet, probe_set
from batfm.manifests.inputs import Inputs
from batfm.pretrain.config import TrainConfig
from batfm.pretrain.data.pairs import Pairs
from batfm.shards.cache import open_shards
from batfm.shards.index import ShardSet
from batfm.shards.noise import NoiseBank
from batfm.spectrogram.grid import AnyGrid, Grid
from batfm.spectrogram.source import open_source

_TRIED_FILES = 50


@dataclass(frozen=True)
class RunData:
    pairs: Pairs
    val_pairs: Pairs | None
    probed: ProbeSet | None

    def about(self, settings: TrainConfig) -> dict[str, Any]:
        """What makes this run the run that it is. Checkpoints and `run.json` both hold it."""
        val_digest = self.val_pairs.shards.digest if self.val_pairs else None
        return {
            "config": settings.model_dump(mode="json"),
            "grid": self.pairs.shards.grid.model_dump(),
            "shards": {"data.shards": self.pairs.shards.digest, "data.val_shards": val_digest},
            "total_steps": settings.total_steps(self.pairs.steps_per_epoch),
        }


def open_pairs(settings: TrainConfig, on_node: bool = True) -> Pairs:
    shards = _shards(settings.data.shards, settings, on_node)
    views = SpectrogramDualView(settings.augment, NoiseBank(shards), shards.grid)
    front_end = settings.model.front_ends(shards.grid)[0]
    return Pairs(shards, settings.data, front_end, views, settings.seed)


def open_data(settings: TrainConfig, ranks: int, on_node: bool = True) -> RunData:
    """Away from the node that will train, its cache is left alone."""
    size = settings.data.batch_size
    if size % ranks or size < 2 * ranks:
        raise BatfmError(
            f"data.batch_size={size} must split evenly over {ranks} devices, "
            "with at least two samples each"
        )
    pairs = open_pairs(settings, on_node)
    location = settings.data.shards
    if pairs.samples < size:
        raise BatfmError(
            f"{location} has {pairs.samples} samples, fewer than one batch "
            f"(data.batch_size={size}); add recordings or lower the batch size"
        )
    if pairs.shards.summary["recordings"] < 2:
        raise BatfmError(f"{location} holds one recording, and MoCo needs others to contrast with")
    settings.total_steps(pairs.steps_per_epoch)
    val_pairs = _validation(settings, pairs, size // ranks, on_node)
    return RunData(pairs, val_pairs, _probed(settings, pairs.shards.grid))


def _shards(location: str | None, settings: TrainConfig, on_node: bool) -> ShardSet:
    if location is None:
        raise BatfmError("set data.shards to the folder that `batfm shard` wrote")
    if not on_node:
        return open_shards(location)
    return open_shards(location, settings.data.cache, settings.data.copy_to_cache)


def _validation(settings: TrainConfig, pairs: Pairs, size: int, on_node: bool) -> Pairs | None:
    if (location := settings.data.val_shards) is None:
        return None
    shards, grid = _shards(location, settings, on_node), pairs.shards.grid
    if shards.grid != grid:
        raise BatfmError(
            f"grid mismatch: {location} has ({shards.grid}), but the training shards have "
            f"({grid})" + ("" if isinstance(grid, Grid) else "; shard it with --like TRAIN_SHARDS")
        )
    val_pairs = Pairs(shards, settings.data, pairs.front_end, pairs.views, settings.seed)
    val_pairs.batch_size = min(size, val_pairs.samples)
    return val_pairs


def _probed(settings: TrainConfig, grid: AnyGrid) -> ProbeSet | None:
    probe = settings.probe
    if probe.manifest is None:
        return None
    probed = probe_set(Inputs(probe.manifest), probe.target, probe.group_by)
    for entry in probed.entries[:: len(probed.entries) // _TRIED_FILES + 1]:
        try:
            with open_source(entry, grid) as source:
                next(source.spectrogram())
            return probed
        except BadRecording as error:
            cause = f"{entry.path}: {error}"
    raise BatfmError(f"probe.manifest has no recording that this run can use; {cause}")
