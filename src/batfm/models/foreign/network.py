"""Another tool's network, as something that the embedder can run."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any
from uuid import uuid4

import numpy as np
import torch
from torch import Tensor, nn

from batfm.config.class_paths import is_class_path
from batfm.echolocation.patches import cut_patches, path_hash, short_hash
from batfm.embedding.batching import Crops
from batfm.embedding.embedder import Embedder, Embedding
from batfm.errors import BadRecording, BatfmError
from batfm.manifests.inputs import is_image, open_input
from batfm.manifests.manifest import Entry
from batfm.models.foreign.backbone import find_backbone
from batfm.models.foreign.preparation import Preparation
from batfm.models.foreign.settings import NetworkSettings
from batfm.models.foreign.weights import Weights
from batfm.models.front_end import PlainFrontEnd
from batfm.models.hardware import autocast, resolved_precision
from batfm.runs.checkpoint import weights_digest
from batfm.spectrogram.grid import BATS, SIZE, AnyGrid
from batfm.spectrogram.images.files import read_image

_PIXELS_IN_CACHE = 8 * SIZE * SIZE


@dataclass
class ForeignNetwork:
    """It gets an image whole, as the file has it. Of audio, it gets batfm's patches."""

    module: nn.Module
    prepare: Preparation
    about: dict[str, Any]  # what was taken, for the result
    is_known: bool  # batfm built it, so that its weights and `about` say all that it computes
    device: torch.device
    precision: str
    front_end: PlainFrontEnd = field(default_factory=lambda: PlainFrontEnd(SIZE))
    shape: tuple[int, ...] = ()  # of its input. `try_on` finds this and the next.
    dimensions: int = 0

    @classmethod
    def of_weights(
        cls, weights: Weights, stated: NetworkSettings, device: torch.device, precision: str
    ) -> "ForeignNetwork":
        module, architecture, prefix, unused = find_backbone(weights.tensors, stated)
        size = architecture.size or _own_size(module)
        prepare = Preparation.of(stated, _channels(module, stated), size, weights.settings)
        about = {"network": architecture.name, "prefix": prefix, "unused_tensors": unused}
        is_own_code = is_class_path(stated.backbone)
        if not is_own_code:
            module.to(memory_format=torch.channels_last)
        return cls(module, prepare, about, not (is_own_code or stated.transform), device, precision)

    @classmethod
    def of_module(
        cls, module: nn.Module, stated: NetworkSettings, device: torch.device, precision: str
    ) -> "ForeignNetwork":
        if keys := [key for key in ("backbone", "prefix", "heads") if getattr(stated, key)]:
            raise BatfmError(f"{keys[0]} is for a checkpoint; of a module, pass the part to score")
        name = f"the output of {type(module).__name__}"
        if isinstance(getattr(module, "backbone", None), nn.Module):
            name += ", with any head (pass its .backbone to score that)"
        prepare = Preparation.of(stated, _channels(module, stated), _own_size(module), {})
        return cls(module, prepare, {"network": name}, False, device, precision)

    def try_on(self, entries: Iterable[Entry]) -> None:
        """Run it on the first that can be read, which shows its shapes, or that it does not run."""
        cause = ""
        for entry in entries:
            try:
                (crops,), _ = self._read(entry)
                break
            except BadRecording as error:
                cause = cause or f"{entry.path}: {error}"
        else:
            raise BatfmError(f"none of its inputs can be read; {cause}")
        sample = next(iter(crops.pixels))
        try:
            with self.in_use():
                self.dimensions = self.frozen()(np.stack([sample, sample])).shape[1]
        except (RuntimeError, AssertionError, ValueError, TypeError) as error:
            cause = (str(error).strip() or type(error).__name__).splitlines()[0]
            raise BatfmError(
                f"it fails on an input of shape {list(sample.shape)} ({cause}); state its size or "
                "channels with --network"
            ) from error
        self.shape = sample.shape

    @property
    def batch_size(self) -> int:
        in_cache = max(_PIXELS_IN_CACHE // (self.shape[1] * self.shape[2]), 1)
        return min(16 * in_cache, 256) if self.device.type == "cuda" else min(in_cache, 64)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """In evaluation mode on the device. A caller's module is then put back as it was."""
        modes = {part: part.training for part in self.module.modules()}
        home = next(self.module.parameters(), torch.empty(0)).device
        try:
            self.module.to(self.device).eval()
            yield
        finally:
            self.module.to(home)
            for part, is_training in modes.items():
                part.training = is_training

    def embedder(self) -> Embedder:
        """To be run while the network is `in_use`."""
        return Embedder([self], BATS, uses_cache=self.is_known, read=self._read)

    def frozen(self) -> Callable[[np.ndarray], np.ndarray]:
        floats = (x.dtype for x in self.module.parameters() if x.is_floating_point())
        dtype = next(floats, torch.float32)

        @torch.no_grad()
        def embed(batch: np.ndarray) -> np.ndarray:
            with autocast(self.precision if dtype == torch.float32 else "fp32", self.device):
                found = self.module(torch.from_numpy(batch).to(self.device, dtype))
            return _pooled(found, len(batch)).cpu().numpy()

        return embed

    def fingerprint(self, grid: AnyGrid) -> str:
        if not self.is_known:  # its code may have changed since any earlier job
            return uuid4().hex
        digest = weights_digest(self.module.state_dict().values())
        arithmetic = self.device.type, resolved_precision(self.precision, self.device)
        facts = digest, self.about["network"], self.prepare, arithmetic
        return sha256(repr(facts).encode()).hexdigest()

    def _read(self, entry: Entry) -> tuple[list[Crops], Embedding]:
        grid: AnyGrid | None = BATS
        if is_image(entry.path):
            with open_input(entry.path, whole=True) as file:
                stored = read_image(file, entry.path)
                if not (grid := stored.grid):  # only batfm's own images have one
                    identity = path_hash(entry.path), short_hash(stored.pixels.tobytes())
                    crops = Crops([self._prepared(stored.pixels)], np.ones(1, np.float32))
                    return [crops], Embedding(np.empty(0), np.empty(0), 1, True, identity, {})
        patches = cut_patches(entry, grid or BATS)
        # Each is prepared as its batch fills, since a long recording's would take 150 MB at once.
        crops = Crops(map(self._prepared, patches.pixels), self.front_end.shares(patches.scores))
        facts = len(patches.pixels), patches.has_calls, patches.identity
        return [crops], Embedding(np.empty(0), np.empty(0), *facts, {})

    def _prepared(self, pixels: np.ndarray) -> np.ndarray:
        found = self.prepare(pixels)
        if self.shape and found.shape != self.shape:
            raise BatfmError("a network's transform must give every image the same shape")
        return found


def _pooled(found: Any, count: int) -> Tensor:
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


def _channels(module: nn.Module, stated: NetworkSettings) -> int:
    first = next((x.weight.shape[1] for x in module.modules() if isinstance(x, nn.Conv2d)), 3)
    if (channels := stated.channels or first) not in (1, 3):
        raise BatfmError(f"it takes {channels} channels, and a probe gives 1 or 3")
    return channels


def _own_size(module: nn.Module) -> tuple[int, ...] | None:
    """Of a timm or torchvision ViT inside it."""
    for part in module.modules():
        size = getattr(part, "img_size", None) or getattr(part, "image_size", None)
        if isinstance(size, int | tuple):
            return size if isinstance(size, tuple) else (size,)
    return None
