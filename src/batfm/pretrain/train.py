"""`train`: the story of a run, from its config to its report."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch

from batfm.errors import BatfmError
from batfm.models.encoder import Encoder
from batfm.models.hardware import pick_device
from batfm.pretrain.config import TrainConfig, check_same_run, load_config
from batfm.pretrain.engine.interruption import Interrupted, catching_signals, requeue
from batfm.pretrain.engine.ranks import Ranks
from batfm.pretrain.engine.spawn import spawn_ranks
from batfm.pretrain.methods.autoencoder import Autoencoder
from batfm.pretrain.methods.data2vec import Data2Vec
from batfm.pretrain.methods.method import Method
from batfm.pretrain.methods.moco import MoCo
from batfm.pretrain.preflight import RunData, open_data
from batfm.pretrain.run_files import holding, write_finish, write_start
from batfm.pretrain.trainer import run_remaining_steps
from batfm.progress import say
from batfm.runs.checkpoint import read_checkpoint
from batfm.runs.folder import Run
from batfm.shards.index import IDENTITIES_NAME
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
def train_from(settings: TrainConfig) -> Run:
    run, ranks, devices = Run(settings.out), Ranks.from_environment(), settings.trainer.devices
    kind = pick_device(settings.trainer.accelerator).type
    if ranks.world_size == 1 and devices > 1:
        if kind == "cuda" and devices > (found := torch.cuda.device_count()):
            raise BatfmError(f"trainer.devices={devices}, but torch finds {found} GPUs")
        open_data(settings, devices)
        spawn_ranks(settings.model_dump_json(), devices)
        return run

    device, is_first = ranks.device(kind), ranks.rank == 0
    with ranks.joined(device):
        data = open_data(settings, ranks.world_size)
        data.pairs.rank, data.pairs.world_size = ranks.rank, ranks.world_size
        with holding(run) if is_first else nullcontext():
            ranks.any()  # no other job can change the checkpoint from here on
            module = start_or_resume(settings, data)
            ranks.any()
            is_done = _is_done(run, settings, module, ranks)
            if is_first and not (is_done and run.facts.exists() and run.read_facts()["finished"]):
                write_start(run, settings, data, module, device)
            if not is_done:
                run_remaining_steps(module, settings, data, ranks, device)
            if not _is_done(run, settings, module, ranks):
                sequel = "requeued" if is_first and requeue() else "the same command resumes"
                ranks.any()  # srun would kill the first rank as soon as another exits
                raise Interrupted(f"stopped and saved at step {module.step}; {sequel}")
            if is_first and module.step < module.total_steps:
                say(f"The probe has stopped improving; the best encoder is {run.best_checkpoint}")
            if is_first:
                write_finish(run)
    return run


def _is_done(run: Run, settings: TrainConfig, module: Method, ranks: Ranks) -> bool:
    gave_up = ranks.rank == 0 and run.is_out_of_patience(module.step, settings.probe.patience)
    return ranks.any(gave_up) or module.step == module.total_steps


def start_or_resume(settings: TrainConfig, data: RunData) -> Method:
    path = Run(settings.out).checkpoint
    if not path.exists():
        return build_module(settings, data)
    stored = read_checkpoint(path)
    check_same_run(settings, stored, data.about(settings))
    no_download = {
        "model": settings.model.model_copy(update={"init": "random"}),
        "autoencoder": settings.autoencoder.model_copy(update={"perceptual_init": "random"}),
    }
    module = build_module(settings.model_copy(update=no_download), data)
    module.load_state_dict(stored["state_dict"])
    module.step, module.optimizer_state = stored["global_step"], stored["optimizer"]
    if data.pairs.rank == 0:
        state = "Already finished" if module.step == module.total_steps else "Resuming"
        say(f"{state} at step {module.step} of {module.total_steps}")
    return module


def build_module(settings: TrainConfig, data: RunData) -> Method:
    torch.manual_seed(settings.seed)
    encoder = Encoder(settings.model, data.pairs.shards.grid)
    encoder.precision = settings.trainer.precision
    total_steps = settings.total_steps(data.pairs.steps_per_epoch)
    method = {"moco": MoCo, "data2vec": Data2Vec, "autoencoder": Autoencoder}[settings.method]
    own = getattr(settings, settings.method)
    module = method(encoder, data.pairs, own, settings.optimizer, total_steps)
    encoder.trained_on = np.load(data.pairs.shards.checked(IDENTITIES_NAME), mmap_mode="r")
    return module
