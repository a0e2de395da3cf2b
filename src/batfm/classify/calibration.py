"""From a kernel's evidence to probabilities, fitted on groups that the kernel had not seen."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, log_softmax

from batfm.classify.kernel import Evidence
from batfm.config.sections import Section

_START = np.array([4.0, 8.0, 0.6, -1.5])  # as fitted on large sets; a small one stays near it
_PRIOR_SD = np.array([4.0, 6.0, 0.4, 3.0])
_UNFAMILIAR_SHARE = 0.05  # of held-out examples


class Calibration(Section):
    multi_label: bool
    weights: tuple[float, float, float, float]  # regression, similarity, the best rival's, a bias
    novelty_limit: float = 1.0
    novelty_width: float = 1e-3

    @classmethod
    def fit(cls, held_out: Evidence, truth: np.ndarray, multi_label: bool) -> "Calibration":
        smoothing = 1 / (len(truth) + 2)  # so few recordings cannot prove certainty
        targets = truth * (1 - smoothing) + ~truth * smoothing / max(truth.shape[1] - 1, 1)

        def objective(weights: np.ndarray) -> float:
            loss = _cross_entropy(_logits(held_out, weights, multi_label), targets, multi_label)
            return loss + 0.5 * np.square((weights - _START) / _PRIOR_SD).sum()

        bounds = [(0, None), (0, None), (0, 1), (None, None)]
        weights = minimize(objective, _START, method="L-BFGS-B", bounds=bounds).x
        return cls(multi_label=multi_label, weights=tuple(weights))

    def limited_by(self, novelty: np.ndarray) -> "Calibration":
        """Unfamiliar is what is stranger than nearly all of these held-out recordings."""
        middle, high = np.quantile(novelty, [0.5, 1 - _UNFAMILIAR_SHARE])
        limit = max(high, 1.5 * middle) * (1 + 1 / len(novelty))
        limit = min(limit, (middle + 2) / 3)
        width = max((limit - middle) / 8, 1e-4)
        return self.model_copy(
            update={"novelty_limit": float(limit), "novelty_width": float(width)}
        )

    def loss(self, held_out: Evidence, truth: np.ndarray) -> float:
        logits = _logits(held_out, np.array(self.weights), self.multi_label)
        return _cross_entropy(logits, truth, self.multi_label) / len(truth)

    def probabilities(self, evidence: Evidence) -> np.ndarray:
        """Of each class, given that the recording is of a known one."""
        logits = _logits(evidence, np.array(self.weights), self.multi_label)
        return expit(logits) if self.multi_label else np.exp(log_softmax(logits, 1))

    def familiarity(self, evidence: Evidence) -> np.ndarray:
        return expit((self.novelty_limit - evidence.novelty) / self.novelty_width)


def _logits(evidence: Evidence, weights: np.ndarray, multi_label: bool) -> np.ndarray:
    logits = weights[0] * evidence.regression.astype(float) + weights[1] * evidence.similarity
    if not multi_label:
        return logits
    second, best = np.sort(logits, 1)[:, -2:].T[..., None]
    return logits - weights[2] * np.where(logits == best, second, best) + weights[3]


def _cross_entropy(logits: np.ndarray, targets: np.ndarray, multi_label: bool) -> float:
    if multi_label:
        return -float((targets * log_expit(logits) + (1 - targets) * log_expit(-logits)).sum())
    return -float((targets * log_softmax(logits, 1)).sum())
