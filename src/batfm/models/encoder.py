"""The encoder: a backbone, the grid that it reads, and the pooling into one vector."""

import copy
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from scipy.fft import dct
from torch import Tensor, nn

from batfm.config.class_paths import Arguments, is_class_path
from batfm.config.sections import Section
from batfm.embedding.embedder import Embedder
from batfm.errors import BadRecording, BatfmError
from batfm.manifests.inputs import InputPaths, Inputs, reading_threads
from batfm.models.backbones import build_backbone, features
from batfm.models.front_end import WINDOW, CallFrontEnd, FrontEnd, PlainFrontEnd
from batfm.models.hardware import DTYPES, resolved_precision
from batfm.progress import say, track
from batfm.spectrogram.grid import SIZE, AnyGrid, same_pixels
from batfm.spectrogram.infer import infer_grid

MAX_DIMENSIONS = 2048


class ModelConfig(Section):
    backbone: str = "resnet18"
    """A timm or torchvision name, or a class path. `torchvision/NAME` picks theirs over timm's."""
    backbone_args: Arguments = Field(default_factory=dict)
    """The arguments of a backbone that a class path names."""
    init: str = "random"
    """`random`, `imagenet`, any model that `load` takes, or a safetensors or state-dict file."""
    zero_residuals: bool = False
    """Keep the zeros that some backbones start their residual branches with. They learn slower."""
    front_end: Literal["call", "plain"] = "call"
    """`call` shows the backbone one call without its noise; `plain` shows it the whole patch."""
    window: Annotated[int, Field(ge=32, le=SIZE)] = WINDOW
    """Columns that the `call` front end keeps."""
    input_size: Annotated[int, Field(ge=32, le=SIZE)] = SIZE
    """Rows, and the most columns, that the backbone is given."""
    vit_patch: Annotated[int, Field(ge=4, le=32)] | None = None
    """Builds a timm ViT for the front end's shape, with tokens of this side and no class token."""
    vit_depth: Annotated[int, Field(ge=1, le=64)] | None = None
    """With `model.vit_patch`, its number of blocks."""
    pooling: Literal["time", "global"] = "time"
    """`time` keeps where in frequency a feature lies; `global` averages that away too."""

    @model_validator(mode="after")
    def _has_arguments_only_for_a_class(self) -> Self:
        """timm's include files to unpickle, which a downloaded model must not be able to name."""
        if self.backbone_args and not is_class_path(self.backbone):
            raise ValueError("backbone_args is for a backbone that a class path names")
        return self

    def backbone_arguments(self) -> dict[str, Any]:
        """For timm, these are beyond one channel and no classifier."""
        if is_class_path(self.backbone) or not self.vit_patch:
            return self.backbone_args
        side = self.input_size
        shape = side, min(self.window, side) if self.front_end == "call" else side
        arguments = {"img_size": shape, "patch_size": self.vit_patch, "class_token": False}
        depth = {"depth": self.vit_depth} if self.vit_depth else {}
        return (
            arguments
            | {"global_pool": "avg", "fc_norm": False, "reg_tokens": 0, "dynamic_img_size": False}
            | depth
        )

    def front_ends(self, grid: AnyGrid | None) -> list[FrontEnd]:
        """In order of preference, since some backbones take only squares."""
        side = self.input_size
        if self.front_end == "plain":
            return [PlainFrontEnd(side)]
        return [CallFrontEnd(self.window, (side, n), grid) for n in (min(self.window, side), side)]


class Origin(NamedTuple):
    checkpoint: Path
    step: int


