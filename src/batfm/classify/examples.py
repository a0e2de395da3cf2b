"""Labelled features. A head keeps those that it was fitted to, so that more can be added later."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from batfm.classify.features import FeatureRows
from batfm.embedding.embedder import Embedding
from batfm.labels.labelled import truth_table
from batfm.taxa.codes import NOISE, canonical_names

SYNTHETIC = 0  # the group of the synthetic noise, which is never held out


@dataclass(frozen=True)
class Examples:
    classes: list[str]
    embeddings: np.ndarray  # (recordings, 1 + copies, dimensions) float16
    measures: np.ndarray
    has_calls: np.ndarray
    truth: np.ndarray  # (recordings, classes) bool
    groups: np.ndarray  # hashes, as int64
    paths: np.ndarray  # hashes, as int64
    sources: np.ndarray | None = None  # hashes of their recordings, if those are not the paths

    @classmethod
    def of(
        cls,
        features: Sequence[Embedding],
        labels: Sequence[list[str]],
        groups: Sequence[int],
        paths: Sequence[int],
        sources: Sequence[int],
    ) -> "Examples":
        hashes = (np.array(x, np.uint64).view(np.int64) for x in (groups, paths, sources))
        embeddings = np.stack([found.vectors for found in features])
        _, measures, has_calls = FeatureRows.of(features)
        classes, truth = _truth(labels)
        return cls(classes, embeddings, measures, has_calls, truth, *hashes)

    def __len__(self) -> int:
        return len(self.truth)

    def __add__(self, other: "Examples") -> "Examples":
        """Where one side has no copies, its recordings stand in for them."""
        parts = self, other
        views = max(part.embeddings.shape[1] for part in parts)
        classes, truth = _truth([*self.labels(), *other.labels()])
        return Examples(
            classes,
            np.concatenate([p.embeddings.repeat(views // p.embeddings.shape[1], 1) for p in parts]),
            np.concatenate([part.measures for part in parts]),
            np.concatenate([part.has_calls for part in parts]),
            truth,
            np.concatenate([part.groups for part in parts]),
            np.concatenate([part.paths for part in parts]),
            np.concatenate([part.recordings for part in parts]),
        )

    def take(self, rows: np.ndarray) -> "Examples":
        arrays = self.embeddings, self.measures, self.has_calls, self.truth, self.groups, self.paths
        return Examples(self.classes, *(array[rows] for array in (*arrays, self.recordings)))

    def labels(self) -> list[list[str]]:
        return [[self.classes[n] for n in np.flatnonzero(row)] for row in self.truth]

    @property
    def recordings(self) -> np.ndarray:
        """The pulse images of one have the same."""
        return self.paths if self.sources is None else self.sources

    @property
    def is_noise(self) -> np.ndarray:
        return self.truth @ (np.array(self.classes) == NOISE)


def _truth(labels: Sequence[list[str]]) -> tuple[list[str], np.ndarray]:
    """Examples from two labelled sets may spell a class in two ways."""
    name_of = canonical_names(chain.from_iterable(labels))
    classes = sorted(set(name_of.values()))
    return classes, truth_table([map(name_of.__getitem__, names) for names in labels], classes)
