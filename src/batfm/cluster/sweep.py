"""`sweep`: a run for each point of a grid, and each named variant."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import blake2b
from itertools import product
from pathlib import Path
from typing import Any

from batfm.cluster.slurm import has_slurm
from batfm.cluster.status import run_status
from batfm.cluster.submit import submit_from
from batfm.config.files import merge_overrides, read_settings
from batfm.errors import BatfmError
from batfm.pretrain.config import TrainConfig, check_same_run, load_config
from batfm.pretrain.engine.interruption import Interrupted
from batfm.pretrain.preflight import open_data
from batfm.pretrain.train import train_from
from batfm.progress import say
from batfm.runs.folder import Run
from batfm.storage.atomic import PathLike, local
from batfm.storage.parts import parse_task

MAX_RUNS = 1000
BASE = "base"
_GRID, _VARIANTS = "grid.", "variants."


@dataclass(frozen=True)
class Swept:
    folder: Path
    outcome: str

    def __fspath__(self) -> str:
        return str(self.folder)


def sweep(
    file: PathLike,
    *overrides: str | Mapping[str, Any],
    on_slurm: bool | None = None,
    dry_run: bool = False,
    task: str | None = None,
) -> list[Swept]:
    """Train a run for each point of a grid, and each named variant.

    Finished, queued and running runs are skipped. A run that fails does not stop the others.

    Args:
        file: A config with a `grid` section, a `variants` section or both.
        overrides: Each `"key=value"`, or a mapping of such keys to values.
        on_slurm: Submit a job a run, or else train them here in turn. By default, Slurm if there is
            one.
        dry_run: Say what would be done, and do nothing.
        task: `"I/N"` takes every Nth run, from the Ith.
    """
    on_slurm = has_slurm() if on_slurm is None else on_slurm
    runs, failures = [], []
    first, tasks = parse_task(task)
    for settings in expand(local(file), *overrides)[first::tasks]:
        try:
            outcome = _advance(settings, on_slurm, dry_run)
        except Interrupted:
            raise
        except BatfmError as error:
            outcome = f"failed: {error}"
            failures.append(f"{settings.out}: {error}")
        say(f"{settings.out}: {outcome}")
        runs.append(Swept(settings.out, outcome))
    if failures:
        raise BatfmError(f"{len(failures)} of {len(runs)} runs failed; the first, {failures[0]}")
    return runs


def expand(file: Path, *overrides: str | Mapping[str, Any]) -> list[TrainConfig]:
    """Every run's settings, all checked before the first starts."""
    own = {k: v for k, v in read_settings(file).items() if k.startswith((_GRID, _VARIANTS))}
    grid = {
        key.removeprefix(_GRID): values if isinstance(values, list) else [values]
        for key, values in own.items()
        if key.startswith(_GRID)
    }
    variants = _variants(file, own)
    if not own or not 0 < len(variants) * math.prod(map(len, grid.values())) <= MAX_RUNS:
        raise BatfmError(
            f"{file}: a sweep needs a `grid:` section of lists or a `variants:` section, for 1 to "
            f"{MAX_RUNS} runs, such as `model.backbone: [resnet18, mobilenetv2_100]`"
        )
    if both := sorted(grid.keys() & {"out", *merge_overrides(overrides)}):
        raise BatfmError(f"{file}: {both[0]} cannot be on the grid, since it is also set for all")
    runs = {}
    for values, (name, changes) in product(product(*grid.values()), variants.items()):
        if both := sorted(changes.keys() & {"out", *grid}):
            raise BatfmError(f"{file}: variant {name} cannot set {both[0]}, which the sweep sets")
        point = dict(zip(grid, values, strict=True))
        layers = (*overrides, changes, point)
        out = load_config(file, *layers, without=own).out / name / _folder_name(point)
        runs[out] = load_config(file, *layers, {"out": out}, without=own)
    return list(runs.values())


def _variants(file: Path, own: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The changes of each by name, after the unchanged one. Without any, one with no name."""
    variants: dict[str, dict[str, Any]] = {}
    for key, value in own.items():
        if key.startswith(_VARIANTS):
            name, _, setting = key.removeprefix(_VARIANTS).partition(".")
            if not setting or not re.fullmatch(r"[\w+-]{1,100}", name) or name == BASE:
                raise BatfmError(
                    f"{file}: write a variant as `no-eq: {{augment.eq: 0}}`, not as {key}. Its "
                    f"name takes letters, digits and dashes, and `{BASE}` is the unchanged run"
                )
            variants.setdefault(name, {})[setting] = value
    return {BASE if variants else "": {}} | variants


def _folder_name(point: dict[str, Any]) -> str:
    """Adding a value to a list leaves the names of the other runs as they were."""
    name = ",".join(f"{key}={value}" for key, value in sorted(point.items()))
    safe = re.sub(r"[^\w.=,+-]", "_", name)[:150]
    return name if safe == name else f"{safe}-{blake2b(name.encode(), digest_size=4).hexdigest()}"


def _advance(settings: TrainConfig, on_slurm: bool, dry_run: bool) -> str:
    run = Run(settings.out)
    state = run_status(run).state
    if state == "finished":
        stored, about = run.read_facts(), open_data(settings, 1, on_node=False).about(settings)
        check_same_run(settings, stored, about)
        state = state if stored["total_steps"] == about["total_steps"] else "stopped"
    if state in ("finished", "queued", "running"):
        return f"skipped, as it is {state}"
    if dry_run:
        return "would be submitted" if on_slurm else "would run here"
    if on_slurm:
        return f"submitted as job {submit_from(settings)}"
    train_from(settings)
    return "finished"
