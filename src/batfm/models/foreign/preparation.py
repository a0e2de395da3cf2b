"""From an image to another tool's network's input, as that tool prepared it."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image
from torchvision.transforms import functional

from batfm.errors import BatfmError
from batfm.models.foreign.settings import NetworkSettings, network_settings

# Lightly's transforms use ImageNet's statistics unless they are told otherwise.
_USUAL: dict[int, dict[str, tuple[float, ...]]] = {
    3: {"size": (224,), "mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)},
    1: {"size": (224,), "mean": (0.449,), "std": (0.226,)},
}
_SPELLINGS = {
    "size": ("input_size", "image_size", "img_size"),
    "mean": ("mean", "norm_mean", "normalize_mean", "image_mean"),
    "std": ("std", "norm_std", "normalize_std", "image_std"),
}
_OF_SOMETHING_ELSE = re.compile("noise|blur|init|head|loss|criterion", re.I)
ASSUMED = "assumed"


@dataclass(frozen=True)
class Preparation:
    channels: int
    size: tuple[int, ...]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    resize: int | None
    transform: Callable[..., Any] | None
    sources: dict[str, str]  # of the size, mean and std

    @classmethod
    def of(
        cls,
        stated: NetworkSettings,
        channels: int,
        size: tuple[int, ...] | None,
        hyper_parameters: dict[str, Any],
    ) -> "Preparation":
        """The user's word comes first, then the network's, its hyper-parameters and the usual."""
        values: dict[str, Any] = {}
        sources = {}
        for key, usual in _USUAL[channels].items():
            offers = [
                (getattr(stated, key), "stated"),
                (size if key == "size" else None, "from the network"),
                _recorded(key, hyper_parameters),
                (usual, ASSUMED),
            ]
            values[key], sources[key] = next(offer for offer in offers if offer[0])
            if key != "size" and len(values[key]) > channels and len(set(values[key])) == 1:
                values[key] = values[key][:1]
            if key != "size" and len(values[key]) not in (1, channels):
                raise BatfmError(
                    f"it takes {channels} channels, but its {key} ({sources[key]}) has "
                    f"{len(values[key])} values; state --network {key}=…"
                )
        return cls(
            channels, **values, resize=stated.resize, transform=stated.transform, sources=sources
        )

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """uint8 grey or colour, or float32 in its own units → (channels, height, width) float32."""
        image, is_deep = Image.fromarray(pixels), pixels.dtype != np.uint8
        if self.transform:
            return self._transformed(image if is_deep else image.convert(self._mode))
        if is_deep and ASSUMED in (self.sources["mean"], self.sources["std"]):
            raise BatfmError(
                "the images are 16-bit or float, so ImageNet's mean and std cannot be the "
                "network's; state them in the images' own units, as --network mean=…,std=…"
            )
        if pixels.ndim == 3:  # alpha is dropped, as by torchvision's and Lightly's loaders
            image = image.convert(self._mode)
        shape = [self.size[0], self.size[-1]]
        if self.resize:
            image = functional.center_crop(functional.resize(image, [self.resize]), shape)
        else:
            image = functional.resize(image, shape)
        values = np.atleast_3d(image).transpose(2, 0, 1).astype(np.float32, order="C")
        mean, std = (np.array(x, np.float32)[:, None, None] for x in (self.mean, self.std))
        unit = 1 if is_deep else 255
        return np.broadcast_to((values - unit * mean) / (unit * std), (self.channels, *shape))

    def __str__(self) -> str:
        channels = f"{self.channels} channel{'s' if self.channels > 1 else ''}"
        if self.transform:
            return f"{channels}, through your transform"
        fit = f"resized to {self.resize} and cut" if self.resize else "stretched"
        mean, std = (", ".join(f"{x:g}" for x in values) for values in (self.mean, self.std))
        return (
            f"{channels}, {fit} to {self.size[0]} × {self.size[-1]} ({self.sources['size']}), "
            f"mean {mean} ({self.sources['mean']}), std {std} ({self.sources['std']})"
        )

    @property
    def _mode(self) -> str:
        return "L" if self.channels == 1 else "RGB"

    def _transformed(self, image: Image.Image) -> np.ndarray:
        assert self.transform
        found = self.transform(image)
        if getattr(found, "ndim", None) != 3:
            raise BatfmError(
                "a network's transform must give one (channels, height, width) tensor. Pass the "
                "one that you test with, not the one that makes views for training"
            )
        return np.asarray(found, np.float32)


def _recorded(key: str, hyper_parameters: dict[str, Any]) -> tuple[Any, str]:
    """The value that the hyper-parameters give, if they give just one, and its name there."""
    found = {}
    for name, value in hyper_parameters.items():
        if name.rpartition(".")[2] in _SPELLINGS[key] and not _OF_SOMETHING_ELSE.search(name):
            with suppress(BatfmError):
                found[getattr(network_settings({key: value}), key)] = f"from {name}"
    return found.popitem() if len(found) == 1 else (None, "")
