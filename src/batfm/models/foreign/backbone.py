"""Find the backbone among a checkpoint's weights, and load all of it."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from batfm.errors import BatfmError
from batfm.models.foreign.architectures import Architecture, architectures
from batfm.models.foreign.settings import NetworkSettings

_COPY = re.compile(r"momentum|teacher|target|(?<![a-z])(ema|key|k|m)(?![a-z])", re.I)
# What may lie beside a backbone's own layers without being part of its features
_HEAD = re.compile(
    r"(fc|linear|classifier|heads?|(?!conv_|norm_)\w*_head\w*|proj(ect\w*)?|pred(ict\w*)?|"
    r"prototypes|decoder\w*|criterion|loss\w*|queue\w*|memory_bank|mask_token)(\.|$)"
)
_UNUSED_IN_EVALUATION = "num_batches_tracked"


class Backbone(NamedTuple):
    network: nn.Module
    architecture: Architecture
    prefix: str
    unused: dict[str, int]  # the checkpoint's other tensors, counted by the part that they are in


def find_backbone(tensors: Mapping[str, Tensor], stated: NetworkSettings) -> Backbone:
    """Every tensor of the network must be there, and every tensor of the backbone be used."""
    wanted = stated.prefix and stated.prefix.removesuffix(".") + "."
    within = {key: tensor for key, tensor in tensors.items() if key.startswith(wanted or "")}
    if not within:
        raise BatfmError(f"no key starts with {wanted!r}; it has {_listed(_parts(tensors, ''))}")
    misfits: list[tuple[int, str]] = []
    for architecture in architectures(within, stated):
        with torch.device("meta"):
            shapes = {k: v.shape for k, v in architecture.build(3).state_dict().items()}
        shapes = {k: shape for k, shape in shapes.items() if not k.endswith(_UNUSED_IN_EVALUATION)}
        stem = next((key for key, shape in shapes.items() if len(shape) == 4), None)
        if not (first := stem or next(iter(shapes), None)):
            continue
        fitting = []
        for prefix in _preferred(_prefixes(within, first), wanted):
            if faults := _faults(within, prefix, shapes, stem):
                cause = f"the nearest is {architecture.name} under {prefix!r}, but {faults[0]}"
                misfits.append((len(faults), cause))
            else:
                fitting.append(prefix)
        if fitting:
            return _loaded(tensors, architecture, _only(fitting), stem)
    cause = min(misfits)[1] if misfits else f"it has {_listed(_parts(within, ''))}"
    raise BatfmError(
        f"found no whole backbone in it: {cause}. Name the network with --network backbone=NAME, "
        "or build it yourself and pass the nn.Module to batfm.probe"
    )


def _prefixes(tensors: Mapping[str, Tensor], first: str) -> list[str]:
    return [key.removesuffix(first) for key in tensors if f".{key}".endswith(f".{first}")]


def _faults(
    tensors: Mapping[str, Tensor], prefix: str, shapes: dict[str, torch.Size], stem: str | None
) -> list[str]:
    faults = []
    for key, shape in shapes.items():
        if (found := tensors.get(prefix + key)) is None:
            faults.append(f"{prefix}{key} is missing")
            continue
        if key == stem and found.ndim == 4:  # of any number of channels
            shape = torch.Size([shape[0], found.shape[1], *shape[2:]])
        if found.shape != shape:
            faults.append(f"{prefix}{key} has the shape {list(found.shape)}, not {list(shape)}")
    for key in tensors:
        own = key.removeprefix(prefix)
        is_spare = own in shapes or own.endswith(_UNUSED_IN_EVALUATION) or _HEAD.match(own)
        if key.startswith(prefix) and not is_spare and (prefix or not _COPY.search(own)):
            faults.append(f"{key} would be left unloaded")
    return faults


def _preferred(prefixes: list[str], wanted: str | None) -> list[str]:
    """Those that the gradient trained. A momentum copy never stands in for a damaged one."""
    if wanted in prefixes:
        return [str(wanted)]
    return [prefix for prefix in prefixes if not _COPY.search(prefix)] or prefixes


def _only(prefixes: list[str]) -> str:
    if len(prefixes) > 1:
        raise BatfmError(
            f"it holds several backbones ({', '.join(prefixes)}); pick one with --network prefix=…"
        )
    return prefixes[0]


def _loaded(
    tensors: Mapping[str, Tensor], architecture: Architecture, prefix: str, stem: str | None
) -> Backbone:
    channels = tensors[prefix + stem].shape[1] if stem else 3
    if channels not in (1, 3):
        raise BatfmError(f"its backbone takes {channels} channels, and a probe gives 1 or 3")
    with torch.random.fork_rng(devices=[]):
        network = architecture.build(channels)
    state = {key: tensors.get(prefix + key, ours) for key, ours in network.state_dict().items()}
    try:
        network.load_state_dict(state)
    except RuntimeError:
        raise BatfmError(f"{architecture.name} does not take {channels} channels") from None
    used = {prefix + key for key in state}
    unused = _parts({key: tensor for key, tensor in tensors.items() if key not in used}, prefix)
    return Backbone(network.eval(), architecture, prefix, unused)


def _parts(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, int]:
    """Each key is cut after its first word that is not the prefix's."""

    def part(key: str) -> str:
        words, shared = key.split("."), prefix.split(".")
        same = next((n for n, word in enumerate(words) if shared[n : n + 1] != [word]), len(words))
        return ".".join(words[: same + 1])

    return dict(Counter(map(part, tensors)))


def _listed(parts: dict[str, int]) -> str:
    return ", ".join([*parts][:8]) + (" and more" if len(parts) > 8 else "")
