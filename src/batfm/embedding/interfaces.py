"""What the embedder needs of an encoder. `batfm.Encoder` is one."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from batfm.spectrogram.grid import AnyGrid


class Cropper(Protocol):
    """The part of a front end that runs on the host, before the network."""

    columns: int
    gives_unit_length: bool

    def crop(self, patches: np.ndarray) -> np.ndarray: ...

    def shares(self, scores: list[float]) -> np.ndarray: ...


class PatchEncoder(Protocol):
    dimensions: int

    @property
    def front_end(self) -> Cropper: ...

    @property
    def batch_size(self) -> int: ...

    def frozen(self) -> Callable[[np.ndarray], np.ndarray]: ...

    def fingerprint(self, grid: AnyGrid) -> str: ...
