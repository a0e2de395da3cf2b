"""`train`: the story of a run, from its config to its report."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import torch

from batfm.config.class_paths import instantiate
from batfm.errors import BatfmError
from batfm.models.hardware import pick_device
from batfm.pretrain.callbacks.health import Diverged
from batfm.pretrain.callbacks.logs import RunLogger
from batfm.pretrain.checkpoints import Checkpoints
from batfm.pretrain.config import METHODS, TrainConfig, check_same_run, load_config
from batfm.pretrain.engine.cluster import Cluster, naming_lost_ranks, share_cores
from batfm.pretrain.engine.first_rank import run_first_rank
from batfm.pretrain.engine.interruption import Interrupted, catching_signals, requeue
from batfm.pretrain.methods.method import Method
from batfm.pretrain.preflight import RunData, open_data
from batfm.pretrain.run_files import holding, write_finish, write_start
from batfm.pretrain.trainer import build_trainer, quiet_lightning
from batfm.progress import say
from batfm.runs.checkpoint import read_checkpoint
from batfm.runs.folder import Run
from batfm.storage.atomic import PathLike


def train(config: PathLike, *overrides: str | Mapping[str, Any]) -> Run:
    """Train an encoder without labels. The same call again resumes from the last checkpoint.

    docs/config.md lists the settings.

    Args:
        config: A YAML file, or the name of a preset such as `laptop`.
        overrides: Each `"key=value"`, or a mapping of such keys to values.
    """
    return train_from(load_config(config, *overrides))


@catching_signals()
def train_from(settings: TrainConfig, in_own_process: bool = False) -> Run:
    """A process of its own is one that Lightning may run again, to start the other ranks."""
    run, cluster = Run(settings.out), Cluster.find(settings.trainer.devices)
    device = cluster.device(pick_device(settings.trainer.accelerator).type)
    data = open_data(settings, cluster.world_size)
    needs_process_group = cluster.world_size > 1 or settings.trainer.strategy != "auto"
    if needs_process_group and not (cluster.has_launcher or in_own_process):
        run_first_rank(settings.model_dump_json())
        return run

    if cluster.world_size > 1:
        share_cores(cluster.devices)
    with holding(run) if cluster.is_first else nullcontext(), quiet_lightning():
        module, step = start_or_resume(settings, data, cluster.is_first)
        total_steps = settings.total_steps(data.steps_per_epoch)
        checkpoints = Checkpoints(settings, data, RunLogger(run, cluster.world_size), step)
        trainer = build_trainer(checkpoints, cluster, device)
        is_done = step == total_steps or run.is_out_of_patience(step, settings.probe.patience)
        if cluster.is_first and not (is_done and run.is_finished):
            write_start(run, settings, data, module, step, device)
        if not is_done:
            try:
                with naming_lost_ranks(trainer.global_rank):
                    trainer.fit(module, data.module, ckpt_path=run.checkpoint if step else None)
            except Diverged as error:
                raise _with_advice(error, run) from None
        is_requeued = checkpoints.is_interrupted and cluster.is_first and requeue()
        if needs_process_group and not is_done:
            trainer.strategy.barrier()  # srun would kill the first rank as soon as another fails
            torch.distributed.destroy_process_group()
        if checkpoints.is_interrupted:
            sequel = "requeued" if is_requeued else "the same command resumes"
            raise Interrupted(f"stopped and saved at step {checkpoints.step}; {sequel}")
        if cluster.is_first:
            if run.is_out_of_patience(checkpoints.step, settings.probe.patience):
                say(f"The probe has stopped improving; the best encoder is {run.best_checkpoint}")
            write_finish(run)
    return run


def start_or_resume(settings: TrainConfig, data: RunData, says: bool) -> tuple[Method, int]:
    """The module, and the steps that it has finished. Lightning then loads their state."""
    run = Run(settings.out)
    if not run.checkpoint.exists():
        return build_module(settings, data), 0
    stored, about = read_checkpoint(run.checkpoint), data.about(settings)
    check_same_run(settings, stored, about)
    no_download = {
        "model": settings.model.model_copy(update={"init": "random"}),
        "autoencoder": settings.autoencoder.model_copy(update={"perceptual_init": "random"}),
    }
    module = build_module(settings.model_copy(update=no_download), data)
    if (seen := run.read_trained_on()) is not None:  # those of `model.init` come first
        module.pretrained_on = seen[: -sum(map(len, data.module.pairs.mixture.identities()))].copy()
        module.attach(data.module)
    step, total_steps = stored["global_step"], about["total_steps"]
    if says:
        state = "Resuming" if step < total_steps else "Already finished"
        say(f"{state} at step {step} of {total_steps}")
    return module, step


def build_module(settings: TrainConfig, data: RunData) -> Method:
    torch.manual_seed(settings.seed)
    name, shared = settings.method, {"optimizer": settings.optimizer}
    if name in METHODS:
        module = METHODS[name](settings.model, **shared, **dict(getattr(settings, name)))
    else:
        module = instantiate(name, Method, settings.model, **shared, **settings.method_args)
    module.attach(data.module)
    return module


def _with_advice(error: Diverged, run: Run) -> BatfmError:
    kept = f"the last good checkpoint is {run.checkpoint}"
    return BatfmError(
        f"{error}; {kept if run.checkpoint.exists() else 'no checkpoint had been written yet'}. "
        "Start a new run with a lower optimizer.lr"
    )
