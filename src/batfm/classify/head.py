"""The head: an encoder, a calibrated classifier on top of it, and its examples, in one file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
from pydantic import Field

from batfm.classify.calibration import Calibration
from batfm.classify.examples import Examples
from batfm.classify.features import About, FeatureExtractor, FeatureRows
from batfm.classify.kernel import Evidence, Kernel, Space
from batfm.config.sections import Section
from batfm.errors import BatfmError
from batfm.models.encoder import ModelConfig
from batfm.models.hardware import pick_device
from batfm.models.loading import empty_encoder
from batfm.models.packed import read_packed, write_packed
from batfm.results.table import TOP, Prediction
from batfm.spectrogram.grid import AnyGrid
from batfm.storage.atomic import PathLike, local
from batfm.taxa.codes import NO_ID, NOISE

HEAD_NAME = "head.safetensors"
_OFF_LIST_ODDS = 0.05  # a list can be wrong, so a sure stranger becomes NoID and not its runner-up


class HeadConfig(Section):
    model: ModelConfig
    grid: Annotated[AnyGrid, Field(discriminator="kind")]
    target: str
    about: About
    classes: list[str]
    calibration: Calibration
    silence: float  # the probability that a recording with no call found holds no bat


@dataclass(frozen=True)
class Head:
    extractor: FeatureExtractor
    config: HeadConfig
    kernel: Kernel
    examples: Examples

    def predict(self, rows: FeatureRows, allowed: np.ndarray | None = None) -> list[Prediction]:
        """`allowed` is (recordings, classes): those on each one's species list."""
        evidence = self.kernel.evidence(rows.embeddings, rows.measures)
        return self.decide(evidence, rows.has_calls, allowed)

    def decide(
        self, evidence: Evidence, has_calls: np.ndarray, allowed: np.ndarray | None = None
    ) -> list[Prediction]:
        config, calibration = self.config, self.config.calibration
        probabilities = calibration.probabilities(evidence)
        familiar = calibration.familiarity(evidence)
        is_off_list = np.zeros(len(probabilities), bool)
        if allowed is not None:
            if not calibration.multi_label:
                bats = np.array(config.classes) != NOISE  # a list makes noise no likelier
                narrowed = (probabilities * np.where(allowed, 1, _OFF_LIST_ODDS))[:, bats]
                totals = probabilities[:, bats].sum(1) / np.maximum(narrowed.sum(1), 1e-300)
                probabilities[:, bats] = narrowed * totals[:, None]
            best_stranger = (probabilities * ~allowed).max(1).clip(max=0.5)
            is_off_list = (probabilities * allowed).max(1) < best_stranger
            probabilities *= allowed
        ranks = np.argsort(-probabilities, axis=1, kind="stable")[:, :TOP]
        tops = np.take_along_axis(probabilities, ranks, 1) * np.maximum(familiar, 1e-6)[:, None]
        predictions = []
        for row, (order, values) in enumerate(zip(ranks.tolist(), tops.tolist(), strict=True)):
            top = [(config.classes[n], p) for n, p in zip(order, values, strict=True) if p > 0]
            if config.about == "calls" and not has_calls[row]:
                predictions.append(Prediction([NOISE], [(NOISE, config.silence)], "no calls"))
            elif familiar[row] < 0.5 or not top:
                predictions.append(Prediction([NO_ID], top, "unfamiliar"))
            elif is_off_list[row]:
                predictions.append(Prediction([NO_ID], top, "not on the list"))
            else:
                predictions.append(self._named(top))
        return predictions

    def _named(self, top: list[tuple[str, float]]) -> Prediction:
        best, probability = top[0]
        if best == NOISE and self.config.about == "calls":
            # People throw noise away unheard, so it must be likelier than all bats together.
            is_sure = probability >= 0.5
            return Prediction([NOISE], top) if is_sure else Prediction([NO_ID], top, "faint")
        return Prediction([best, *(n for n, p in top[1:] if p >= 0.5 and n != NOISE)], top)

    def write(self, path: Path) -> None:
        parts = {"space": self.kernel.space, "kernel": self.kernel, "examples": self.examples}
        tensors = {
            f"{prefix}.{name}": torch.from_numpy(array)
            for prefix, part in parts.items()
            for name, array in vars(part).items()
            if isinstance(array, np.ndarray)
        }
        tensors |= self.extractor.encoder.state_dict(prefix="encoder.")
        write_packed(path, self.config, tensors)

    @classmethod
    def read(cls, folder: PathLike, accelerator: str = "auto") -> "Head":
        if not is_head(folder):
            raise BatfmError(f"{folder}: no head here; `batfm fit` makes one")
        device = pick_device(accelerator)
        with read_packed(local(folder) / HEAD_NAME, HeadConfig) as (config, tensors):

            def part(prefix: str) -> dict[str, torch.Tensor]:
                return {
                    k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)
                }

            space, kernel, examples = (
                {name: tensor.numpy() for name, tensor in part(prefix).items()}
                for prefix in ("space.", "kernel.", "examples.")
            )
            encoder = empty_encoder(config.model, config.grid)
            encoder.load_state_dict(part("encoder."))
            extractor = FeatureExtractor(encoder.to(device).eval(), config.grid, config.about)
            fitted = Kernel(Space(**space), **kernel)
            return cls(extractor, config, fitted, Examples(config.classes, **examples))


def is_head(folder: PathLike) -> bool:
    return (local(folder) / HEAD_NAME).is_file()
