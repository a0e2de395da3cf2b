"""Any timm, torchvision or user's network, with no classifier and, for batfm, one channel."""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision
from huggingface_hub import constants as hub
from huggingface_hub import get_session
from safetensors.torch import load_file
from torch import Tensor, nn

from batfm.config.class_paths import instantiate, is_class_path
from batfm.errors import BatfmError, did_you_mean

TORCHVISION = "torchvision/"
_HEAD_PARTS = {"avgpool", "flatten", "dropout", "fc", "classifier", "head", "heads"}
_HEAD_PARTS |= {"aux1", "aux2", "AuxLogits"}


def build_backbone(
    name: str,
    init: str = "random",
    zero_residuals: bool = True,
    channels: int = 1,
    /,
    **arguments: Any,
) -> nn.Module:
    """`init` is `random`, `imagenet`, or a weights file for the same network."""
    build = _own if is_class_path(name) else _torchvision if _is_torchvision(name) else _timm
    try:
        with _cache_alone_if_offline() if init == "imagenet" else nullcontext():
            backbone = build(
                name.removeprefix(TORCHVISION), init == "imagenet", channels, **arguments
            )
    except BatfmError:
        raise
    except Exception as error:  # each downloader has its own errors
        if init != "imagenet":
            raise BatfmError(f"cannot build {name}: {_first_line(error)}") from None
        raise BatfmError(
            f"cannot get ImageNet weights for {name} ({_first_line(error)}); "
            "on an offline machine, set model.init to a weights file"
        ) from None
    if init not in ("random", "imagenet"):
        _load_file(backbone, name, Path(init))
    if init == "random" and not zero_residuals:
        for layer in backbone.modules():
            if isinstance(layer, nn.BatchNorm2d) and layer.affine and not layer.weight.any():
                nn.init.ones_(layer.weight)
    return backbone


def features(backbone: nn.Module, images: Tensor) -> Tensor:
    """(B, channels, rows, columns) from a convolutional network, else (B, channels)."""
    if not hasattr(backbone, "forward_features"):
        return backbone(images)
    found = backbone.forward_features(images)  # type: ignore[operator]
    if isinstance(found, Tensor) and found.ndim == 4:
        is_channels_last = getattr(backbone, "output_fmt", "NCHW") == "NHWC"
        return found.permute(0, 3, 1, 2) if is_channels_last else found
    return backbone.forward_head(found, pre_logits=True)  # type: ignore[operator]


@contextmanager
def _cache_alone_if_offline() -> Iterator[None]:
    """On a compute node with no network, the hub's client would retry for most of a minute."""
    was_offline = hub.HF_HUB_OFFLINE
    try:
        if not was_offline:
            get_session().head(hub.ENDPOINT, timeout=10)
    except Exception:  # of whichever HTTP library the client uses
        hub.HF_HUB_OFFLINE = True
    try:
        yield
    finally:
        hub.HF_HUB_OFFLINE = was_offline


def _is_torchvision(name: str) -> bool:
    """A name that both libraries have means timm's, unless it has the prefix."""
    torchvision_names = torchvision.models.list_models(torchvision.models)
    if ":" not in name and timm.is_model(name):
        return False
    if name.removeprefix(TORCHVISION) in torchvision_names:
        return True
    hint = did_you_mean(name, [*timm.list_models(), *torchvision_names])
    raise BatfmError(f"{name!r} is not a timm or torchvision backbone.{hint}")


def _own(name: str, pretrained: bool, channels: int, /, **arguments: Any) -> nn.Module:
    if pretrained:
        raise BatfmError(f"{name} is a class path, so it has no ImageNet weights")
    return instantiate(name, nn.Module, **arguments)


def _timm(name: str, pretrained: bool, channels: int, /, **arguments: Any) -> nn.Module:
    return timm.create_model(
        name, pretrained=pretrained, in_chans=channels, num_classes=0, **arguments
    )


def _torchvision(name: str, pretrained: bool, channels: int, /, **arguments: Any) -> nn.Module:
    if arguments:
        raise ValueError("model.vit_patch is for timm's ViTs")
    model = torchvision.models.get_model(name, weights="DEFAULT" if pretrained else None)
    if channels == 1:
        stem = next(module for module in model.modules() if isinstance(module, nn.Conv2d))
        stem.weight, stem.in_channels = nn.Parameter(stem.weight.detach().sum(1, keepdim=True)), 1
    if name.startswith(("vit_", "maxvit_")):  # these do more than call their parts in turn
        setattr(model, "heads" if name.startswith("vit_") else "classifier", nn.Identity())
        return model
    return nn.Sequential(OrderedDict(p for p in model.named_children() if p[0] not in _HEAD_PARTS))


def _load_file(backbone: nn.Module, name: str, path: Path) -> None:
    if not path.is_file():
        raise BatfmError(f"model.init must be random, imagenet or a file, and {path} is none")
    stored: Any
    try:
        if path.suffix == ".safetensors":
            stored = {"state_dict": load_file(path)}
        else:
            stored = torch.load(path, map_location="cpu", weights_only=True)
        stored = {
            key.removeprefix("module.").removeprefix("encoder.backbone."): value
            for key, value in stored.get("state_dict", stored).items()
        }
    except Exception:  # loaders raise many types on foreign files
        raise BatfmError(f"{path}: not a safetensors file or a plain state dict") from None
    weights = backbone.state_dict()
    for key, ours in weights.items():
        theirs = stored.get(key, ours if key.endswith("num_batches_tracked") else None)
        if isinstance(theirs, Tensor) and theirs.ndim == ours.ndim == 4 and ours.shape[1] == 1:
            theirs = theirs.sum(1, keepdim=True)  # an RGB stem sees grey as the sum of its three
        if not isinstance(theirs, Tensor) or theirs.shape != ours.shape:
            raise BatfmError(f"{path} does not hold {name} weights: {key} is missing or misshapen")
        weights[key] = theirs
    backbone.load_state_dict(weights)


def _first_line(error: Exception) -> str:
    return str(error).strip().split("\n")[0][:200] or type(error).__name__
