"""Every recording's features in memory, by id, for similarity searches and quick refits."""

import numpy as np
import torch

from batfm.classify.features import FeatureRows
from batfm.embedding.embedder import Embedding

_SHORTLIST = 512


class Index:
    """Four kilobytes a recording. The caller holds a lock around `put`."""

    def __init__(self, dimensions: int) -> None:
        self._rows = FeatureRows(
            np.zeros((0, dimensions), np.float16), np.zeros((0, 0)), np.zeros(0, bool)
        )
        # One over each embedding's length, or zero for an empty row.
        self._scales: np.ndarray = np.zeros(0, np.float32)
        self._total, self._count = np.zeros(dimensions), 0

    def __contains__(self, number: int) -> bool:
        return number < len(self._scales) and bool(self._scales[number])

    def ids(self) -> list[int]:
        return np.flatnonzero(self._scales).tolist()

    def put(self, number: int, features: Embedding) -> None:
        if number >= len(self._scales):
            self._grow(number + 1024 + number // 2, len(features.measured))
        embedding = features.vectors[0].astype(np.float32)
        for array, value in zip(
            self._rows, (embedding, features.measured, features.has_calls), strict=True
        ):
            array[number] = value
        self._scales[number] = 1 / max(float(np.linalg.norm(embedding)), 1e-6)
        self._total += embedding
        self._count += 1

    def take(self, ids: list[int]) -> FeatureRows:
        return FeatureRows(*(array[ids] for array in self._rows))

    def similar(self, number: int, count: int) -> list[tuple[int, float]]:
        """The nearest by angle, as seen from the mean of all. Half precision makes a shortlist."""
        scales = self._scales
        embeddings = self._rows.embeddings[: len(scales)]
        query = (embeddings[number] * scales[number]).astype(np.float16)
        rough = (torch.from_numpy(embeddings) @ torch.from_numpy(query)).float().numpy() * scales
        rough[scales == 0] = rough[number] = -np.inf
        near = np.argpartition(-rough, min(_SHORTLIST, len(rough) - 1))[:_SHORTLIST]
        near = near[np.isfinite(rough[near])]
        centred = embeddings[[number, *near]] - (self._total / self._count).astype(np.float32)
        centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-12
        similarity = np.einsum("rd,d->r", centred[1:], centred[0])
        return [(int(near[n]), float(similarity[n])) for n in np.argsort(-similarity)[:count]]

    def _grow(self, size: int, measures: int) -> None:
        old, rows = self._rows, len(self._scales)
        embeddings = np.zeros((size, old.embeddings.shape[1]), np.float16)
        grown = FeatureRows(
            embeddings, np.zeros((size, measures), np.float32), np.zeros(size, bool)
        )
        for new, array in zip(grown, old, strict=True):
            new[:rows] = array if rows else 0
        self._rows = grown  # before the scales, so that a search never sees more of those
        self._scales = np.pad(self._scales, (0, size - rows))
