"""Another tool's network, as something that the embedder can run."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any
from uuid import uuid4

import numpy as np
import torch
from torch import nn

from batfm.config.class_paths import is_class_path
from batfm.echolocation.patches import cut_patches, path_hash, short_hash
from batfm.embedding.batching import Crops
from batfm.embedding.embedder import Embedder, Embedding
from batfm.errors import BadRecording, BatfmError
from batfm.manifests.inputs import is_image, open_input
from batfm.manifests.manifest import Entry
from batfm.models.foreign.backbone import find_backbone
from batfm.models.foreign.modules import (
    fold_batch_norms,
    input_channels,
    input_size,
    pooled,
    store_as_computed,
)
from batfm.models.foreign.preparation import Preparation
from batfm.models.foreign.settings import NetworkSettings
from batfm.models.foreign.weights import Weights
from batfm.models.front_end import PlainFrontEnd
from batfm.models.hardware import DTYPES, autocast, resolved_precision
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
    dtype: torch.dtype = torch.float32  # of its input
    front_end: PlainFrontEnd = field(default_factory=lambda: PlainFrontEnd(SIZE))
    shape: tuple[int, ...] = ()  # of its input. `try_on` finds this and the next.
    dimensions: int = 0

    @classmethod
    def of_weights(
        cls, weights: Weights, stated: NetworkSettings, device: torch.device, precision: str
    ) -> "ForeignNetwork":
        module, architecture, prefix, unused = find_backbone(weights.tensors, stated)
        size = architecture.size or input_size(module)
        prepare = Preparation.of(stated, input_channels(module, stated), size, weights.settings)
        about = {"network": architecture.name, "prefix": prefix, "unused_tensors": unused}
        is_own_code = is_class_path(stated.backbone)
        if not stated.backbone:
            fold_batch_norms(module)
        if not is_own_code:
            store_as_computed(module, DTYPES[resolved_precision(precision, device)])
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
        prepare = Preparation.of(stated, input_channels(module, stated), input_size(module), {})
        dtype = next((x.dtype for x in module.parameters() if x.is_floating_point()), torch.float32)
        return cls(module, prepare, {"network": name}, False, device, precision, dtype)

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
        precision = self.precision if self.dtype == torch.float32 else "fp32"  # which casts nothing

        @torch.no_grad()
        def embed(batch: np.ndarray) -> np.ndarray:
            with autocast(precision, self.device):
                found = self.module(torch.from_numpy(batch).to(self.device, self.dtype))
            return pooled(found, len(batch)).cpu().numpy()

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
