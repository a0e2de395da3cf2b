"""The networks that a checkpoint may hold, in the ways that labs wrap them."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from timm.models import VisionTransformer
from torch import Tensor, nn
from torchvision.models import VisionTransformer as TorchvisionTransformer

from batfm.errors import BatfmError
from batfm.models.backbones import TORCHVISION, build_backbone
from batfm.models.foreign.settings import NetworkSettings

# timm's plain ResNets have torchvision's keys, and compute the same.
_RESNETS = (
    *("resnet18", "resnet50", "resnet34", "resnet101", "resnet152"),
    *("resnext50_32x4d", "resnext101_32x8d", "wide_resnet50_2", "wide_resnet101_2"),
)
_MOBILE = ("mobilenet_v2", "mobilenet_v3_large", "mobilenet_v3_small", "efficientnet_b0")
_TIMM = ("mobilenetv2_100", "mobilenetv3_large_100", "mobilenetv3_small_100", "efficientnet_b0")
_TIMM_RESNETS = ("resnet18d", "resnet34d", "resnet50d", "resnet26", "resnet26d", "resnet10t")
# A key that each family has, which saves building the others: its names
_FAMILIES = {
    r"\.0\.downsample\.0\.weight": [*(TORCHVISION + name for name in _RESNETS)],
    r"\.0\.downsample\.2\.weight": _TIMM_RESNETS,
    r"\.(conv|block)\.0\.0\.weight": [TORCHVISION + name for name in _MOBILE],
    r"\.conv_dw\.weight": _TIMM,
}
_HEAD_WIDTH, _WIDEST_WITH_16_HEADS = 64, 1408


class Architecture(NamedTuple):
    name: str
    build: Callable[[int], nn.Module]  # for so many input channels, with no classifier
    size: tuple[int, ...] | None = None  # of its input, where the weights fix it


def architectures(tensors: Mapping[str, Tensor], stated: NetworkSettings) -> Iterator[Architecture]:
    """Those worth trying on these weights, the most usual first."""
    if stated.backbone:
        is_vit = stated.size and re.match(r"vit_\w+_patch|deit", stated.backbone)
        arguments = {"img_size": _pair(stated.size)} if stated.size and is_vit else {}
        yield from _wrappings(stated.backbone, **arguments)
        return
    keys = "\n".join(tensors)
    for pattern, names in _FAMILIES.items():
        if re.search(pattern, keys):
            for name in names:
                yield from _wrappings(name)
    if split_norm := re.search(r"^(.*\.0\.shortcut\.1\.)weight$", keys, re.M):
        splits = len(tensors[f"{split_norm[1]}running_mean"]) // len(tensors[split_norm[0]])
        for depth in (18, 50, 34, 9, 101, 152):
            yield Architecture(f"Lightly's resnet-{depth}", partial(_lightlys, depth, splits))
    for stem, describe in (("patch_embed.proj", _timm_vit), ("conv_proj", _torchvision_vit)):
        for prefix in re.findall(rf"^(.*){stem}\.weight$", keys, re.M):
            own = {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
            try:
                yield describe(own, stated)
            except (KeyError, IndexError, ValueError):  # another kind of network with such a stem
                continue


def _wrappings(name: str, **arguments: object) -> Iterator[Architecture]:
    """As it is; as `nn.Sequential(*children)`, which numbers the keys; and its `features` alone."""

    def whole(channels: int) -> nn.Module:
        return build_backbone(name, "random", True, channels, **arguments)

    def features_alone(channels: int) -> nn.Module:
        return getattr(network := whole(channels), "features", network)

    title = name.removeprefix(TORCHVISION)
    yield Architecture(title, whole)
    yield Architecture(title, lambda channels: nn.Sequential(*whole(channels).children()))
    if "res" not in name:
        yield Architecture(title, features_alone)


def _lightlys(depth: int, splits: int, channels: int) -> nn.Module:
    """As Lightly's tutorials wrap `ResNetGenerator`."""
    from lightly.models import ResNetGenerator

    network = ResNetGenerator(f"resnet-{depth}", num_splits=splits if splits > 1 else 0)
    network.conv1 = nn.Conv2d(channels, network.base, 3, padding=1, bias=False)
    return nn.Sequential(*list(network.children())[:-1])


