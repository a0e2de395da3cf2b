"""From a candidate's cues, and perhaps its embedding, to the probability that it is a buzz."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from batfm.buzz.candidates import CUES, Candidate
from batfm.echolocation.finder import GRID
from batfm.errors import BatfmError
from batfm.spectrogram.grid import SIZE
from batfm.spectrogram.source import Stretch
from batfm.storage.atomic import PathLike, write_json
from batfm.storage.versioned import read_versioned

SCORER_VERSION = 1
# In log-odds. Set by hand for each cue, and adjusted on the recordings in docs/buzzes.md.
BIAS = -16.2
WEIGHTS = {
    **{"clarity": 5.5, "evenness": 2.5, "steadiness": 2.5, "presence": 2.5, "burst": 2},
    **{"speed": 3.5, "quickening": 1.5, "falling": 1.5, "approach": 2, "fainter": 1, "pause": 1},
    **{"repeats": -5, "interrupted": -2, "shouted": -4, "plodding": -3, "endless": -4},
    **{"tail": -3, "clicks": -4},
}


@dataclass
class Scorer:
    weights: np.ndarray = field(default_factory=lambda: np.array([WEIGHTS[name] for name in CUES]))
    bias: float = BIAS
    model: str | None = None  # whose embedding follows the cues
    model_sha256: str | None = None
    embed: Callable[[np.ndarray], np.ndarray] | None = None

    @classmethod
    def on_top_of(cls, model: PathLike | None) -> "Scorer":
        """The built-in one, with no weight yet on the model's embedding."""
        if model is None:
            return cls()
        from batfm.models.loading import load  # torch takes longer to import than most jobs run

        encoder, built_in = load(model), cls()
        if encoder.grid not in (None, GRID):
            raise BatfmError(f"{model}: buzzes need a model on the default grid ({GRID})")
        network, crop = encoder.frozen(), encoder.front_end.columns
        weights = np.pad(built_in.weights, (0, encoder.dimensions))
        name = str(Path(model).absolute() if Path(model).exists() else model)
        middle = slice((SIZE - crop) // 2, (SIZE + crop) // 2)
        return cls(weights, BIAS, name, encoder.digest(), lambda x: network(x[..., middle].copy()))

    @classmethod
    def read(cls, path: PathLike | None) -> "Scorer":
        if path is None:
            return cls()
        stored = read_versioned(path, SCORER_VERSION)
        try:
            scorer = cls.on_top_of(stored["model"])
            scorer.weights[:] = [*(stored["cues"][name] for name in CUES), *stored["embedding"]]
            scorer.bias = float(stored["bias"])
        except (KeyError, TypeError, ValueError):
            raise BatfmError(f"{path}: not a buzz scorer, or its model has changed") from None
        if scorer.model_sha256 != stored.get("model_sha256"):
            raise BatfmError(f"{path}: its model, {scorer.model}, has changed; fit it again")
        return scorer

    def write(self, path: Path) -> None:
        weights = self.weights.tolist()
        stored: dict[str, Any] = {"format_version": SCORER_VERSION, "bias": self.bias}
        stored |= {"cues": dict(zip(CUES, weights, strict=False)), "model": self.model}
        write_json(
            path, stored | {"model_sha256": self.model_sha256, "embedding": weights[len(CUES) :]}
        )

    def features(self, found: Sequence[Candidate], stretch: Stretch) -> np.ndarray:
        """The embedding is of the train's last 30 ms."""
        cues = np.array([candidate.cues for candidate in found])
        if self.embed is None:
            return cues
        padded = np.pad(stretch.picture, ((SIZE, SIZE), (0, 0)))
        starts = (round(c.end_s / GRID.hop_s) - stretch.offset + SIZE // 2 - 30 for c in found)
        patches = (padded[start : start + SIZE].T[None, ::-1] for start in starts)
        return np.hstack([cues, np.vstack([self.embed(patch) for patch in patches])])

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        return expit(features @ self.weights + self.bias)
