"""From a candidate's cues, and perhaps its embedding, to the probability that it is a buzz."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from batfm.buzz.candidates import CUES, Candidate
from batfm.errors import BatfmError
from batfm.spectrogram.grid import BATS, SIZE
from batfm.spectrogram.source import Segment
from batfm.storage.atomic import PathLike
from batfm.storage.versioned import read_versioned, write_versioned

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
        if encoder.grid not in (None, BATS):
            raise BatfmError(f"{model}: buzzes need a model on the default grid ({BATS})")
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
        write_versioned(
            path, stored | {"model_sha256": self.model_sha256, "embedding": weights[len(CUES) :]}
        )

    @property
    def settings(self) -> tuple[object, ...]:
        """All that its probabilities depend on."""
        return self.weights.tolist(), self.bias, self.model_sha256

    def features(self, found: Sequence[Candidate], segment: Segment) -> np.ndarray:
        """The embedding is of the train's last 30 ms."""
        cues = np.array([candidate.cues for candidate in found], np.float32)
        if self.embed is None:
            return cues
        padded = np.pad(segment.pixels, ((0, 0), (SIZE, SIZE)))
        starts = (round(c.end_s / BATS.hop_s) - segment.offset + SIZE // 2 - 30 for c in found)
        patches = (padded[None, :, start : start + SIZE] for start in starts)
        return np.hstack([cues, np.vstack([self.embed(patch) for patch in patches])])

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        return expit(features @ self.weights + self.bias)
