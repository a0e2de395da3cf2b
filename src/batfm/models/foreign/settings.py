"""What a user can state of another tool's network, since its weights do not tell."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt

from batfm.config.sections import Section, build
from batfm.errors import BatfmError

Stated: TypeAlias = str | Mapping[str, Any]


def _as_list(value: Any) -> Any:
    """`0.5`, `0.4,0.5,0.6`, `(0.4, 0.5, 0.6)` or `128x256`."""
    if isinstance(value, str):
        return re.split(r"[,x×/\s]+", value.strip("[]() "))
    return value if isinstance(value, list | tuple) else [value]


_Side = Annotated[int, Field(ge=8, le=4096)]
_Listed = BeforeValidator(_as_list)


class NetworkSettings(Section):
    backbone: str | None = None
    """A timm or torchvision name, or a class path. By default, the usual one that fits."""
    prefix: str | None = None
    """What the backbone's keys start with. By default the student's, not a momentum copy's."""
    heads: PositiveInt | None = None
    """Attention heads of a ViT. By default one for each 64 of its width."""
    channels: Annotated[int, Field(ge=1, le=3)] | None = None
    """By default, those of its first convolution."""
    size: Annotated[tuple[_Side, ...], _Listed, Field(min_length=1, max_length=2)] | None = None
    """The side of its input, or HEIGHTxWIDTH."""
    resize: _Side | None = None
    """Scale an image's shorter side to this and take the centre. By default it is stretched."""
    mean: Annotated[tuple[float, ...], _Listed, Field(min_length=1)] | None = None
    std: Annotated[tuple[PositiveFloat, ...], _Listed, Field(min_length=1)] | None = None
    """Of pixels from 0 to 1: one value, or one a channel. By default ImageNet's."""
    transform: Callable[..., Any] | None = None
    """From a PIL image to a tensor, in place of `size`, `resize`, `mean` and `std`."""
    images: Path | None = None
    """A folder or manifest of its own images of the recordings, which it then gets instead."""


def network_settings(stated: Stated) -> NetworkSettings:
    """From a mapping, or text such as `size=128,mean=0.4,0.5,0.6,std=0.25`."""
    if isinstance(stated, str):
        pairs = [part.partition("=") for part in re.split(r",(?=\s*[\w-]+\s*=)", stated) if part]
        if not all(equals for _, equals, _ in pairs):
            raise BatfmError(f"--network {stated}: write it as size=128,mean=0.5,std=0.25")
        stated = {key.strip(): value.strip() for key, _, value in pairs}
    if unknown := sorted(stated.keys() - NetworkSettings.model_fields.keys()):
        known = ", ".join(NetworkSettings.model_fields)
        raise BatfmError(f"--network has no setting {unknown[0]!r}; it has {known}")
    settings = build(NetworkSettings, stated)
    if settings.transform and (both := {"size", "resize", "mean", "std"} & stated.keys()):
        raise BatfmError(f"a network's transform does all the preparing, so leave out {min(both)}")
    return settings
