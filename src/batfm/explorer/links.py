"""Missing recording–species links, predicted three ways and scored on links that were held out."""

from typing import Any

import numpy as np
import torch
from scipy.special import softmax
from sklearn.metrics import average_precision_score

from batfm.evaluate.classifiers import linear, standardised
from batfm.evaluate.scorecard import PredictedLabels, Scorecard
from batfm.explorer.graph import SPECIES, Edges
from batfm.labels.folds import cross_validation
from batfm.labels.labelled import TooFewLabels

TRANSFORMER, PROBE, SITE_FREQUENCY = "graph transformer", "linear probe", "site frequency"
FEWEST_LABELLED, MAX_SPECIES = 30, 300
_MOST_PROBED = 20_000


def predict_links(
    vectors: np.ndarray,
    points: np.ndarray,
    graph: dict[str, Edges],
    groups: np.ndarray,
    steps: int,
    seed: int,
) -> dict[str, Any]:
    """`vectors` and `points` are each recording's embedding, whole and reduced.

    The links of a fifth of the labelled recordings are held out, in whole `groups` if they can be.
    """
    species = graph.get(SPECIES)
    labelled = np.unique(species.table.recording) if species else np.empty(0, int)
    if not species or not 2 <= len(species.names) <= MAX_SPECIES or len(labelled) < FEWEST_LABELLED:
        raise TooFewLabels(
            f"Predicting links takes {FEWEST_LABELLED} labelled recordings, "
            f"of 2 to {MAX_SPECIES} species."
        )
    from batfm.explorer.transformer import transformer_scores  # PyTorch Geometric is slow to load

    truth = np.zeros((len(points), len(species.names)), bool)
    truth[species.table.recording, species.table.node] = True
    split = cross_validation(truth[labelled], groups[labelled], labelled)
    held, known = labelled[split.folds == 0], labelled[split.folds > 0]
    known = np.random.default_rng(seed).permutation(known)
    units = groups[held] if split.is_grouped else held
    missing = np.setdiff1d(np.flatnonzero(vectors.any(1)), labelled)
    wanted, tested = np.concatenate([held, missing]), truth[held]
    truth[held] = False
    table = species.table[species.table.recording.isin(known)]
    seen = graph | {SPECIES: Edges(species.names, table)}
    scores = {
        TRANSFORMER: transformer_scores(points, seen, truth, known, wanted, steps, seed),
        PROBE: _probe(vectors, truth, known[:_MOST_PROBED], wanted),
        SITE_FREQUENCY: _site_frequency(graph.get("site"), truth, wanted),
    }
    scorecards = {
        name: Scorecard(
            PredictedLabels.of(found[: len(held)], tested, np.arange(len(held))),
            units,
            species.names,
        )
        for name, found in scores.items()
    }
    rows = [
        {"model": name, "held_out_links": int(tested.sum()), **scorecards[name].summary()}
        | {
            "average_precision": float(
                average_precision_score(tested.ravel(), found[: len(held)].ravel())
            )
        }
        for name, found in scores.items()
    ]
    predicted: dict[str, Any] = {"recording": missing.tolist()}
    for name, found in scores.items():
        column, found = name.replace(" ", "_"), found[len(held) :]
        predicted[f"{column}_species"] = [species.names[n] for n in found.argmax(1)]
        predicted[f"{column}_score"] = found.max(1).tolist()
    return {"scores": rows, "verdict": _verdict(scorecards), "predicted": predicted}


def _probe(
    vectors: np.ndarray, truth: np.ndarray, known: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """The probe is affine, so its scores at zero and along each axis give those of any row."""
    axes = np.eye(vectors.shape[1] + 1, vectors.shape[1], -1, np.float32)
    train, axes_seen = standardised(vectors[known].astype(np.float32), axes)
    logits = linear(train, torch.from_numpy(truth[known]), axes_seen).double().numpy()
    parts = np.array_split(wanted, len(wanted) // 4096 + 1)
    return softmax(
        np.vstack([vectors[rows] @ (logits[1:] - logits[0]) for rows in parts]) + logits[0], 1
    )


def _site_frequency(sites: Edges | None, truth: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """How often each species was labelled at the recording's site, with one more vote for all."""
    site_of = np.full(len(truth), -1)
    if sites:
        site_of[sites.table.recording] = sites.table.node
    counts = np.zeros((site_of.max() + 2, truth.shape[1]))
    np.add.at(counts, site_of, truth)
    counts += truth.sum(0) / truth.sum()
    return (counts / counts.sum(1, keepdims=True))[site_of[wanted]]


def _verdict(scorecards: dict[str, Scorecard]) -> str:
    parts = []
    for name in (PROBE, SITE_FREQUENCY):
        found = scorecards[TRANSFORMER].lead_over(scorecards[name])
        lead, (low, high) = 100 * found["lead"], (100 * x for x in found["lead_interval"])
        verb = "beats" if lead > 0 else "loses to" if lead < 0 else "ties with"
        caveat = ", which may be chance" if lead and low <= 0 <= high else ""
        parts.append(
            f"{verb} the {name}{'' if name == PROBE else ' baseline'} "
            f"({lead:+.1f} points, 95% interval {low:+.1f} to {high:+.1f}{caveat})"
        )
    return f"In balanced accuracy, the graph transformer {', and '.join(parts)}."
