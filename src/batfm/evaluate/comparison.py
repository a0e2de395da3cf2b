"""Features of one or more models → the contents of `probe.json`."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np

from batfm.errors import BatfmError
from batfm.evaluate.features import ENCODER, Features
from batfm.evaluate.scoring import linear_scorecard, score
from batfm.evaluate.tasks import ProbeSet
from batfm.labels.labelled import TooFewLabels
from batfm.progress import track
from batfm.runs.probes import PROBE_VERSION


def score_probe(
    found: Features, probed: ProbeSet, folds: int, trained_on: np.ndarray | None
) -> dict[str, Any]:
    """Of one encoder and its baselines."""
    lacking = {"unreadable": int((found.usable == 0).sum())}
    return compare({"the encoder": found}, probed, folds, {"the encoder": trained_on}, lacking)


def compare(
    found: Mapping[str, Features],
    probed: ProbeSet,
    folds: int,
    trained_on: Mapping[str, np.ndarray | None],
    lacking: Mapping[str, int],
) -> dict[str, Any]:
    """Score every model on the recordings that all have. The first one's scores are on top.

    `lacking` counts, by reason, the recordings that some model has no features of.
    """
    for name, features in found.items():
        if not np.isfinite(features.sets[ENCODER]).all():
            raise BatfmError(f"{name} gives embeddings that are not finite")
    usable = np.all([features.usable > 0 for features in found.values()], axis=0)
    keep = _without_copies(usable, found)
    task = probed.task.take(keep)
    left_out = {**lacking, "copy of another": int((usable & ~keep).sum())}
    left_out = {why: count for why, count in left_out.items() if count}
    if not task.can_be_scored(folds):
        reasons = "".join(f"; {why}: {count}" for why, count in left_out.items())
        raise TooFewLabels(
            "too few labels for a probe: fewer than two classes have readable, distinct "
            f"recordings on both sides of the split{reasons}"
        )
    tables = {name: features.sets[ENCODER] for name, features in found.items()}
    baselines = {k: x for each in found.values() for k, x in each.sets.items() if k != ENCODER}
    scores, scorecards = {}, {}
    for name, table in track((tables | baselines).items(), "Scoring", len(tables | baselines)):
        scores[name], scorecards[name] = score(np.asarray(table[keep]), task, folds)
        scores[name]["recorder"] = _recorder_probe(table, probed, keep, folds)
        if name in found:
            seen = _overlap(found[name].identities[keep], trained_on[name])
            scores[name]["in_training_shards"] = seen
    first, *others = found
    with_lead = {x: scores[x] | scorecards[first].lead_over(scorecards[x]) for x in scores}
    scored = {row["name"] for row in scores[first]["per_class"]}
    return {
        "format_version": PROBE_VERSION,
        "target": probed.target,
        "manifest": str(probed.inputs),
        "split_id": probed.split_id,
        "recordings_id": probed.recordings_id(keep),
        "folds": folds,
        "recordings": int(keep.sum()),
        "source_recordings": len(set(task.recordings)),
        "multi_label_recordings": int((task.truth.sum(1) > 1).sum()),
        "groups": len(set(task.groups)),
        "left_out": probed.left_out | left_out,
        "unscored_classes": sorted({*probed.unscored_classes, *task.classes} - scored),
        **scores[first],
        "baselines": {name: with_lead[name] for name in baselines},
        "others": {name: with_lead[name] for name in others},
        "differences": [
            {"of": name, "over": other, **scorecards[name].lead_over(scorecards[other])}
            for name, other in combinations(scorecards, 2)
            if others and name in found
        ],
    }


def _without_copies(usable: np.ndarray, found: Mapping[str, Features]) -> np.ndarray:
    """A copy under another name or group would be tested on itself."""
    rows = np.flatnonzero(usable)
    for features in found.values():
        rows = rows[np.sort(np.unique(features.identities[rows, 1], return_index=True)[1])]
    return np.isin(np.arange(len(usable)), rows)


def _recorder_probe(
    features: np.ndarray, probed: ProbeSet, keep: np.ndarray, folds: int
) -> dict[str, Any] | None:
    if not probed.recorders or not (task := probed.recorders.take(keep)).can_be_scored(folds):
        return None
    details = linear_scorecard(np.asarray(features[keep]), task, folds).details()
    wanted = ("balanced_accuracy", "chance", "intervals", "tested")
    return {key: details[key] for key in wanted} | {"grouped": probed.recorders_grouped}


def _overlap(identities: np.ndarray, trained_on: np.ndarray | None) -> int | None:
    """Recordings match by path or by content, so copies and precomputed images count too."""
    if trained_on is None:
        return None
    by_path, by_content = (np.isin(identities[:, n], trained_on[:, n]) for n in range(2))
    return int((by_path | by_content).sum())
