"""Metrics that show an embedding collapsing."""

import math

import torch
from lightly.utils.debug import std_of_l2_normalized
from torch import Tensor


def embedding_std(embeddings: Tensor) -> float:
    return float(std_of_l2_normalized(embeddings))


def effective_rank(embeddings: Tensor) -> float:
    """The exponential of the entropy of the covariance's eigenvalues. At most rows − 1."""
    centred = embeddings.double() - embeddings.double().mean(0)
    variances = torch.linalg.svdvals(centred) ** 2
    if variances.sum() < 1e-12:
        return 1.0
    return math.exp(torch.special.entr(variances / variances.sum()).sum())
