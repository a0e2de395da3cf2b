"""The encoder: a backbone, the grid that it reads, and the pooling into one vector."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field
from scipy.fft import dct
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, avg_pool2d

from batfm.errors import BadRecording, BatfmError
from batfm.formats.config import Section
from batfm.formats.inputs import Inputs, Source
from batfm.formats.manifest import Entry
from batfm.models.backbones import build_backbone, features
from batfm.models.hardware import uses_bf16
from batfm.parallel import map_recordings
from batfm.progress import say, track
from batfm.spectrogram.grid import SIZE, AnyGrid
from batfm.spectrogram.patches import Patches, cut_patches
from batfm.spectrogram.pictures import infer_grid

MAX_DIMENSIONS = 2048
_PIXEL_MEAN, _PIXEL_SD = 16.0, 32.0


class ModelConfig(Section):
    backbone: str = "resnet18"
    """Any timm name, or a torchvision one. `torchvision/NAME` picks theirs where both have it."""
    init: str = "random"
    """`random`, `imagenet`, or a local weights file (safetensors, state dict, batfm checkpoint)."""
    input_size: Annotated[int, Field(ge=32, le=SIZE)] = SIZE
    """Patches are averaged down to this side. 112 is four times cheaper."""
    pooling: Literal["time", "global"] = "time"
    """`time` keeps where in frequency a feature lies; `global` averages that away too."""


@dataclass(frozen=True)
class Embedded:
    vector: np.ndarray  # the mean over the recording's patches
    patches: int
    has_calls: bool
    identity: tuple[int, int]


class Encoder(nn.Module):
    """A baseline has no `grid`, and takes that of whatever it is given."""

    spectrum_basis: Tensor

    def __init__(self, config: ModelConfig, grid: AnyGrid | None) -> None:
        super().__init__()
        self.config, self.grid = config, grid
        self.precision = "auto"
        self.trained_on: np.ndarray | None = None  # identities of the training recordings
        self.backbone = build_backbone(config.backbone, config.init)
        self.backbone.to(memory_format=torch.channels_last)
        channels, rows = self._measure_output()
        orders = 1 if config.pooling == "global" else min(rows, -(-MAX_DIMENSIONS // channels))
        # Cosine components over frequency, the first of which is the global mean. They keep
        # absolute frequency, and the last can be cut short to fit MAX_DIMENSIONS.
        basis = dct(np.eye(rows), norm="ortho", axis=0)[:orders] / np.sqrt(rows)
        self.register_buffer("spectrum_basis", torch.tensor(basis).float(), persistent=False)
        self.dimensions = min(orders * channels, max(MAX_DIMENSIONS, channels))

    def forward(self, patches: Tensor) -> Tensor:
        """(B, 1, SIZE, SIZE) from 0 to 255 → (B, dimensions)."""
        found = features(self.backbone, self._prepare(patches))
        if found.ndim == 2:
            return found.float()
        rows = found.mean(3, dtype=torch.float32)[:, None]  # (B, 1, channels, rows)
        components = (rows * self.spectrum_basis[:, None]).sum(3)  # (B, orders, channels)
        return components.flatten(1)[:, : self.dimensions]

    def autocast(self) -> torch.autocast:
        device = self.spectrum_basis.device
        return torch.autocast(device.type, torch.bfloat16, uses_bf16(self.precision, device))

    def embed(self, source: Source, *, time_expansion: float | None = None) -> np.ndarray:
        """A row for each recording, in order. A bad one gets a message and a row of NaN."""
        inputs = Inputs(source)
        vectors = np.full((len(inputs), self.dimensions), np.nan, np.float32)
        results = self.embed_entries(
            inputs, self.grid_for(inputs), time_expansion, inputs.threads(None)
        )
        problems = []
        for row, (entry, result) in enumerate(track(results, "Embedding", len(inputs))):
            if isinstance(result, BadRecording):
                problems.append(f"{entry.path}: {result}")
            else:
                vectors[row] = result.vector
        if len(problems) == len(inputs):
            raise BatfmError(problems[0])
        for problem in problems:
            say(f"Skipped {problem}")
        return vectors

    def grid_for(self, inputs: Inputs) -> AnyGrid:
        return self.grid or infer_grid(inputs)

    def embed_entries(
        self,
        entries: Iterable[Entry],
        grid: AnyGrid,
        time_expansion: float | None = None,
        workers: int | None = None,
    ) -> Iterator[tuple[Entry, Embedded | BadRecording]]:
        """Stream results in order. Batches have one size, so no row depends on its neighbours."""
        in_cache = 8 if self.config.input_size > SIZE // 2 else 32
        size = 256 if self.spectrum_basis.is_cuda else in_cache
        batch = np.zeros((size, SIZE, SIZE), np.uint8)
        owners: list[Embedded] = []  # of each patch in the batch
        waiting: deque[tuple[Entry, Embedded | BadRecording]] = deque()

        def flush() -> None:
            for owner, vector in zip(owners, self.embed_patches(batch), strict=False):
                np.add(owner.vector, vector / owner.patches, out=owner.vector)
            owners.clear()

        def cut(entry: Entry) -> Patches:
            return cut_patches(entry, grid, time_expansion=time_expansion)

        for entry, patches in map_recordings(cut, entries, workers):
            if isinstance(patches, BadRecording):
                waiting.append((entry, patches))
            else:
                total = np.zeros(self.dimensions, np.float32)
                result = Embedded(total, len(patches.pixels), patches.has_calls, patches.identity)
                waiting.append((entry, result))
                for patch in patches.pixels:
                    batch[len(owners)] = patch
                    owners.append(result)
                    if len(owners) == size:
                        flush()
            while waiting and not (owners and waiting[0][1] is owners[0]):
                yield waiting.popleft()
        if owners:
            flush()
        yield from waiting

    @torch.no_grad()
    def embed_patches(self, patches: np.ndarray) -> np.ndarray:
        """(B, SIZE, SIZE) uint8 → (B, dimensions), with BatchNorm's running statistics."""
        was_training = self.training
        if was_training:
            self.eval()
        with self.autocast():
            vectors = self(torch.from_numpy(patches).to(self.spectrum_basis.device)[:, None])
        if was_training:
            self.train()
        return vectors.cpu().numpy()

    def _prepare(self, patches: Tensor) -> Tensor:
        images, side = patches.float(), self.config.input_size
        if SIZE % side:
            images = adaptive_avg_pool2d(images, side)
        elif side != SIZE:
            images = avg_pool2d(images, SIZE // side)
        return (images - _PIXEL_MEAN) / _PIXEL_SD

    @torch.no_grad()
    def _measure_output(self) -> tuple[int, int]:
        """The channels and rows of the backbone's output."""
        self.eval()
        try:
            found = features(self.backbone, self._prepare(torch.zeros(1, 1, SIZE, SIZE)))
        except (AssertionError, RuntimeError) as error:
            raise BatfmError(
                f"{self.config.backbone} does not take model.input_size="
                f"{self.config.input_size}: {str(error).splitlines()[0]}"
            ) from None
        return found.shape[1], found.shape[2] if found.ndim == 4 else 1
