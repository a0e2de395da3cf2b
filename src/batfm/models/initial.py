"""The encoder that a pretraining run starts from."""

from contextlib import suppress
from pathlib import Path

from batfm.errors import BatfmError
from batfm.models.encoder import Encoder, ModelConfig
from batfm.models.loading import load
from batfm.runs.checkpoint import read_checkpoint

_MAY_DIFFER = ("init", "zero_residuals", "pooling")  # no stored weight depends on them


def initial_encoder(config: ModelConfig) -> Encoder:
    """With the weights that `config.init` names. Only those of a model bring a grid with them."""
    if config.init in ("random", "imagenet") or _is_bare_weights(Path(config.init)):
        return Encoder(config, None)
    try:
        source = load(config.init, accelerator="cpu")
    except BatfmError as error:
        raise BatfmError(f"model.init: {error}") from None
    ours, theirs = config.model_dump(), source.config.model_dump()
    if keys := [key for key in ours if key not in _MAY_DIFFER and ours[key] != theirs[key]]:
        raise BatfmError(
            f"model.init={config.init} has another backbone or front end than this run. To go on "
            f"from it, set {' '.join(f'model.{key}={theirs[key]}' for key in keys)}"
        )
    encoder = Encoder(config.model_copy(update={"init": "random"}), source.grid)
    encoder.backbone.load_state_dict(source.backbone.state_dict())
    encoder.config, encoder.trained_on = config, source.trained_on
    return encoder


def _is_bare_weights(path: Path) -> bool:
    if not path.is_file():
        return False
    with suppress(BatfmError):
        return not read_checkpoint(path)
    return True
