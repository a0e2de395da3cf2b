"""Grouped cross-validation: five 80/20 splits that keep each site-night on one side."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

FOLDS = 5


def joined_groups(groups: Sequence[str], recordings: Sequence[str]) -> list[str]:
    """Groups that hold images of one recording become one, under the first of their names."""
    group_of = dict(zip(recordings, groups, strict=True))
    pairs = {(x, group_of[y]) for x, y in zip(groups, recordings, strict=True) if x != group_of[y]}
    if not pairs:
        return list(groups)
    from scipy.cluster.hierarchy import DisjointSet  # slow to load, and seldom needed

    joined = DisjointSet(name for pair in pairs for name in pair)
    for pair in pairs:
        joined.merge(*pair)
    first = {name: names[0] for names in map(sorted, joined.subsets()) for name in names}
    return [first.get(group, group) for group in groups]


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


class CrossValidation(NamedTuple):
    folds: np.ndarray  # of each row
    tested: np.ndarray  # the rows whose classes all occur outside their fold
    is_grouped: bool


def cross_validation(
    truth: np.ndarray, groups: np.ndarray, recordings: np.ndarray, always_seen: Any = False
) -> CrossValidation:
    """For a model that must be fitted even to one night's labels.

    Groups stay whole, unless under half of the labelled rows could then be tested. In that case
    single `recordings` are held out. `always_seen` marks classes that have other examples too.
    """
    is_labelled = truth.any(1)
    for units in (groups, recordings):
        folds = grouped_folds(truth[:, truth.any(0)], units.astype(str))
        is_unseen = np.array(
            [~(truth[folds != fold].any(0) | always_seen) for fold in range(FOLDS)]
        )
        tested = np.flatnonzero(is_labelled & ~(truth & is_unseen[folds]).any(1))
        if 2 * len(tested) >= is_labelled.sum():
            break
    return CrossValidation(folds, tested, units is groups)
