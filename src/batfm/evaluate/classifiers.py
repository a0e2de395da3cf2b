"""Classifiers on frozen features. Each gives a score for every test row and class.

`truth` is (rows, classes) and boolean; a row may have several classes. Every class counts alike,
however rare.
"""

import numpy as np
import torch
from torch.nn.functional import normalize

NEIGHBOURS = 20
MAX_CANDIDATES = 20_000  # training rows that a neighbour search compares with
_VOTE_TEMPERATURE = 0.07
_L2 = 1.0
_MAX_ITERATIONS = 100


def standardised(train: np.ndarray, test: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
    mean, sd = train.mean(0), train.std(0)
    # A feature that is all but constant in training must not blow up on a new recording.
    scale = 1 / np.maximum(sd, max(0.01 * float(sd.mean()), 1e-30))
    return torch.from_numpy((train - mean) * scale), torch.from_numpy((test - mean) * scale)


def directions(x: torch.Tensor) -> torch.Tensor:
    """Unit vectors. The added constant keeps the lengths of a few features from being lost."""
    return normalize(torch.cat([x, x.new_ones(len(x), 1)], dim=1))


def linear(train: torch.Tensor, truth: torch.Tensor, test: torch.Tensor) -> torch.Tensor:
    """L2-regularised logistic regression."""
    targets = _balanced(truth) * (len(truth) / truth.shape[1])
    mass = targets.sum(1, keepdim=True)
    weights, bias = train.new_zeros(train.shape[1], truth.shape[1]), train.new_zeros(truth.shape[1])
    solver = torch.optim.LBFGS(
        [weights, bias], max_iter=_MAX_ITERATIONS, history_size=10, line_search_fn="strong_wolfe"
    )

    def objective() -> torch.Tensor:
        logs = torch.addmm(bias, train, weights).log_softmax(1)
        slopes = (logs.exp() * mass - targets) / len(train)
        weights.grad = torch.addmm(weights, train.T, slopes, beta=_L2 / len(train))
        bias.grad = slopes.sum(0)
        return (_L2 / 2 * weights.square().sum() - (logs * targets).sum()) / len(train)

    solver.step(objective)
    return torch.addmm(bias, test, weights)


def neighbours(train: torch.Tensor, truth: torch.Tensor, test: torch.Tensor) -> torch.Tensor:
    """Votes of the nearest unit vectors, the nearer weighing more."""
    if len(train) > MAX_CANDIDATES:  # thin out the common classes
        draws = torch.rand(len(train), generator=torch.Generator().manual_seed(0))
        kept = (draws / _balanced(truth).sum(1)).argsort()[:MAX_CANDIDATES]
        train, truth = train[kept], truth[kept]
    votes, scores = _balanced(truth), []
    for rows in test.split(1024):
        similarity, nearest = (rows @ train.T).topk(min(NEIGHBOURS, len(train)))
        weights = (similarity / _VOTE_TEMPERATURE).softmax(1)
        scores.append(torch.einsum("rn,rnc->rc", weights, votes[nearest]))
    return torch.cat(scores)


def few_shot(
    train: torch.Tensor, truth: torch.Tensor, test: torch.Tensor, shots: int, seed: int
) -> torch.Tensor:
    """The nearest class mean, from up to `shots` examples of each class drawn at random."""
    rng = np.random.default_rng(seed)
    drawn = (rng.permutation(np.flatnonzero(column))[:shots] for column in truth.numpy().T)
    return test @ normalize(torch.stack([train[rows].mean(0) for rows in drawn])).T


def _balanced(truth: torch.Tensor) -> torch.Tensor:
    """Each row shared out among its classes, and each class then summing to one."""
    shares = truth / truth.sum(1, keepdim=True)
    return shares / shares.sum(0).clamp(min=1e-9)
