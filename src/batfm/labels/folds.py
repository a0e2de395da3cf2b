"""Grouped 80/20 splits."""

from hashlib import blake2b

import numpy as np

FOLDS = 5


def grouped_folds(truth: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """A fold for each row of `truth`. A group stays whole, and classes spread as evenly as can be.

    It depends on neither the order of the lines nor any seed. Fold 0 is the fairest single test:
    the most classes on both sides, then the size nearest a fifth.
    """
    if not truth.any():
        return np.zeros(len(truth), int)
    names, g = np.unique(groups, return_inverse=True)
    counts = np.zeros((len(names), truth.shape[1]))
    rows, classes = np.nonzero(truth)
    np.add.at(counts, (g[rows], classes), 1)
    shares = counts / counts.sum(0)  # of each class, in each group
    shuffled = [blake2b(name.encode(errors="replace"), digest_size=8).digest() for name in names]
    held = np.zeros((FOLDS, truth.shape[1]))
    fold_of, sizes = np.empty(len(names), int), np.zeros(FOLDS)
    for group in np.lexsort((shuffled, -shares.max(1))):
        fold = fold_of[group] = np.lexsort((sizes, (held * shares[group]).sum(1)))[0]
        held[fold] += shares[group]
        sizes[fold] += counts[group].sum()
    testable = ((held > 0) & (held < 1 - 1e-9)).sum(1)
    ranking = np.lexsort((abs(sizes - len(rows) / FOLDS), -testable))
    return np.argsort(ranking)[fold_of][g]
