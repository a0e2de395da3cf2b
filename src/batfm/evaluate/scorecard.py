"""From a classifier's scores to the figures in a report, with their bootstrap intervals."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

MEASURES = ("accuracy", "balanced_accuracy", "macro_f1", "top5_accuracy")
RESAMPLES = 1000
MIN_GROUPS_TO_RESAMPLE = 8
_RESAMPLES_AT_ONCE = 50


class PredictedLabels(NamedTuple):
    """An item for each label of each tested recording."""

    row: np.ndarray
    true: np.ndarray
    predicted: np.ndarray
    in_top5: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, truth: np.ndarray, rows: np.ndarray) -> "PredictedLabels":
        """A recording with k labels gets its k best classes. Each miss pairs with a wrong one."""
        rank = np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1)
        is_predicted = rank < truth.sum(1, keepdims=True)
        row, true = np.nonzero(truth)
        predicted = true.copy()
        predicted[~is_predicted[row, true]] = np.nonzero(is_predicted & ~truth)[1]
        return cls(rows[row], true, predicted, rank[row, true] < 5)

    @classmethod
    def pooled(cls, parts: Sequence["PredictedLabels"]) -> "PredictedLabels":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Scorecard:
    """Whole groups are resampled, since a night's recordings succeed or fail together.

    Two scorecards of the same recordings draw the same resamples, so their difference is paired.
    """

    def __init__(
        self,
        predictions: PredictedLabels,
        groups: np.ndarray,
        classes: Sequence[str],
        recordings: np.ndarray | None = None,
    ) -> None:
        self._predictions, self._classes = predictions, classes
        units = np.unique(groups[predictions.row], return_inverse=True)[1]
        self._by_group = units.max() + 1 >= MIN_GROUPS_TO_RESAMPLE
        if not self._by_group:  # the images of one recording still go together
            rows = predictions.row if recordings is None else recordings[predictions.row]
            units = np.unique(rows, return_inverse=True)[1]
        count, ones = units.max() + 1, np.ones(len(units))
        self._tables = [  # each (units, classes): support, named, hits, hits in the top five
            csr_array((values.astype(float), (units, columns)), shape=(count, len(classes)))
            for values, columns in (
                (ones, predictions.true),
                (ones, predictions.predicted),
                (predictions.true == predictions.predicted, predictions.true),
                (predictions.in_top5, predictions.true),
            )
        ]
        self.point = self._measures(np.ones((1, count)))[0]
        rng, even = np.random.default_rng(0), np.full(count, 1 / count)
        self.resampled = np.vstack(
            [
                self._measures(rng.multinomial(count, even, _RESAMPLES_AT_ONCE))
                for _ in range(RESAMPLES // _RESAMPLES_AT_ONCE)
            ]
        )

    def summary(self) -> dict[str, Any]:
        return dict(zip(MEASURES, self.point.tolist(), strict=True)) | {
            "intervals": dict(zip(MEASURES, map(_interval, self.resampled.T), strict=True))
        }

    def details(self) -> dict[str, Any]:
        row, true, predicted, _ = self._predictions
        seen = np.union1d(true, predicted)
        matrix = np.zeros((len(seen), len(seen)), int)
        np.add.at(matrix, (np.searchsorted(seen, true), np.searchsorted(seen, predicted)), 1)
        names = [self._classes[n] for n in seen]
        counts = zip(names, matrix.sum(1), matrix.sum(0), matrix.diagonal(), strict=True)
        per_class = [
            {
                "name": name,
                "recordings": int(support),
                "precision": hits / named if named else None,
                "recall": hits / support,
                "f1": 2 * hits / (support + named),
            }
            for name, support, named, hits in counts
            if support
        ]
        labels_a_row = np.bincount(row)[row]
        by_class = np.bincount(true, labels_a_row) / np.maximum(np.bincount(true), 1)
        return self.summary() | {
            "chance": min(float(by_class.sum()) / len(per_class) ** 2, 1.0),
            "tested": len(np.unique(row)),
            "resampled": "groups" if self._by_group else "recordings",
            "classes": names,
            "confusion": matrix.tolist(),
            "per_class": per_class,
        }

    def lead_over(self, other: "Scorecard") -> dict[str, Any]:
        """In balanced accuracy."""
        at = MEASURES.index("balanced_accuracy")
        gaps = self.resampled[:, at] - other.resampled[:, at]
        return {"lead": float(self.point[at] - other.point[at]), "lead_interval": _interval(gaps)}

    def _measures(self, weights: np.ndarray) -> np.ndarray:
        """(resamples, units) → (resamples, MEASURES), over the classes in each resample."""
        support, named, hits, top5 = (weights @ table for table in self._tables)
        total, present = support.sum(1), (support > 0).sum(1)
        recall, f1 = hits / np.maximum(support, 1), 2 * hits / np.maximum(support + named, 1)
        return np.column_stack(
            [hits.sum(1) / total, recall.sum(1) / present, f1.sum(1) / present, top5.sum(1) / total]
        )


def _interval(values: np.ndarray) -> list[float]:
    return np.percentile(values, [2.5, 97.5]).tolist()
