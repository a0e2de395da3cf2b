"""Open a run's data, and refuse now whatever would fail hours in."""

from dataclasses import dataclass
from typing import Any

from batfm.pretrain.callbacks.probe import Probe
from batfm.pretrain.config import TrainConfig
from batfm.pretrain.data.module import ShardDataModule


@dataclass(frozen=True)
class RunData:
    module: ShardDataModule
    probe: Probe | None
    steps_per_epoch: int
    scoring_periods: list[int]  # steps from one validation, or one probe, to the next

    def about(self, settings: TrainConfig) -> dict[str, Any]:
        """What makes this run the run that it is. Checkpoints and `run.json` both hold it."""
        mixture, val_pairs = self.module.pairs.mixture, self.module.val_pairs
        val_digest = val_pairs.mixture.digest if val_pairs else None
        return {
            "config": settings.model_dump(mode="json"),
            "grid": mixture.grid.model_dump(),
            "shards": {"data.shards": mixture.digest, "data.val_shards": val_digest},
            "total_steps": settings.total_steps(self.steps_per_epoch),
        }


def open_shard_data(settings: TrainConfig, on_node: bool = True) -> ShardDataModule:
    data = ShardDataModule(**dict(settings.data), augment=settings.augment, seed=settings.seed)
    data.open(settings.model, on_node)
    return data


def open_data(settings: TrainConfig, ranks: int, on_node: bool = True) -> RunData:
    """Away from the node that will train, its cache is left alone."""
    data, accumulate = open_shard_data(settings, on_node), settings.trainer.accumulate_grad_batches
    data.check(ranks, accumulate)
    epoch, probe = data.pairs.batches_per_epoch // accumulate, None
    settings.total_steps(epoch)
    periods = [settings.trainer.val_every_epochs * epoch] if data.val_pairs else []
    if settings.probe.manifest:
        probe = Probe(**settings.probe.model_dump(exclude={"patience"}), out=settings.out)
        probe.check_grid(data.pairs.mixture.grid)
        periods.append(settings.probe.every_epochs * epoch)
    return RunData(data, probe, epoch, periods)
