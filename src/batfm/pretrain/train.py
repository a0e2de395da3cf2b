"""`train`: the story of a run, from its config to its report."""

import logging
import os
import platform
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
import yaml
from lightning import Callback, Trainer
from lightning.fabric.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities.exceptions import SIGTERMException

from batfm.errors import BatfmError
from batfm.evaluate.report import report
from batfm.formats.run import RUN_VERSION, Run
from batfm.models.checkpoint import read_checkpoint
from batfm.models.encoder import Encoder
from batfm.models.hardware import keep_freed_memory, pick_device, uses_bf16
from batfm.pretrain import callbacks as hooks
from batfm.pretrain.config import TrainConfig, check_same_run, load_config
from batfm.pretrain.data import Batch
from batfm.pretrain.moco import MoCo
from batfm.pretrain.preflight import RunData, open_data
from batfm.progress import say
from batfm.shards.index import IDENTITIES_NAME
from batfm.storage.atomic import PathLike, atomic_write, write_json, write_text
from batfm.storage.lock import sole_writer

_LIBRARIES = ("batfm", "torch", "torchvision", "lightning", "lightly", "timm", "numpy")


def train(config: PathLike, *overrides: str | Mapping[str, Any]) -> Run:
    """Train from a config file or preset. The same call again resumes from the last checkpoint.

    An override is `"key=value"`, or a mapping of such keys to values.
    """
    settings = load_config(config, *overrides)
    run, device = Run(settings.out), pick_device(settings.trainer.accelerator)
    data = open_data(settings, device)
    total_steps = settings.total_steps(data.pairs.steps_per_epoch)
    is_main = (
        int(os.environ.get("LOCAL_RANK", 0)) == 0
    )  # Lightning reruns the command for each rank
    about = {
        "config": settings.model_dump(mode="json"),
        "grid": data.pairs.shards.grid.model_dump(),
        "shards": data.digests,
        "total_steps": total_steps,
    }
    with sole_writer(run.folder) if is_main else nullcontext():
        module = _start_or_resume(settings, run, data, total_steps)
        if is_main and module.step < total_steps:
            _describe(run, about, data, device, module)
        if module.step < total_steps:
            _fit(module, settings, run, data, about, device)
        if not is_main:
            raise SystemExit  # the rest of the caller's script is the first rank's job
        report(run, run.report)
    return run


def _start_or_resume(settings: TrainConfig, run: Run, data: RunData, total_steps: int) -> MoCo:
    stored = read_checkpoint(run.checkpoint) if run.checkpoint.exists() else None
    model = settings.model
    if stored:
        check_same_run(settings, stored, data.digests)
        if total_steps < stored["total_steps"]:
            raise BatfmError(
                f"{run.folder} was started with a limit of {stored['total_steps']} steps; "
                f"trainer.max_steps and trainer.max_epochs may only rise, not fall to {total_steps}"
            )
        model = model.model_copy(update={"init": "random"})  # nothing to download again
    torch.manual_seed(settings.seed)
    encoder = Encoder(model, data.pairs.shards.grid)
    encoder.precision = settings.trainer.precision
    module = MoCo(encoder, data.pairs, settings.moco, settings.optimizer, total_steps)
    encoder.trained_on = np.load(data.pairs.shards.checked(IDENTITIES_NAME), mmap_mode="r")
    if stored:
        module.load_state_dict(stored["state_dict"])
        module.step, module.optimizer_state = stored["global_step"], stored["optimizer"]
        state = "Already finished" if module.step == total_steps else "Resuming"
        say(f"{state} at step {module.step} of {total_steps}")
    return module


def _describe(
    run: Run, about: dict[str, Any], data: RunData, device: torch.device, module: MoCo
) -> None:
    run.rewind(module.step)
    write_text(run.config, yaml.safe_dump(about["config"], sort_keys=False, allow_unicode=True))
    with atomic_write(run.trained_on) as file:
        np.save(file, np.asarray(module.encoder.trained_on))
    facts = {
        "samples": data.pairs.samples,
        "recordings": data.pairs.shards.summary["recordings"],
        "steps_per_epoch": data.pairs.steps_per_epoch,
        "device": torch.cuda.get_device_name() if device.type == "cuda" else "CPU",
        "precision": "bf16" if uses_bf16(module.encoder.precision, device) else "fp32",
        "versions": {"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
    }
    write_json(run.facts, {"format_version": RUN_VERSION, **about, **facts})


def _fit(
    module: MoCo,
    settings: TrainConfig,
    run: Run,
    data: RunData,
    about: dict[str, Any],
    device: torch.device,
) -> None:
    """To Lightning the rest of the run is one pass over the remaining steps, so that its
    mid-epoch resume, which replays data, is never needed."""
    row: dict[str, float] = {}
    limits, epoch = settings.trainer, data.pairs.steps_per_epoch
    saves = hooks.Every(limits.checkpoint_every_steps)
    schedules = [hooks.Every(limits.log_every_steps), saves]
    throughput = hooks.Throughput(row)
    callbacks: list[Callback] = [hooks.Health(row, schedules, run), throughput]
    if data.val_pairs:
        schedules.append(due := hooks.Every(limits.val_every_epochs * epoch))
        callbacks.append(hooks.Validation(row, due, data.val_pairs, settings.data.val_samples))
    if data.labelled:
        schedules.append(due := hooks.Every(settings.probe.every_epochs * epoch))
        callbacks.append(hooks.LinearProbe(row, due, data.labelled, settings.probe.folds, run))
    callbacks += [hooks.Logs(row, run), hooks.Checkpoints(saves, run, about)]
    steps = range(module.step, module.total_steps)

    class Batches:
        def __len__(self) -> int:
            return len(steps)

        def __iter__(self) -> Iterator[Batch]:
            data.pairs.rank, data.pairs.world_size = trainer.global_rank, trainer.world_size
            return throughput.timed(data.pairs.load(steps, settings.data.workers, device))

    if device.type == "cpu":
        keep_freed_memory()
    with _quiet_lightning():
        trainer = Trainer(
            accelerator=device.type,
            devices=limits.devices,
            strategy="ddp" if limits.devices > 1 else "auto",
            plugins=[LightningEnvironment()],  # not Slurm's, which would save and requeue itself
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
        try:
            trainer.fit(module, Batches())
        except SIGTERMException:
            raise BatfmError(f"stopped at step {module.step}; the same command resumes") from None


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
