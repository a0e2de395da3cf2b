"""Whatever `probe` takes as MODEL → extractors, each of which gives features of recordings."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from torch import nn

from batfm.errors import BatfmError
from batfm.evaluate.extractors import Extractor, OtherNetwork, OtherTable, OwnModel
from batfm.evaluate.features import BASELINES
from batfm.evaluate.tasks import ProbeSet
from batfm.models.encoder import Encoder
from batfm.models.exported import SUMMARY_NAME, WEIGHTS_NAME
from batfm.models.foreign.network import ForeignNetwork
from batfm.models.foreign.settings import Stated, network_settings
from batfm.models.foreign.weights import Weights, read_weights
from batfm.models.hardware import pick_device, resolved_precision
from batfm.progress import count_of, say
from batfm.runs.folder import Run, find_runs
from batfm.storage.atomic import PathLike
from batfm.tables.columns import TABLE_SUFFIXES

MAX_MODELS = 100
Probed: TypeAlias = nn.Module | PathLike
Models: TypeAlias = Probed | Sequence[Probed] | Mapping[str, Probed]


def open_models(
    models: Models,
    network: Stated | Sequence[Stated],
    probed: ProbeSet,
    accelerator: str,
    precision: str,
) -> dict[str, Extractor]:
    """By name, in the order given. A fault in another tool's file shows before any work is done."""
    device = pick_device(accelerator)
    resolved_precision(precision, device)
    opened = {name: _opened(model) for name, model in _named(models).items()}
    theirs = [name for name, model in opened.items() if _is_foreign(model)]
    stated = [network] if isinstance(network, str | Mapping) else list(network)
    if len(stated) not in (0, len(theirs)) and not (theirs and len(stated) == 1):
        raise BatfmError(
            f"--network is given {count_of(len(stated), 'time')}, for "
            f"{count_of(len(theirs), 'network')} of another tool; give it once, or once for each"
        )
    settings = dict(zip(theirs, (stated or [{}]) * len(theirs), strict=False))
    found: dict[str, Extractor] = {}
    for name, model in opened.items():
        if name in settings:
            with _naming(name):
                given = network_settings(settings[name])
                if isinstance(model, Weights):
                    built = ForeignNetwork.of_weights(model, given, device, precision)
                else:
                    assert isinstance(model, nn.Module)
                    built = ForeignNetwork.of_module(model, given, device, precision)
                found[name] = OtherNetwork(name, built, given.images, probed)
        elif isinstance(model, str) and model.lower().endswith(TABLE_SUFFIXES):
            found[name] = OtherTable(name, Path(model), probed)
        else:
            assert isinstance(model, str | Encoder)
            found[name] = OwnModel(name, model, accelerator, precision)
    return found


def _named(models: Models) -> dict[str, nn.Module | str]:
    pairs: list[tuple[str | None, Probed]]
    if isinstance(models, Mapping):
        pairs = [(str(name), model) for name, model in models.items()]
    elif isinstance(models, nn.Module | str | os.PathLike):
        pairs = [(None, models)]
    else:
        pairs = [(None, model) for model in models]
    named: dict[str, nn.Module | str] = {}
    for given, model in pairs:
        if not isinstance(model, nn.Module | str | os.PathLike):
            raise BatfmError(f"a model must be a path or an nn.Module, not {type(model).__name__}")
        each = [model] if isinstance(model, nn.Module) else _runs_under(os.fspath(model))
        for one in each:
            name = stem = (given if len(each) == 1 else None) or _name(one)
            while name in named or name in BASELINES:
                name = f"{stem} ({len(named) + 1})" if name == stem else f"{name}'"
            named[name] = one
    if not 1 <= len(named) <= MAX_MODELS:
        raise BatfmError(
            f"a probe takes 1 to {MAX_MODELS} models, not {len(named)}. `batfm report` ranks "
            "several probes of the same labels together"
        )
    return named


def _name(model: nn.Module | str) -> str:
    if isinstance(model, Encoder):
        return model.config.backbone
    return model if isinstance(model, str) else type(model).__name__


def _runs_under(path: str) -> list[str]:
    """A folder of runs stands for each of them that has a checkpoint."""
    is_one = Run(Path(path)).checkpoint.exists() or Path(path, SUMMARY_NAME).exists()
    with suppress(BatfmError):
        runs = [] if is_one else find_runs(path)
        if saved := [os.fspath(run) for run in runs if run.checkpoint.is_file()]:
            for run in runs:
                if not run.checkpoint.is_file():
                    say(f"{run.folder} is left out: it has no checkpoint")
            return saved
    return [path]


def _opened(model: nn.Module | str) -> nn.Module | Weights | str:
    """Another tool's checkpoint is read now. batfm's own are loaded one at a time, when due."""
    if isinstance(model, nn.Module):
        own = getattr(model, "encoder", None)  # of a batfm `Method`
        return own if isinstance(own, Encoder) else model
    path = Path(model)
    if path.name == WEIGHTS_NAME and path.with_name(SUMMARY_NAME).is_file():
        return str(path.parent)
    if ":" not in model and not path.exists():
        raise BatfmError(f"{model}: no such model, checkpoint or table")
    if not path.is_file() or path.suffix.lower() in TABLE_SUFFIXES:
        return model
    return model if (weights := read_weights(path)).is_batfms else weights


def _is_foreign(model: nn.Module | Weights | str) -> bool:
    return not isinstance(model, str | Encoder)


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except BatfmError as error:
        raise BatfmError(f"{name}: {error}") from error.__cause__
