"""`load`: whatever a command takes as MODEL → an encoder."""

import os
from pathlib import Path
from typing import Any, TypeAlias

import torch

from batfm.config.class_paths import is_class_path
from batfm.config.sections import validate
from batfm.errors import BatfmError
from batfm.models.encoder import Encoder, ModelConfig, Origin
from batfm.models.exported import HUB, SUMMARY_NAME, download, read_export
from batfm.models.hardware import pick_device, resolved_precision
from batfm.runs.checkpoint import is_as_trained, read_checkpoint
from batfm.runs.folder import Run, checkpoint_id
from batfm.spectrogram.grid import AnyGrid, parse_grid
from batfm.storage.atomic import PathLike

Model: TypeAlias = Encoder | PathLike
TRUST_VARIABLE = "BATFM_TRUST"


def load(model: Model, *, accelerator: str = "auto", precision: str = "auto") -> Encoder:
    """Open a model as an encoder. One that is an `Encoder` already is returned as it is.

    Args:
        model: An `Encoder`, a run folder, a checkpoint, an exported folder, `hf:OWNER/NAME`,
            `random:BACKBONE` or `imagenet:BACKBONE`.
        accelerator: `auto`, `cpu` or `cuda`.
        precision: `auto`, `bf16` or `fp32`. `auto` is bf16 where the hardware has it.
    """
    if isinstance(model, Encoder):
        return model
    device = pick_device(accelerator)
    resolved_precision(precision, device)
    init, colon, backbone = str(model).partition(":")
    if colon and init in ("random", "imagenet"):
        encoder = baseline(as_published(backbone, init))
    elif str(model).startswith(HUB):
        encoder = _exported(download(str(model)))
    elif Path(model, SUMMARY_NAME).is_file():
        encoder = _exported(Path(model))
    else:
        encoder = _trained(Path(model))
    encoder.precision = precision
    return encoder.to(device).eval()


def as_published(backbone: str, init: str) -> ModelConfig:
    """The network as its authors made it, on whole patches."""
    return ModelConfig(
        backbone=backbone, init=init, zero_residuals=True, front_end="plain", pooling="time"
    )


def baseline(config: ModelConfig, grid: AnyGrid | None = None) -> Encoder:
    """The same weights every time, and no change to the caller's random state."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return Encoder(config, grid)


def empty_encoder(config: ModelConfig, grid: AnyGrid | None) -> Encoder:
    """From stored settings, for stored weights. Nothing is downloaded, and no strange code runs."""
    trusted = os.environ.get(TRUST_VARIABLE, "").replace(",", " ").split()
    if is_class_path(config.backbone) and config.backbone not in trusted:
        raise BatfmError(
            f"this model's backbone is the class {config.backbone}, and importing it runs code. "
            f"If you trust it, set {TRUST_VARIABLE}={config.backbone}"
        )
    return baseline(config.model_copy(update={"init": "random"}), grid)


def _exported(folder: Path) -> Encoder:
    summary, weights = read_export(folder)
    encoder = _from_stored_settings(summary["model"], summary["grid"])
    try:
        encoder.backbone.load_state_dict(weights)
    except RuntimeError:
        raise BatfmError(f"{folder}: its weights do not fit {encoder.config.backbone}") from None
    return encoder


def _trained(path: Path) -> Encoder:
    file = Run(path).checkpoint if path.is_dir() else path
    if not file.is_file():
        raise BatfmError(
            f"{path}: no checkpoint here. A model is a run folder, a checkpoint, an exported "
            "folder, hf:OWNER/NAME, random:BACKBONE or imagenet:BACKBONE"
        )
    file_id, stored = checkpoint_id(file), read_checkpoint(file)
    encoder = _from_stored_settings(stored["config"]["model"], stored["grid"])
    weights = stored["state_dict"].items()
    encoder.load_state_dict(
        {key.removeprefix("encoder."): w for key, w in weights if key.startswith("encoder.")}
    )
    if is_as_trained(stored):
        step, settings, shards = stored["global_step"], stored["config"], stored.get("shards")
        encoder.loaded_from = Origin(
            file.absolute(), step, file_id, encoder.model_id(), settings, shards
        )
    encoder.trained_on = Run(file.absolute().parent.parent).read_trained_on()
    return encoder


def _from_stored_settings(model: dict[str, Any], grid: dict[str, Any] | None) -> Encoder:
    return empty_encoder(validate(ModelConfig, model), parse_grid(grid) if grid else None)
