"""How a head does on the groups that were held out while it was calibrated."""

from typing import Any

import numpy as np

from batfm.classify.head import Head
from batfm.classify.training import Trained
from batfm.evaluate.scorecard import PredictedLabels, Scorecard
from batfm.taxa.codes import NO_ID

SCORES_VERSION = 1
_BINS = 5


def held_out_scores(head: Head, trained: Trained) -> dict[str, Any]:
    """The scores are those of the likeliest class, whether or not NoID then takes its place."""
    classes, tested = head.config.classes, head.examples.take(trained.tested)
    probabilities = head.config.calibration.probabilities(trained.held_out)
    likeliest = PredictedLabels.of(probabilities, tested.truth, np.arange(len(tested)))
    predictions = head.decide(trained.held_out, tested.has_calls)
    named = [
        (prediction.probability, prediction.labels[0] in truth)
        for prediction, truth in zip(predictions, tested.labels(), strict=True)
        if prediction.labels != [NO_ID]
    ]
    confidence, is_right = np.reshape(named, (-1, 2)).T
    return {
        "format_version": SCORES_VERSION,
        "target": head.config.target,
        "about": head.config.about,
        "multi_label": head.config.calibration.multi_label,
        "examples": dict(zip(classes, head.examples.truth.sum(0).tolist(), strict=True)),
        "grouped": trained.is_grouped,
        "recipe": trained.recipe._asdict(),
        "recipes": [r._asdict() | {"log_loss": loss} for r, loss in trained.losses.items()],
        "no_id_share": 1 - len(named) / len(tested),
        "calibration_error": calibration_error(confidence, is_right),
        **Scorecard(likeliest, tested.groups, classes).details(),
    }


def calibration_error(confidence: np.ndarray, is_right: np.ndarray) -> float:
    """The mean gap between probability and accuracy, over five bands of probability."""
    bins = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
    return float(abs(np.bincount(bins, is_right - confidence)).sum() / max(len(bins), 1))
