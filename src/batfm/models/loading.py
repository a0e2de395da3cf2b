"""`load`: whatever a command takes as MODEL → an encoder."""

from pathlib import Path
from typing import TypeAlias

import numpy as np
import torch

from batfm.errors import BatfmError
from batfm.formats.config import validate
from batfm.formats.run import Run
from batfm.models.checkpoint import read_checkpoint
from batfm.models.encoder import Encoder, ModelConfig
from batfm.models.hardware import pick_device, uses_bf16
from batfm.spectrogram.grid import parse_grid
from batfm.storage.atomic import PathLike

Model: TypeAlias = Encoder | PathLike


def load(model: Model, *, accelerator: str = "auto", precision: str = "auto") -> Encoder:
    """Take a run folder, a checkpoint, `random:BACKBONE` or `imagenet:BACKBONE`."""
    if isinstance(model, Encoder):
        return model
    device = pick_device(accelerator)
    uses_bf16(precision, device)
    init, colon, backbone = str(model).partition(":")
    if colon and init in ("random", "imagenet"):
        encoder = baseline(ModelConfig(backbone=backbone, init=init))
    else:
        encoder = _trained(Path(model))
    encoder.precision = precision
    return encoder.to(device).eval()


def baseline(config: ModelConfig) -> Encoder:
    """The same weights every time, and no change to the caller's random state."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return Encoder(config, None)


def _trained(path: Path) -> Encoder:
    file = Run(path).checkpoint if path.is_dir() else path
    if not file.is_file():
        raise BatfmError(
            f"{path}: no checkpoint here. A model is a run folder, a checkpoint, "
            "random:BACKBONE or imagenet:BACKBONE"
        )
    stored = read_checkpoint(file)
    encoder = baseline(validate(ModelConfig, stored["config"]["model"] | {"init": "random"}))
    encoder.grid = parse_grid(stored["grid"])
    weights = stored["state_dict"].items()
    encoder.load_state_dict(
        {key.removeprefix("encoder."): w for key, w in weights if key.startswith("encoder.")}
    )
    identities = Run(file.absolute().parents[1]).trained_on
    if identities.is_file():
        encoder.trained_on = np.load(identities, mmap_mode="r")
    return encoder
