"""`probe`: how well simple classifiers on frozen embeddings name recordings from new groups."""

import os
from typing import Any

import numpy as np

from batfm.errors import BatfmError
from batfm.evaluate.features import (
    ENCODER,
    Features,
    baseline_encoders,
    features_of,
    probe_embedder,
)
from batfm.evaluate.scoring import linear_scorecard, score
from batfm.evaluate.tasks import ProbeSet, probe_set
from batfm.labels.folds import FOLDS
from batfm.labels.labelled import TooFewLabels
from batfm.manifests.inputs import InputPaths, Inputs
from batfm.manifests.job import Job
from batfm.models.encoder import Encoder
from batfm.models.loading import Model, load
from batfm.progress import say, track
from batfm.reports.report import report_page
from batfm.runs.folder import PROBE_VERSION
from batfm.storage.atomic import PathLike, local, write_json, write_text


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
    """Score an encoder on groups that its classifiers have not seen, and return the scores.

    Args:
        model: An `Encoder`, a run folder, a checkpoint, an exported folder, `hf:OWNER/NAME`,
            `random:BACKBONE` or `imagenet:BACKBONE`.
        manifest: A manifest of labelled recordings.
        out: The folder for `probe.json` and `report.html`.
        target: The manifest key that holds the labels.
        group_by: The manifest key whose values stay on one side of a split. By default `group`,
            else site and night.
        folds: How many of the five grouped 80/20 splits to pool. With all, every recording is
            tested once.
        baselines: Also score random weights, ImageNet's and call parameters.
        time_expansion: The factor for files that are too slow for bats and do not state one.
        accelerator: `auto`, `cpu` or `cuda`.
        precision: `auto`, `bf16` or `fp32`. `auto` is bf16 where the hardware has it.
    """
    if not 1 <= folds <= FOLDS:
        raise BatfmError(f"folds must be from 1 to {FOLDS}, not {folds}")
    inputs, folder = Inputs(manifest, time_expansion), local(out)
    job = Job.of_folder("probe", inputs, folder, "probe.json", "report.html")
    probed = probe_set(inputs, target, group_by)
    encoder = load(model, accelerator=accelerator, precision=precision)
    name = encoder.config.backbone if isinstance(model, Encoder) else os.fspath(model)
    others, missing = baseline_encoders(encoder) if baselines else ({}, {})
    for cause in missing.values():
        say(f"A baseline is left out: {cause}")
    with job:
        results = probe_embedder(encoder, others, probed, uses_cache=True).run(job, probed.entries)
        found = features_of(job.sift(results), probed, encoder.dimensions, others)
        result = score_probe(found, probed, folds, encoder.trained_on)
        result |= {"model": name, "missing_baselines": missing}
        write_json(job.stage(folder / "probe.json"), result)
        write_text(job.stage(folder / "report.html"), report_page([], [result]))
    return result


def score_probe(
    found: Features, probed: ProbeSet, folds: int, trained_on: np.ndarray | None
) -> dict[str, Any]:
    identities, usable = found.identities, found.usable > 0
    count, unreadable = len(usable), int((~usable).sum())
    if not np.isfinite(found.sets[ENCODER]).all():
        raise BatfmError("the encoder gives embeddings that are not finite")

    # A copy under another name or group would be tested on itself.
    distinct = np.zeros(count, bool)
    distinct[np.unique(identities[:, 1], return_index=True)[1]] = True
    keep = usable & distinct
    task = probed.task.take(keep)
    if not task.can_be_scored(folds):
        raise TooFewLabels(
            "too few labels for a probe: fewer than two classes have readable, distinct "
            f"recordings on both sides of the split ({unreadable} could not be read)"
        )
    scores, scorecards = {}, {}
    for name, table in track(found.sets.items(), "Scoring", len(found.sets)):
        scores[name], scorecards[name] = score(table[keep], task, folds)
        scores[name]["recorder"] = _recorder_probe(table, probed, keep, folds)
    ours = scores.pop(ENCODER)
    left_out = {"unreadable": unreadable, "copy of another": int((usable & ~distinct).sum())}
    scored = {row["name"] for row in ours["per_class"]}
    return {
        "format_version": PROBE_VERSION,
        "target": probed.target,
        "manifest": str(probed.inputs),
        "split_id": probed.split_id,
        "folds": folds,
        "recordings": int(keep.sum()),
        "multi_label_recordings": int((task.truth.sum(1) > 1).sum()),
        "groups": len(set(task.groups)),
        "in_training_shards": _overlap(identities[keep], trained_on),
        "left_out": probed.left_out | {why: n for why, n in left_out.items() if n},
        "unscored_classes": sorted({*probed.unscored_classes, *task.classes} - scored),
        **ours,
        "baselines": {
            name: theirs | scorecards[ENCODER].lead_over(scorecards[name])
            for name, theirs in scores.items()
        },
    }


def _recorder_probe(
    features: np.ndarray, probed: ProbeSet, keep: np.ndarray, folds: int
) -> dict[str, Any] | None:
    if not probed.recorders or not (task := probed.recorders.take(keep)).can_be_scored(folds):
        return None
    details = linear_scorecard(features[keep], task, folds).details()
    wanted = ("balanced_accuracy", "chance", "intervals", "tested")
    return {key: details[key] for key in wanted} | {"grouped": probed.recorders_grouped}


def _overlap(identities: np.ndarray, trained_on: np.ndarray | None) -> int | None:
    """Recordings match by path or by content, so copies and precomputed images count too."""
    if trained_on is None:
        return None
    by_path, by_content = (np.isin(identities[:, n], trained_on[:, n]) for n in range(2))
    return int((by_path | by_content).sum())
