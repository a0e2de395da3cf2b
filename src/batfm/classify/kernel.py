"""Gaussian-process regression onto the classes. Its variance says how unfamiliar a recording is."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve, solve_triangular

from batfm.classify.examples import Examples

MAX_ANCHORS = 1200
_WIDTH, _RIDGE = 0.25, 0.05
_FEW = 10  # examples; a class with fewer is weighted as if it had this many
_ROWS_AT_ONCE = 4096


class Recipe(NamedTuple):
    embedding: float  # the weight of each in a distance
    measures: float
    copies: bool  # whether the noise-mixed copies are examples too


class Evidence(NamedTuple):
    regression: np.ndarray  # (recordings, classes)
    similarity: np.ndarray  # to each class's mean, which is steadier when examples are few
    novelty: np.ndarray  # (recordings,) from 0, at an example, to 1


@dataclass(frozen=True)
class Space:
    """Embeddings as directions from the examples' mean, beside the measures that tell classes."""

    centre: np.ndarray
    radius: np.ndarray
    measure_centre: np.ndarray
    measure_scale: np.ndarray

    @classmethod
    def of(cls, examples: Examples, recipe: Recipe) -> "Space":
        truth, measures = examples.truth, examples.measures
        shares = (truth / np.maximum(truth.sum(0), 1) / truth.any(0).sum()).astype(np.float32)
        weights = shares.sum(1)  # every class counts alike
        middle = weights @ measures
        spread = weights @ (measures - middle) ** 2 + 1e-4
        class_sums = shares.T @ (measures - middle)
        # The share of each measure's spread that lies between classes.
        between_classes = (class_sums**2).sum(0) * truth.any(0).sum() / spread
        scale = recipe.measures * np.sqrt(
            between_classes**2 / max((between_classes**2).sum(), 1e-12) / spread
        )
        centre = np.einsum("r,rd->d", weights, examples.embeddings[:, 0], dtype=np.float32)
        return cls(
            centre, np.full(1, recipe.embedding, np.float32), middle, scale.astype(np.float32)
        )

    def place(self, embeddings: np.ndarray, measures: np.ndarray) -> np.ndarray:
        centred = embeddings - self.centre
        centred *= self.radius / np.sqrt(np.einsum("rd,rd->r", centred, centred) + 1e-20)[:, None]
        return np.hstack([centred, (measures - self.measure_centre) * self.measure_scale])


@dataclass(frozen=True)
class Kernel:
    """Exact up to `MAX_ANCHORS` rows. Past that, all rows are fitted through a sample of them."""

    space: Space
    anchors: np.ndarray
    weights: np.ndarray  # (anchors, 2 × classes)
    whitening: np.ndarray  # (anchors, anchors)

    @classmethod
    def fit(cls, examples: Examples, recipe: Recipe) -> "Kernel":
        space = Space.of(examples, recipe)
        views = examples.embeddings.shape[1] if recipe.copies else 1
        embeddings = examples.embeddings[:, :views].reshape(len(examples) * views, -1)
        rows = space.place(embeddings, examples.measures.repeat(views, 0))
        truth = examples.truth.repeat(views, 0).astype(np.float32)
        rarity = 1 / np.maximum((truth * truth.sum(0)).max(1), _FEW * views)
        draws = np.random.default_rng(0).random(len(rows))
        is_copy = np.arange(len(rows)) % views > 0
        chosen = np.lexsort((draws / rarity, is_copy))[:MAX_ANCHORS]
        anchors, members = rows[chosen], truth[chosen]
        roots = np.sqrt(rarity / rarity.mean() / views, dtype=np.float64)[:, None]

        among = _similarity(anchors, anchors).astype(np.float64)
        identity = np.eye(len(anchors))
        normal = _RIDGE * (among + 1e-4 * identity)
        wanted = np.zeros((len(anchors), truth.shape[1]))
        for at in range(0, len(rows), _ROWS_AT_ONCE):
            part = slice(at, at + _ROWS_AT_ONCE)
            design = _similarity(rows[part], anchors) * roots[part]
            normal += design.T @ design
            wanted += design.T @ (truth[part] * roots[part])
        means = members / np.sqrt(np.maximum(((among @ members) * members).sum(0), 1e-12))
        weights = np.hstack([solve(normal, wanted, assume_a="sym"), means])
        lower = cholesky(among + _RIDGE * identity, lower=True)
        whitening = solve_triangular(lower, identity, lower=True).T
        return cls(space, anchors, weights.astype(np.float32), whitening.astype(np.float32))

    def evidence(self, embeddings: np.ndarray, measures: np.ndarray) -> Evidence:
        near = _similarity(self.space.place(embeddings, measures), self.anchors)
        explained = np.square(near @ self.whitening).sum(1)
        regression, similarity = np.hsplit(near @ self.weights, 2)
        return Evidence(regression, similarity, 1 - explained)


def _similarity(rows: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    lengths, anchor_lengths = (np.einsum("rd,rd->r", x, x) for x in (rows, anchors))
    return np.exp(-_WIDTH * (lengths[:, None] + anchor_lengths - 2 * rows @ anchors.T))
