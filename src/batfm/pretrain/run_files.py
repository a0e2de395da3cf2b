"""What `train` writes in the run folder, besides checkpoints and logs."""

import io
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
import yaml

from batfm.errors import BatfmError
from batfm.models.hardware import resolved_precision
from batfm.pretrain.config import TrainConfig
from batfm.pretrain.engine.interruption import Interrupted
from batfm.pretrain.methods.method import Method
from batfm.pretrain.preflight import RunData
from batfm.reports.report import report_page
from batfm.runs.folder import Run
from batfm.runs.migrations import RUN_VERSION
from batfm.storage.atomic import atomic_write, write_text
from batfm.storage.checksums import facts_of
from batfm.storage.lock import sole_writer
from batfm.storage.outputs import Outputs, move_aside
from batfm.storage.versioned import write_versioned

_LIBRARIES = ("batfm", "torch", "torchvision", "lightning", "lightly", "timm", "numpy")


@contextmanager
def holding(run: Run) -> Iterator[None]:
    """Keep other jobs out of the run folder, and leave word there for `status` if the run fails."""
    _check_no_strays(run)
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


def write_start(
    run: Run, settings: TrainConfig, data: RunData, module: Method, step: int, device: torch.device
) -> None:
    """`run.json` comes first, since it marks the other files as the run's."""
    about, mixture, identities = data.about(settings), data.module.pairs.mixture, io.BytesIO()
    np.save(identities, np.asarray(module.encoder.trained_on))
    facts = {
        "finished": False,
        "samples": mixture.samples,
        "recordings": mixture.recordings,
        "query_dimensions": run.read_facts()["query_dimensions"] if run.facts.exists() else None,
        "steps_per_epoch": data.steps_per_epoch,
        "trained_on": facts_of(identities.getvalue()),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU",
        "precision": resolved_precision(settings.trainer.precision, device),
        "versions": {"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
    }
    write_versioned(run.facts, {"format_version": RUN_VERSION, **about, **facts})
    run.rewind(step)
    with atomic_write(run.trained_on) as file:
        file.write(identities.getbuffer())
    if job := os.environ.get("SLURM_JOB_ID"):
        write_text(run.job_id, job)
    config = yaml.safe_dump(about["config"], sort_keys=False, allow_unicode=True)
    _write_for_user("train", run.config, config)


def record_query_dimensions(run: Run, dimensions: int) -> None:
    """The diagnosis needs them, and only a method's first step shows them."""
    write_versioned(run.facts, run.read_facts() | {"query_dimensions": dimensions})


def write_finish(run: Run) -> None:
    write_versioned(run.facts, run.read_facts() | {"finished": True})
    _write_for_user("report", run.report, report_page([run]))


def _write_for_user(command: str, path: Path, text: str) -> None:
    """A file that people may edit. No such file stops a run, and none is lost."""
    with Outputs.of_file(command, path).writing() as outputs:
        if path.exists() and not outputs.has_written(path):
            move_aside(path)
        write_text(outputs.stage(path), text)


def _check_no_strays(run: Run) -> None:
    """A new run must not take over files that only have the names of a run's."""
    if run.facts.exists():
        run.read_facts()
    elif not run.checkpoint.exists():
        for path in (run.metrics, run.trained_on, run.best_checkpoint, *run.probes.glob("step-*")):
            if path.exists() and path.stat().st_size:
                raise BatfmError(f"{path} is in the way; move it, or set out= to a new folder")
