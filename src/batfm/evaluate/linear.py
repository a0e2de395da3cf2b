"""The linear probe's arithmetic: grouped 80/20 splits, the fit, and the scores."""

from collections import Counter
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cross_entropy

FOLDS = 5
_L2 = 1.0
_MAX_ITERATIONS = 100


def grouped_folds(labels: Sequence[str], groups: Sequence[str]) -> np.ndarray:
    """A fold for each recording. A group stays whole, and classes spread as evenly as they can.

    It depends on neither the order of the lines nor any seed. Fold 0 is the fairest single test:
    the most classes on both sides, then the size nearest a fifth.
    """
    classes, y = np.unique(labels, return_inverse=True)
    names, g = np.unique(groups, return_inverse=True)
    counts = np.zeros((len(names), len(classes)))
    np.add.at(counts, (g, y), 1)
    shares = counts / counts.sum(0)  # of each class, in each group
    shuffled = [blake2b(name.encode(errors="replace"), digest_size=8).digest() for name in names]
    held = np.zeros((FOLDS, len(classes)))
    fold_of, sizes = np.empty(len(names), int), np.zeros(FOLDS)
    for group in np.lexsort((shuffled, -shares.max(1))):
        fold = fold_of[group] = np.lexsort((sizes, (held * shares[group]).sum(1)))[0]
        held[fold] += shares[group]
        sizes[fold] += counts[group].sum()
    testable = ((held > 0) & (held < 1 - 1e-9)).sum(1)
    ranking = np.lexsort((abs(sizes - len(y) / FOLDS), -testable))
    return np.argsort(ranking)[fold_of][g]


def fit_predict(train_x: np.ndarray, train_y: np.ndarray, test_x: np.ndarray) -> np.ndarray:
    """Class-balanced, L2-regularised logistic regression on standardised features."""
    classes, y = np.unique(train_y, return_inverse=True)
    mean, sd = train_x.mean(0), train_x.std(0)
    # A feature that is all but constant in training must not blow up on a new recording.
    scale = 1 / np.maximum(sd, max(0.01 * float(sd.mean()), 1e-30))
    x, targets = torch.from_numpy((train_x - mean) * scale), torch.from_numpy(y)
    balance = torch.from_numpy(len(y) / len(classes) / np.bincount(y)).to(x.dtype)
    with torch.enable_grad():
        weights = x.new_zeros(x.shape[1], len(classes), requires_grad=True)
        bias = x.new_zeros(len(classes), requires_grad=True)
        solver = torch.optim.LBFGS(
            [weights, bias],
            max_iter=_MAX_ITERATIONS,
            history_size=10,
            line_search_fn="strong_wolfe",
        )

        def objective() -> torch.Tensor:
            solver.zero_grad()
            misfit = cross_entropy(x @ weights + bias, targets, balance, reduction="sum")
            loss = (misfit + _L2 / 2 * weights.square().sum()) / len(y)
            loss.backward()
            return loss

        solver.step(objective)
    scores = torch.from_numpy((test_x - mean) * scale) @ weights.detach() + bias.detach()
    return classes[scores.argmax(1).numpy()]


def score(x: np.ndarray, labels: np.ndarray, folds: np.ndarray, tested: int) -> dict[str, Any]:
    """Test each of the first `tested` folds on a probe fitted to the rest, and pool the results."""
    confusion: Counter[tuple[str, str]] = Counter()
    for fold in range(tested):
        train = folds != fold
        test = ~train & np.isin(labels, labels[train])  # nothing can name a class it never saw
        if test.any():
            guesses = fit_predict(x[train], labels[train], x[test])
            confusion.update(zip(labels[test].tolist(), guesses.tolist(), strict=True))
    classes = sorted({name for pair in confusion for name in pair})
    matrix = np.array([[confusion[true, guess] for guess in classes] for true in classes])
    support = matrix.sum(1)
    recall = matrix.diagonal()[support > 0] / support[support > 0]
    return {
        "accuracy": float(matrix.trace() / matrix.sum()),
        "balanced_accuracy": float(recall.mean()),
        "chance": 1 / len(recall),
        "tested": int(matrix.sum()),
        "classes": classes,
        "confusion": matrix.tolist(),
    }
