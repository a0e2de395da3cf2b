"""Hand the remaining steps to Lightning.

To Lightning they are one pass over one loader, so its mid-epoch resume, which replays data, is
never needed.
"""

import logging
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

import torch
from lightning import Callback, Trainer
from lightning.pytorch.strategies import DDPStrategy

from batfm.formats.run import Run
from batfm.models.hardware import keep_freed_memory
from batfm.pretrain.callbacks import Checkpoints, Every, Health, Logs, Throughput
from batfm.pretrain.config import TrainConfig
from batfm.pretrain.data import Batch
from batfm.pretrain.evaluation import LinearProbe, Validation
from batfm.pretrain.moco import MoCo
from batfm.pretrain.preflight import RunData
from batfm.pretrain.ranks import LightningRanks, Ranks


@dataclass
class _Batches:
    """With a length, Lightning does not fetch a batch ahead."""

    batches: Iterator[Batch]
    count: int

    def __iter__(self) -> Iterator[Batch]:
        return self.batches

    def __len__(self) -> int:
        return self.count


def fit(
    module: MoCo, settings: TrainConfig, data: RunData, ranks: Ranks, device: torch.device
) -> None:
    row: dict[str, float] = {}  # the step's metrics, which the callbacks fill in turn
    run, limits, epoch = Run(settings.out), settings.trainer, data.pairs.steps_per_epoch
    saves = Every(limits.checkpoint_every_steps)
    schedules = [Every(limits.log_every_steps), saves]
    throughput = Throughput(row)
    callbacks: list[Callback] = [Health(row, schedules, run), throughput]
    if data.val_pairs:
        schedules.append(due := Every(limits.val_every_epochs * epoch))
        callbacks.append(Validation(row, due, data.val_pairs, settings.data.val_samples, ranks))
    if data.labelled:
        schedules.append(due := Every(settings.probe.every_epochs * epoch))
        callbacks.append(LinearProbe(row, due, data.labelled, settings.probe.folds, run, ranks))
    callbacks += [Logs(row, run), Checkpoints(saves, run, data.about(settings), ranks)]

    if device.type == "cpu":
        keep_freed_memory()
    steps = range(module.step, module.total_steps)
    loader = data.pairs.load(steps, settings.data.workers, device, ranks.cores)
    with _quiet_lightning(), closing(loader):
        trainer = Trainer(
            accelerator=device.type,
            devices=[device.index] if device.type == "cuda" else 1,
            strategy=DDPStrategy() if ranks.world_size > 1 else "auto",
            plugins=[LightningRanks(ranks)],
            benchmark=device.type == "cuda",
            callbacks=callbacks,
            max_epochs=1,
            default_root_dir=run.folder,
            use_distributed_sampler=False,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        # It would read a flag off the GPU every step; `Checkpoints` agrees on stopping instead.
        vars(trainer.fit_loop.epoch_loop)["_broadcast_sigterm_tensor"] = lambda: None
        trainer.fit(module, _Batches(throughput.timed(loader), len(steps)))


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Its banners and hints concern settings that batfm makes on purpose."""
    loggers = [logging.getLogger(f"lightning.{name}") for name in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        try:
            for logger in loggers:
                logger.setLevel(logging.WARNING)
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
