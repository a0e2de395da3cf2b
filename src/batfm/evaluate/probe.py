"""`probe`: how well simple classifiers on frozen embeddings name recordings from new groups."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from batfm.errors import BatfmError
from batfm.evaluate.features import ENCODER, Features, baseline_encoders, features_of
from batfm.evaluate.labelled import LabelledSet, TooFewLabels, labelled_set
from batfm.evaluate.scoring import linear_tally, score
from batfm.labels.folds import FOLDS
from batfm.manifests.inputs import InputPaths
from batfm.manifests.ledger import LEDGER_NAME
from batfm.models.encoder import Encoder
from batfm.models.loading import Model, load
from batfm.progress import say, track
from batfm.reports.report import report
from batfm.runs.folder import PROBE_VERSION
from batfm.storage.atomic import PathLike, write_json


def probe(
    model: Model,
    manifest: InputPaths,
    out: PathLike,
    *,
    target: str = "label",
    group_by: str | None = None,
    folds: int = FOLDS,
    baselines: bool = True,
    time_expansion: float | None = None,
    accelerator: str = "auto",
    precision: str = "auto",
) -> dict[str, Any]:
    """Write `probe.json` and `report.html` under `out`, and return the former's contents.

    Each of the `folds` is a grouped 80/20 split. With all five, every recording is tested once.
    """
    if not 1 <= folds <= FOLDS:
        raise BatfmError(f"folds must be from 1 to {FOLDS}, not {folds}")
    labelled = labelled_set(manifest, target, group_by)
    encoder = load(model, accelerator=accelerator, precision=precision)
    name = encoder.config.backbone if isinstance(model, Encoder) else os.fspath(model)
    others, missing = baseline_encoders(encoder) if baselines else ({}, {})
    for cause in missing.values():
        say(f"A baseline is left out: {cause}")
    found = features_of(encoder, others, labelled, Path(out, LEDGER_NAME), time_expansion)
    result = score_probe(found, labelled, folds, encoder.trained_on)
    result |= {"model": name, "missing_baselines": missing}
    write_json(Path(out, "probe.json"), result)
    report([], Path(out, "report.html"), probes=[result])
    return result


def score_probe(
    found: Features, labelled: LabelledSet, folds: int, trained_on: np.ndarray | None
) -> dict[str, Any]:
    identities, usable = found.identities, found.usable > 0
    count, unreadable = len(usable), int((~usable).sum())
    if not np.isfinite(found.sets[ENCODER]).all():
        raise BatfmError("the encoder gives embeddings that are not finite")

    # A copy under another name or group would be tested on itself.
    distinct = np.zeros(count, bool)
    distinct[np.unique(identities[:, 1], return_index=True)[1]] = True
    keep = usable & distinct
    task = labelled.task.take(keep)
    if not task.can_be_scored(folds):
        raise TooFewLabels(
            "too few labels for a probe: fewer than two classes have readable, distinct "
            f"recordings on both sides of the split ({unreadable} could not be read)"
        )
    scores, tallies = {}, {}
    for name, table in track(found.sets.items(), "Scoring", len(found.sets)):
        scores[name], tallies[name] = score(table[keep], task, folds)
        scores[name]["recorder"] = _recorder_probe(table, labelled, keep, folds)
    ours = scores.pop(ENCODER)
    left_out = {"unreadable": unreadable, "copy of another": int((usable & ~distinct).sum())}
    scored = {row["name"] for row in ours["per_class"]}
    return {
        "format_version": PROBE_VERSION,
        "target": labelled.target,
        "manifest": ", ".join(labelled.inputs.named),
        "split_id": labelled.split_id,
        "folds": folds,
        "recordings": int(keep.sum()),
        "multi_label_recordings": int((task.truth.sum(1) > 1).sum()),
        "groups": len(set(task.groups)),
        "in_training_shards": _overlap(identities[keep], trained_on),
        "left_out": labelled.left_out | {why: n for why, n in left_out.items() if n},
        "unscored_classes": sorted({*labelled.unscored_classes, *task.classes} - scored),
        **ours,
        "baselines": {
            name: theirs | tallies[ENCODER].lead_over(tallies[name])
            for name, theirs in scores.items()
        },
    }


def _recorder_probe(
    features: np.ndarray, labelled: LabelledSet, keep: np.ndarray, folds: int
) -> dict[str, Any] | None:
    if not labelled.recorders or not (task := labelled.recorders.take(keep)).can_be_scored(folds):
        return None
    details = linear_tally(features[keep], task, folds).details()
    wanted = ("balanced_accuracy", "chance", "intervals", "tested")
    return {key: details[key] for key in wanted} | {"grouped": labelled.recorders_grouped}


def _overlap(identities: np.ndarray, trained_on: np.ndarray | None) -> int | None:
    """Recordings match by path or by content, so copies and precomputed images count too."""
    if trained_on is None:
        return None
    by_path, by_content = (np.isin(identities[:, n], trained_on[:, n]) for n in range(2))
    return int((by_path | by_content).sum())
