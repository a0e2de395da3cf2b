"""What `train` writes in the run folder, besides checkpoints and logs."""

import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

import torch
import yaml

from batfm.errors import BatfmError
from batfm.models.hardware import uses_bf16
from batfm.pretrain.config import TrainConfig
from batfm.pretrain.engine.interruption import Interrupted
from batfm.pretrain.methods.method import Method
from batfm.pretrain.preflight import RunData
from batfm.reports.report import report_page
from batfm.runs.folder import Run
from batfm.runs.migrations import RUN_VERSION
from batfm.shards.index import IDENTITIES_NAME
from batfm.storage.atomic import atomic_write, write_text
from batfm.storage.checksums import file_facts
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
    run: Run, settings: TrainConfig, data: RunData, module: Method, device: torch.device
) -> None:
    """`run.json` comes first, since it marks the other files as the run's."""
    about, shards = data.about(settings), data.pairs.shards
    facts = {
        "finished": False,
        "samples": data.pairs.samples,
        "recordings": shards.summary["recordings"],
        "query_dimensions": module.query_dimensions,
        "steps_per_epoch": data.pairs.steps_per_epoch,
        "trained_on": shards.files[IDENTITIES_NAME],
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU",
        "precision": "bf16" if uses_bf16(module.encoder.precision, device) else "fp32",
        "versions": {"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
    }
    write_versioned(run.facts, {"format_version": RUN_VERSION, **about, **facts})
    run.rewind(module.step)
    with atomic_write(run.trained_on) as file:
        file_facts(shards.folder / IDENTITIES_NAME, copy_to=file)
    if job := os.environ.get("SLURM_JOB_ID"):
        write_text(run.job_id, job)
    config = yaml.safe_dump(about["config"], sort_keys=False, allow_unicode=True)
    _write_for_user("train", run.config, config)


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
