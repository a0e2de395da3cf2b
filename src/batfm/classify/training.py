"""Examples → a calibrated kernel, by way of the recipe that does best on held-out groups."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from batfm.classify.calibration import Calibration
from batfm.classify.examples import SYNTHETIC, Examples
from batfm.classify.features import About
from batfm.classify.kernel import Evidence, Kernel, Recipe
from batfm.labels.folds import cross_validation
from batfm.labels.labelled import TooFewLabels

MOST_WITH_COPIES = 400  # recordings; more have variety enough
MIN_EXAMPLES = 2
RECIPES: dict[About, Sequence[Recipe]] = {
    "calls": [Recipe(1, 0, True), Recipe(1, 0.4, True), Recipe(1, 0, False), Recipe(1, 0.4, False)],
    "background": [Recipe(0, 0.7, False), Recipe(0.7, 0.7, False), Recipe(1, 0, False)],
}
_MARGIN = 0.95  # of the loss; a later recipe must be this clearly better


class Trained(NamedTuple):
    kernel: Kernel
    recipe: Recipe
    calibration: Calibration
    is_grouped: bool
    tested: np.ndarray  # rows of the examples
    held_out: Evidence  # for those rows
    losses: dict[Recipe, float]


def train_kernel(examples: Examples, about: About) -> Trained:
    is_real = examples.groups != SYNTHETIC
    counts = examples.truth[is_real].sum(0)
    if (counts >= MIN_EXAMPLES).sum() < 2:
        found = ", ".join(
            f"{n} {name}" for name, n in zip(examples.classes, counts, strict=True) if n
        )
        raise TooFewLabels(
            f"too few labels: it takes two classes with {MIN_EXAMPLES} recordings each, and 5 to "
            f"35 a class are advised; there are {found[:200]}"
        )
    multi_label = bool((examples.truth.sum(1) > 1).any())
    real, folds = np.flatnonzero(is_real), np.full(len(examples), -1)
    groups, synthetic_classes = examples.groups[real], examples.truth[~is_real].any(0)
    recordings = examples.recordings[real]
    split = cross_validation(examples.truth[real], groups, recordings, synthetic_classes)
    folds[real], tested = split.folds, real[split.tested]
    is_grouped = split.is_grouped and len(np.unique(groups)) < len(np.unique(recordings))
    truth = examples.truth[tested]

    has_copies = examples.embeddings.shape[1] > 1 and is_real.sum() <= MOST_WITH_COPIES
    tried: dict[Recipe, tuple[Calibration, Evidence]] = {}
    losses: dict[Recipe, float] = {}
    for recipe in (recipe for recipe in RECIPES[about] if has_copies or not recipe.copies):
        held_out = _held_out(examples, recipe, folds, tested)
        tried[recipe] = Calibration.fit(held_out, truth, multi_label), held_out
        losses[recipe] = tried[recipe][0].loss(held_out, truth)
    first = next(iter(losses))
    best = min(losses, key=lambda recipe: losses[recipe] * (_MARGIN if recipe == first else 1))
    calibration, held_out = tried[best]
    # Noise is strange in too many ways to say what a familiar bat is like.
    is_sound = ~examples.is_noise[tested]
    calibration = calibration.limited_by(held_out.novelty[is_sound if is_sound.any() else ...])
    return Trained(
        Kernel.fit(examples, best), best, calibration, is_grouped, tested, held_out, losses
    )


def _held_out(
    examples: Examples, recipe: Recipe, folds: np.ndarray, tested: np.ndarray
) -> Evidence:
    shape = len(tested), len(examples.classes)
    pooled = Evidence(np.zeros(shape), np.zeros(shape), np.zeros(len(tested)))
    for fold in np.unique(folds[tested]):
        kernel, places = Kernel.fit(examples.take(folds != fold), recipe), folds[tested] == fold
        rows = examples.take(tested[places])
        for whole, part in zip(
            pooled, kernel.evidence(rows.embeddings[:, 0], rows.measures), strict=True
        ):
            whole[places] = part
    return pooled