def _timm_vit(own: dict[str, Tensor], stated: NetworkSettings) -> Architecture:
    width, _, patch, _ = own["patch_embed.proj.weight"].shape
    depth, heads = _depth(own, r"blocks\.(\d+)\."), _heads(width, stated)
    has_class, registers = (
        "cls_token" in own,
        own["reg_token"].shape[1] if "reg_token" in own else 0,
    )
    positions, extra = own["pos_embed"].shape[1], has_class + registers
    size, has_extra = _vit_size(positions, extra, patch, stated)
    pool = "token" if has_class and "fc_norm.weight" not in own else "avg"

    def build(channels: int) -> nn.Module:
        return VisionTransformer(
            *(_pair(size), patch, channels),
            num_classes=0,
            global_pool=pool,  # type: ignore[arg-type]
            embed_dim=width,
            depth=depth,
            num_heads=heads,
            mlp_ratio=(len(own["blocks.0.mlp.fc1.weight"]) + 0.5) / width,
            qkv_bias="blocks.0.attn.qkv.bias" in own,
            init_values=1.0 if "blocks.0.ls1.gamma" in own else None,
            class_token=has_class,
            reg_tokens=registers,
            no_embed_class=not has_extra,
            pre_norm="norm_pre.weight" in own,
            fc_norm="fc_norm.weight" in own,
            dynamic_img_size=bool(stated.size),
        )

    return Architecture(_vit_name("timm", patch, width, depth, heads, stated), build, size)


def _torchvision_vit(own: dict[str, Tensor], stated: NetworkSettings) -> Architecture:
    width, _, patch, _ = own["conv_proj.weight"].shape
    depth, heads = _depth(own, r"encoder\.layers\.encoder_layer_(\d+)\."), _heads(width, stated)
    size, _ = _vit_size(own["encoder.pos_embedding"].shape[1], 1, patch, stated)
    hidden = len(own["encoder.layers.encoder_layer_0.mlp.0.weight"])

    def build(channels: int) -> nn.Module:
        network = TorchvisionTransformer(size[0], patch, depth, heads, width, hidden)
        network.conv_proj, network.heads = nn.Conv2d(channels, width, patch, patch), nn.Identity()
        return network

    return Architecture(_vit_name("torchvision", patch, width, depth, heads, stated), build, size)


def _vit_size(
    positions: int, extra: int, patch: int, stated: NetworkSettings
) -> tuple[tuple[int, ...], bool]:
    """The input that its position embedding is for, and whether the `extra` tokens are in that."""
    sizes = [_pair(stated.size)] if stated.size else []
    sizes += [(patch * math.isqrt(positions - n),) * 2 for n in (extra, 0)]
    for height, width in sizes:
        if (rest := positions - (height // patch) * (width // patch)) in (extra, 0):
            return (height, width), rest == extra
    raise BatfmError("its ViT was not trained on squares; state --network size=HEIGHTxWIDTH")


def _heads(width: int, stated: NetworkSettings) -> int:
    usual = 16 if 1024 <= width <= _WIDEST_WITH_16_HEADS else width / _HEAD_WIDTH
    if (heads := stated.heads or usual) % 1 or width % heads:
        raise BatfmError(f"its ViT is {width} wide; state its attention heads as --network heads=N")
    return int(heads)


def _depth(own: dict[str, Tensor], block: str) -> int:
    return len({match[1] for key in own if (match := re.match(block, key))})


def _vit_name(
    library: str, patch: int, width: int, depth: int, heads: int, stated: NetworkSettings
) -> str:
    source = "stated" if stated.heads else "assumed"
    return f"{library} ViT/{patch} of width {width}, depth {depth} and {heads} heads ({source})"


def _pair(size: tuple[int, ...]) -> tuple[int, int]:
    return size[0], size[-1]
