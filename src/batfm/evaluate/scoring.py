"""Score sets of features side by side, on the same grouped splits."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from batfm.evaluate.classifiers import directions, few_shot, linear, neighbours, standardised
from batfm.evaluate.scorecard import PredictedLabels, Scorecard

SHOTS = (1, 5, 35)
EPISODES = 10


@dataclass(frozen=True)
class Task:
    """What to predict for each recording, and how the recordings are split."""

    classes: list[str]
    truth: np.ndarray  # (recordings, classes) bool
    groups: np.ndarray
    folds: np.ndarray
    sources: np.ndarray | None = None  # the recording of each row, where rows may be images

    @property
    def recordings(self) -> np.ndarray:
        return np.arange(len(self.truth)) if self.sources is None else self.sources

    def take(self, rows: np.ndarray) -> "Task":
        arrays = self.truth, self.groups, self.folds, self.recordings
        return Task(self.classes, *(array[rows] for array in arrays))

    def splits(self, count: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Training rows, test rows and classes. Nothing can name a class that it never saw."""
        for fold in range(count):
            is_known = self.truth[self.folds != fold].any(0)
            train = np.flatnonzero((self.folds != fold) & self.truth.any(1))
            test = np.flatnonzero((self.folds == fold) & self.truth[:, is_known].any(1))
            if len(test):
                yield train, test, np.flatnonzero(is_known)

    def can_be_scored(self, count: int) -> bool:
        tested: set[int] = set()
        for _, test, known in self.splits(count):
            tested.update(known[self.truth[test][:, known].any(0)])
        return len(tested) >= 2


def linear_scorecard(features: np.ndarray, task: Task, folds: int) -> Scorecard:
    return _scorecards(features, task, folds, linear_only=True)["linear"]


def score(features: np.ndarray, task: Task, folds: int) -> tuple[dict[str, Any], Scorecard]:
    """The linear scores, with `knn` and `few_shot` inside them; and the linear scorecard."""
    scorecards = _scorecards(features, task, folds, linear_only=False)
    counts = np.array([task.truth[train].sum(0) for train, _, _ in task.splits(folds)])
    fewest = np.where(counts > 0, counts, np.inf).min(0)
    by_shots: dict[str, Any] = {}
    for shots in SHOTS:
        short = [name for name, n in zip(task.classes, fewest, strict=True) if n < shots]
        by_shots[str(shots)] = scorecards[str(shots)].summary() | {"short_classes": short}
    scores = scorecards["linear"].details() | {
        "knn": scorecards["knn"].details(),
        "few_shot": by_shots,
    }
    return scores, scorecards["linear"]


def _scorecards(
    features: np.ndarray, task: Task, folds: int, linear_only: bool
) -> dict[str, Scorecard]:
    """Test each fold on classifiers fitted to the rest, and pool the results."""
    parts = defaultdict(list)
    for train, test, known in task.splits(folds):
        seen, unseen = standardised(features[train], features[test])
        truth, wanted = torch.from_numpy(task.truth[train][:, known]), task.truth[test][:, known]
        for name, scores in _classify(seen, truth, unseen, linear_only):
            found = PredictedLabels.of(scores.numpy(), wanted, test)
            parts[name].append(
                found._replace(true=known[found.true], predicted=known[found.predicted])
            )
    return {
        name: Scorecard(PredictedLabels.pooled(p), task.groups, task.classes, task.recordings)
        for name, p in parts.items()
    }


def _classify(
    train: torch.Tensor, truth: torch.Tensor, test: torch.Tensor, linear_only: bool
) -> Iterator[tuple[str, torch.Tensor]]:
    yield "linear", linear(train, truth, test)
    if not linear_only:
        train, test = directions(train), directions(test)
        yield "knn", neighbours(train, truth, test)
        for shots in SHOTS:
            for episode in range(EPISODES):
                yield str(shots), few_shot(train, truth, test, shots, episode)
