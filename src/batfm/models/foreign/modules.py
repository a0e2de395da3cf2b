"""What a module takes and gives, and how to make one run faster."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from batfm.errors import BatfmError
from batfm.models.foreign.settings import NetworkSettings


def pooled(found: Any, count: int) -> Tensor:
    """A vector an image, from vectors, maps or tokens, alone or first among several outputs."""
    if isinstance(found, Mapping):
        found = [found.get("pooler_output"), *found.values()]
    if isinstance(found, list | tuple):
        found = next((item for item in found if isinstance(item, Tensor)), None)
    if not isinstance(found, Tensor) or found.shape[:1] != (count,) or not 2 <= found.ndim <= 4:
        raise BatfmError("it must give a vector, tokens or a feature map for each image")
    found = found.float()
    if found.ndim == 3:  # (B, tokens, width), or (B, channels, 1) from one-dimensional pooling
        return found.mean(1 if found.shape[2] > 1 else 2)
    return found.mean((2, 3)) if found.ndim == 4 else found


def input_channels(module: nn.Module, stated: NetworkSettings) -> int:
    first = next((x.weight.shape[1] for x in module.modules() if isinstance(x, nn.Conv2d)), 3)
    if (channels := stated.channels or first) not in (1, 3):
        raise BatfmError(f"it takes {channels} channels, and a probe gives 1 or 3")
    return channels


def input_size(module: nn.Module) -> tuple[int, ...] | None:
    """Of a timm or torchvision ViT inside it."""
    for part in module.modules():
        size = getattr(part, "img_size", None) or getattr(part, "image_size", None)
        if isinstance(size, int | tuple):
            return size if isinstance(size, tuple) else (size,)
    return None


def fold_batch_norms(network: nn.Module) -> None:
    """Only for the usual networks, in which a BatchNorm takes the convolution listed before it."""
    for parent in list(network.modules()):
        for (first, conv), (second, norm) in pairwise(list(parent.named_children())):
            if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                setattr(parent, first, fuse_conv_bn_eval(conv, norm))
                setattr(parent, second, nn.Identity())


def store_as_computed(network: nn.Module, dtype: torch.dtype) -> None:
    """Autocast would otherwise convert each convolution's weights for every batch."""
    for layer in network.modules():
        if type(layer) is nn.Conv2d:
            layer.to(dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
