"""Hand the remaining steps to Lightning.

To Lightning they are one pass over one loader, so its mid-epoch resume, which replays data, is
never needed. Each rank has a trainer of its own, as the module does its own exchanges.
"""

import gc
import logging
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager

import torch
from lightning import Callback, Trainer
from lightning.fabric.plugins.environments import LightningEnvironment

from batfm.allocator import keep_freed_memory
from batfm.pretrain.callbacks.checkpoints import Checkpoints
from batfm.pretrain.callbacks.evaluation import Probe, Validation
from batfm.pretrain.callbacks.health import Health
from batfm.pretrain.callbacks.logs import Logs, Throughput
from batfm.pretrain.callbacks.schedule import Every
from batfm.pretrain.config import TrainConfig, TrainerConfig
from batfm.pretrain.data.feed import Feed
from batfm.pretrain.data.loader import load_batches
from batfm.pretrain.engine.graphs import Graphs
from batfm.pretrain.engine.ranks import Ranks
from batfm.pretrain.methods.method import Method
from batfm.pretrain.preflight import RunData
from batfm.progress import say
from batfm.runs.folder import Run

_STEPS_TO_REPAY_TUNING = 1000
_STEPS_TO_REPAY_COMPILING = 10_000


def run_remaining_steps(
    module: Method, settings: TrainConfig, data: RunData, ranks: Ranks, device: torch.device
) -> None:
    row: dict[str, float] = {}  # the step's metrics, which the callbacks fill in turn
    run, limits, epoch = Run(settings.out), settings.trainer, data.pairs.steps_per_epoch
    saves = Every(limits.checkpoint_every_steps)
    schedules = [Every(limits.log_every_steps), saves]
    steps = range(module.step, module.total_steps)
    loader = load_batches(data.pairs, steps, settings.data.workers, device, ranks.cores)
    feed = Feed(loader, len(steps), device)
    callbacks: list[Callback] = [Health(row, schedules, run), Throughput(row, feed)]
    if data.val_pairs:
        schedules.append(due := Every(limits.val_every_epochs * epoch))
        callbacks.append(Validation(row, due, data.val_pairs, settings.data.val_samples, ranks))
    if data.probed:
        schedules.append(due := Every(settings.probe.every_epochs * epoch))
        callbacks.append(Probe(row, due, data.probed, settings.probe, run, ranks))
    about, patience = data.about(settings), settings.probe.patience
    callbacks += [Logs(row, run), Checkpoints(row, saves, patience, run, about, ranks)]

    accelerate(module, limits, device)
    with _quiet_lightning(), closing(loader):
        trainer = Trainer(
            accelerator=device.type,
            devices=[device.index] if device.type == "cuda" else 1,
            plugins=[LightningEnvironment()],  # its Slurm one would requeue on its own
            callbacks=callbacks,
            max_epochs=1,
            default_root_dir=run.folder,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        trainer.fit(module, feed)


def accelerate(module: Method, config: TrainerConfig, device: torch.device) -> None:
    on_gpu, steps = device.type == "cuda", module.total_steps - module.step
    if on_gpu:
        gc.collect()  # an earlier run's graphs must not be freed in a capture or a forked worker
        torch.cuda.set_device(device.index or 0)
        torch.backends.cudnn.benchmark = config.compile or steps >= _STEPS_TO_REPAY_TUNING
    else:
        keep_freed_memory()
    module.graphs = Graphs(on_gpu and config.cuda_graphs)
    repays = on_gpu and steps >= _STEPS_TO_REPAY_COMPILING
    if (repays if config.compile is None else config.compile) and _can_compile(device):
        if module.pairs.rank == 0:
            say("Compiling the step, which takes a few minutes the first time")
        module.compile_step()


def _can_compile(device: torch.device) -> bool:
    """Compute nodes often lack the C compiler or the Python headers that it needs."""
    try:
        torch.compile(lambda x: x + 1)(torch.ones(2, device=device))
    except torch._dynamo.exc.TorchDynamoException as error:
        say(f"Training without torch.compile, which fails here: {str(error).splitlines()[0]}")
        return False
    return True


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
