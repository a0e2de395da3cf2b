"""`train`: the story of a run, from its config to its report."""

import os
import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
import yaml

from batfm.errors import BatfmError
from batfm.models.encoder import Encoder
from batfm.models.hardware import pick_device, uses_bf16
from batfm.pretrain.config import TrainConfig, check_same_run, load_config
from batfm.pretrain.engine.interruption import Interrupted, listening, requeue
from batfm.pretrain.engine.ranks import Ranks
from batfm.pretrain.engine.spawn import spawn_ranks
from batfm.pretrain.methods.autoencoder import Autoencoder
from batfm.pretrain.methods.data2vec import Data2Vec
from batfm.pretrain.methods.method import Method
from batfm.pretrain.methods.moco import MoCo
from batfm.pretrain.preflight import RunData, open_data
from batfm.pretrain.trainer import run_remaining_steps
from batfm.progress import say
from batfm.reports.report import report
from batfm.runs.checkpoint import read_checkpoint
from batfm.runs.folder import RUN_VERSION, Run
from batfm.shards.index import IDENTITIES_NAME
from batfm.storage.atomic import PathLike, atomic_write, write_json, write_text
from batfm.storage.lock import sole_writer
from batfm.storage.text import read_text

_LIBRARIES = ("batfm", "torch", "torchvision", "lightning", "lightly", "timm", "numpy")


def train(config: PathLike, *overrides: str | Mapping[str, Any]) -> Run:
    """Train from a config file or preset. The same call again resumes from the last checkpoint.

    An override is `"key=value"`, or a mapping of such keys to values.
    """
    return train_from(load_config(config, *overrides))


@listening()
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
        with _writing(run) if is_first else nullcontext():
            ranks.any()  # no other job can change the checkpoint from here on
            module = start_or_resume(settings, data)
            ranks.any()
            is_done = _is_done(run, settings, module, ranks)
            if is_first and not (is_done and run.facts.exists() and run.read_facts()["finished"]):
                _prepare_folder(run, settings, data, module, device)
            if not is_done:
                run_remaining_steps(module, settings, data, ranks, device)
            if not _is_done(run, settings, module, ranks):
                sequel = "requeued" if is_first and requeue() else "the same command resumes"
                ranks.any()  # srun would kill the first rank as soon as another exits
                raise Interrupted(f"stopped and saved at step {module.step}; {sequel}")
            if is_first and module.step < module.total_steps:
                say(f"The probe has stopped improving; the best encoder is {run.best_checkpoint}")
            if is_first:
                write_json(run.facts, run.read_facts() | {"finished": True})
                report(run, run.report)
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


@contextmanager
def _writing(run: Run) -> Iterator[None]:
    """Hold the run folder, and leave word there for `status` if the run fails."""
    with sole_writer(run.folder):
        run.failure.unlink(missing_ok=True)
        try:
            yield
        except Interrupted:
            raise
        except Exception as error:
            with suppress(OSError):  # the disk may be full
                write_text(run.failure, f"{error}\n")
            raise


def _prepare_folder(
    run: Run, settings: TrainConfig, data: RunData, module: Method, device: torch.device
) -> None:
    about = data.about(settings)
    run.rewind(module.step)
    if run.config.exists() and not run.facts.exists():  # the user's own, so keep it
        write_text(run.config.with_suffix(".original.yaml"), read_text(run.config))
    with atomic_write(run.trained_on) as file:
        np.save(file, np.asarray(module.encoder.trained_on))
    if job := os.environ.get("SLURM_JOB_ID"):
        write_text(run.job_id, job)
    facts = {
        "finished": False,
        "samples": data.pairs.samples,
        "recordings": data.pairs.shards.summary["recordings"],
        "query_dimensions": module.query_dimensions,
        "steps_per_epoch": data.pairs.steps_per_epoch,
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU",
        "precision": "bf16" if uses_bf16(module.encoder.precision, device) else "fp32",
        "versions": {"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
    }
    write_json(run.facts, {"format_version": RUN_VERSION, **about, **facts})
    write_text(run.config, yaml.safe_dump(about["config"], sort_keys=False, allow_unicode=True))