class Encoder(nn.Module):
    """A front end, a backbone and the pooling into one vector. `batfm.load` gives a stored one.

    Args:
        config: The `model` section of a run's settings.
        grid: That of its training shards. A baseline has none, and takes that of its input.
    """

    spectrum_basis: Tensor
    front_end: FrontEnd

    def __init__(self, config: ModelConfig, grid: AnyGrid | None) -> None:
        super().__init__()
        self.config, self.grid = config, grid
        self.precision = "auto"
        self.trained_on: np.ndarray | None = None  # identities of the training recordings
        self.origin: Origin | None = None
        self.backbone = build_backbone(
            config.backbone, config.init, config.zero_residuals, **config.backbone_arguments()
        )
        self.backbone.to(memory_format=torch.channels_last)
        channels, rows = self._fit_front_end()
        orders = 1 if config.pooling == "global" else min(rows, -(-MAX_DIMENSIONS // channels))
        # Cosine components over frequency, the first of which is the global mean. They keep
        # absolute frequency, and the last can be cut short to fit MAX_DIMENSIONS.
        basis = dct(np.eye(rows), norm="ortho", axis=0)[:orders] / np.sqrt(rows)
        self.register_buffer("spectrum_basis", torch.tensor(basis).float(), persistent=False)
        self.dimensions = min(orders * channels, max(MAX_DIMENSIONS, channels))

    @property
    def device(self) -> torch.device:
        return self.spectrum_basis.device

    @property
    def batch_size(self) -> int:
        """For embedding. On a CPU, the activations then stay in the cache."""
        side = self.config.input_size
        in_cache = 8 * SIZE * SIZE // (side * min(side, self.front_end.columns))
        return 256 if self.device.type == "cuda" else min(in_cache, 64)

    def forward(self, patches: Tensor) -> Tensor:
        """(B, 1, SIZE, SIZE), or the front end's crop of it, from 0 to 255 → (B, dimensions)."""
        with torch.autocast(self.device.type, enabled=False):
            images = self.front_end(patches)
        rows = self.maps(images).mean(3, dtype=torch.float32)[:, None]  # (B, 1, channels, rows)
        components = (rows * self.spectrum_basis[:, None]).sum(3)  # (B, orders, channels)
        return components.flatten(1)[:, : self.dimensions]

    def maps(self, images: Tensor) -> Tensor:
        """The front end's output → (B, channels, rows, columns), which may be 1 × 1."""
        if self.config.vit_patch:
            transformer: Any = self.backbone
            tokens = transformer.forward_features(images)
            return tokens.mT.unflatten(2, transformer.patch_embed.grid_size)
        found = features(self.backbone, images)
        return found if found.ndim == 4 else found[..., None, None]

    def digest(self) -> str:
        """Of the weights."""
        tensors = self.backbone.state_dict().values()
        digest = sha256()
        for tensor in tensors:
            digest.update(tensor.cpu().contiguous().numpy().data)
        return digest.hexdigest()

    def fingerprint(self, grid: AnyGrid) -> str:
        """Of everything that an embedding depends on, besides the recording."""
        config = self.config.model_dump(exclude={"init"})
        arithmetic = self.device.type, resolved_precision(self.precision, self.device)
        return sha256(repr((self.digest(), config, grid, arithmetic)).encode()).hexdigest()

    def autocast(self) -> torch.autocast:
        dtype = DTYPES[resolved_precision(self.precision, self.device)]
        if dtype == torch.float32:
            return torch.autocast(self.device.type, enabled=False)
        return torch.autocast(self.device.type, dtype)

    def use_grid(self, grid: AnyGrid) -> None:
        """For an encoder that was built before its training data was known."""
        if self.grid is None:
            self.grid = grid
            self._fit_front_end()
        elif same_pixels(self.grid, grid):
            self.grid = grid  # from now on, it reads images as these shards did
        else:
            raise BatfmError(
                f"grid mismatch: the model has ({self.grid}), but the shards have ({grid})"
            )

    def embed(self, source: InputPaths, *, time_expansion: float | None = None) -> np.ndarray:
        """A row for each recording, in the order of `source`.

        A bad one gets a message and a row of NaN.

        Args:
            source: A manifest, a folder, an `s3://` folder or a file; or a list of any of those.
            time_expansion: The factor for files that are too slow for bats and do not state one.
        """
        inputs = Inputs(source, time_expansion)
        vectors = np.full((len(inputs), self.dimensions), np.nan, np.float32)
        embedder = Embedder([self], self.grid_for(inputs), uses_cache=False)
        results = embedder.embed(inputs, reading_threads(inputs))
        problems = []
        for row, (entry, result) in enumerate(track(results, "Embedding", len(inputs))):
            if isinstance(result, BadRecording):
                problems.append(f"{entry.path}: {result}")
            else:
                vectors[row] = result.vectors[0]
        if len(problems) == len(inputs):
            raise BatfmError(problems[0])
        for problem in problems:
            say(f"Skipped {problem}")
        return vectors

    def grid_for(self, inputs: Inputs) -> AnyGrid:
        return self.grid or infer_grid(inputs)

    def snapshot(self) -> "Encoder":
        """A copy in evaluation mode."""
        return copy.deepcopy(self, {id(self.trained_on): self.trained_on}).eval()

    def frozen(self) -> Callable[[np.ndarray], np.ndarray]:
        """Today's weights as a function: (B, SIZE, columns) uint8 → (B, dimensions)."""
        network = self.snapshot()

        @torch.inference_mode()
        def embed(crops: np.ndarray) -> np.ndarray:
            with network.autocast():
                return network(torch.from_numpy(crops).to(self.device)[:, None]).cpu().numpy()

        return embed

    @torch.no_grad()
    def _fit_front_end(self) -> tuple[int, int]:
        """Take the first that the backbone accepts, and return its output's channels and rows."""
        device = next(self.eval().backbone.parameters()).device
        for front_end in self.config.front_ends(self.grid):
            self.front_end = front_end.to(device)
            try:
                found = self.maps(self.front_end(torch.zeros(1, 1, SIZE, SIZE, device=device)))
                return found.shape[1], found.shape[2]
            except (AssertionError, RuntimeError) as error:
                cause = str(error).splitlines()[0]
        name, side = self.config.backbone, self.config.input_size
        raise BatfmError(f"{name} does not take model.input_size={side}: {cause}")
