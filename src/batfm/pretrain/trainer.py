"""The Lightning Trainer that a run's settings describe."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.loggers import Logger

from batfm.models.hardware import resolved_precision
from batfm.pretrain.callbacks.accelerate import Accelerate
from batfm.pretrain.callbacks.health import Health
from batfm.pretrain.callbacks.logs import Progress
from batfm.pretrain.callbacks.threads import Threads
from batfm.pretrain.checkpoints import Checkpoints
from batfm.pretrain.engine.cluster import Cluster
from batfm.pretrain.engine.strategies import RunCheckpointIO, build_precision, build_strategy


def build_trainer(checkpoints: Checkpoints, cluster: Cluster, device: torch.device) -> Trainer:
    settings, data = checkpoints.settings, checkpoints.data
    config, probes = settings.trainer, [data.probe] if data.probe else []
    ours = [Accelerate(config.compile, config.cuda_graphs), *probes, checkpoints, Health()]
    if device.type == "cpu" and cluster.world_size == 1:
        ours.append(Threads(config.threads))
    users = [spec.build(Callback) for spec in config.callbacks]
    loggers = [spec.build(Logger) for spec in config.loggers]  # type: ignore[type-abstract]
    precision = build_precision(resolved_precision(config.precision, device), device)
    strategy = build_strategy(config.strategy, cluster, device)
    return Trainer(
        accelerator=device.type,
        strategy=strategy,
        devices=1,  # the strategy lists them, as Slurm may show a task only its own GPU
        num_nodes=cluster.nodes,
        plugins=[precision, RunCheckpointIO()],
        callbacks=[*ours, Progress(), *users],
        logger=[checkpoints.logger, *loggers],
        max_steps=settings.total_steps(data.steps_per_epoch),
        max_epochs=-1,
        gradient_clip_val=config.gradient_clip_val,
        accumulate_grad_batches=config.accumulate_grad_batches,
        check_val_every_n_epoch=config.val_every_epochs,
        num_sanity_val_steps=0,
        reload_dataloaders_every_n_epochs=1,  # a resumed run's first epoch is shorter
        default_root_dir=settings.out,
        enable_checkpointing=any(isinstance(callback, Checkpoint) for callback in users),
        enable_progress_bar=False,
        enable_model_summary=False,
    )


@contextmanager
def quiet_lightning() -> Iterator[None]:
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
