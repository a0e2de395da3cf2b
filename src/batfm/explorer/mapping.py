"""Embeddings → a few dimensions, a map, and clusters."""

import math
import warnings

import numpy as np
from sklearn.cluster import HDBSCAN
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from batfm.explorer.config import ClustersConfig, MapConfig
from batfm.progress import say

UNCLUSTERED = -1
_COMPONENTS = 48
_FEWEST_FOR_UMAP = 30
_MOST_FOR_EXACT_NEIGHBOURS = 120_000  # up to here, quicker than compiling the approximate search
_MOST_FITTED = 20_000  # HDBSCAN's time grows with the square of this
_MIXTURE_BLUR = 0.001  # of the variance; without it, every kink in the map becomes a component
_MIXTURE_SIZES = (1, 2, 3, 4, 6, 8, 10, 12, 15, 18, 22, 27, 33, 40)


def reduced(vectors: np.ndarray, seed: int) -> np.ndarray:
    """Principal components, as directions from the mean."""
    sample = vectors[_sample(len(vectors), seed)].astype(np.float32)
    if not np.ptp(sample, axis=0).any():
        return np.zeros((len(vectors), 2), np.float32)
    pca = PCA(min(_COMPONENTS, *sample.shape), svd_solver="randomized", random_state=seed).fit(
        sample
    )
    parts = np.array_split(vectors, len(vectors) // 4096 + 1)
    return normalize(np.vstack([pca.transform(part.astype(np.float32)) for part in parts]))


def layout(points: np.ndarray, config: MapConfig, seed: int) -> np.ndarray:
    """(chunks, 2). Equal chunks, such as silent ones, would crowd out each other's neighbours."""
    distinct, copies = np.unique(points.round(5), axis=0, return_inverse=True)
    if len(distinct) < _FEWEST_FOR_UMAP:
        return points[:, :2]
    say(f"Mapping {len(points):,} chunks. The first time, UMAP takes half a minute to compile.")
    from umap.umap_ import UMAP

    count, neighbours = min(config.neighbours, len(distinct) // 3), (None, None, None)
    if len(distinct) <= _MOST_FOR_EXACT_NEIGHBOURS:
        distances, rows = NearestNeighbors(n_neighbors=count).fit(distinct).kneighbors(distinct)
        neighbours = rows, distances.astype(np.float32), None
    with warnings.catch_warnings(action="ignore"):  # of `transform`, and of threads under a seed
        umap = UMAP(
            count,
            min_dist=config.min_distance,
            random_state=seed,
            init="pca",
            precomputed_knn=neighbours,
            force_approximation_algorithm=True,
        )
        return umap.fit_transform(distinct)[copies.ravel()]


def clusters(places: np.ndarray, config: ClustersConfig, seed: int) -> np.ndarray:
    """Numbered from the largest. Past `_MOST_FITTED`, a chunk joins its nearest fitted one."""
    sample = places[rows := _sample(len(places), seed)].astype(np.float64)
    if len(np.unique(sample, axis=0)) < 4:
        return np.zeros(len(places), int)
    if config.method == "gmm":
        sizes = (
            [config.count]
            if config.count
            else [n for n in _MIXTURE_SIZES if n <= max(len(sample) // 10, 1)]
        )
        blur = _MIXTURE_BLUR * sample.var(0).sum()
        mixtures = [
            GaussianMixture(min(n, len(sample)), reg_covar=blur, random_state=seed) for n in sizes
        ]
        with warnings.catch_warnings(action="ignore"):  # a mixture that is still moving will do
            mixtures = [mixture.fit(sample) for mixture in mixtures]
        found = min(mixtures, key=lambda mixture: mixture.bic(sample)).predict(places)
    else:
        size = (config.min_size or max(math.sqrt(len(places)) / 2, 3)) * len(rows) / len(places)
        size = min(max(round(size), 2), len(rows))
        found = HDBSCAN(size, min(size // 2 + 1, 25), copy=True).fit_predict(sample)
        if len(rows) < len(places):
            found = found[NearestNeighbors(n_neighbors=1).fit(sample).kneighbors(places)[1][:, 0]]
    ranks = np.argsort(np.argsort(-np.bincount(found[found >= 0], minlength=1), kind="stable"))
    return np.where(found >= 0, ranks[found], UNCLUSTERED)


def typical(
    points: np.ndarray, members: np.ndarray, recordings: np.ndarray, count: int
) -> list[int]:
    """The members nearest to their mean, each from another recording."""
    nearest = members[np.argsort(-points[members] @ points[members].mean(0), kind="stable")]
    firsts = np.unique(recordings[nearest], return_index=True)[1]
    return nearest[np.sort(firsts)[:count]].tolist()


def _sample(count: int, seed: int) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).permutation(count)[:_MOST_FITTED])
