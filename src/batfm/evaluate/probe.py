"""`probe`: how well a linear classifier on frozen embeddings names recordings from new groups."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from batfm.errors import BatfmError
from batfm.evaluate.labelled import LabelledSet, TooFewLabels, labelled_set
from batfm.evaluate.linear import FOLDS, score
from batfm.evaluate.report import report
from batfm.formats.inputs import Source
from batfm.formats.run import PROBE_VERSION
from batfm.models.encoder import Encoder
from batfm.models.loading import Model, load
from batfm.progress import track
from batfm.storage.atomic import PathLike, write_json
from batfm.storage.ledger import LEDGER_NAME, open_ledger


def probe(
    model: Model,
    manifest: Source,
    out: PathLike,
    *,
    target: str = "label",
    group_by: str | None = None,
    folds: int = FOLDS,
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
    result = run_probe(encoder, labelled, folds, Path(out, LEDGER_NAME), time_expansion)
    result["model"] = name
    write_json(Path(out, "probe.json"), result)
    report([], Path(out, "report.html"), probes=[result])
    return result


def run_probe(
    encoder: Encoder,
    labelled: LabelledSet,
    folds: int,
    ledger_path: Path,
    time_expansion: float | None = None,
) -> dict[str, Any]:
    count = len(labelled.positions)
    vectors = np.zeros((count, encoder.dimensions), np.float32)
    identities = np.zeros((count, 2), np.uint64)
    usable = np.zeros(count, bool)
    row_of = {entry.path: n for n, entry in enumerate(labelled.inputs.take(labelled.positions))}
    results = encoder.embed_entries(
        labelled.inputs.take(labelled.positions), encoder.grid_for(labelled.inputs), time_expansion
    )
    with open_ledger(ledger_path) as ledger:
        for entry, result in ledger.sift(track(results, "Probing", count)):
            row = row_of[entry.path]
            vectors[row], identities[row], usable[row] = result.vector, result.identity, True
    if not np.isfinite(vectors).all():
        raise BatfmError("the encoder gives embeddings that are not finite")

    # A copy under another name or group would be tested on itself.
    distinct = np.zeros(count, bool)
    distinct[np.unique(identities[:, 1], return_index=True)[1]] = True
    keep = usable & distinct
    labels, fold_of = labelled.labels[keep], labelled.folds[keep]
    if len(set(labels[fold_of < folds]) & _trainable(labels, fold_of)) < 2:
        raise TooFewLabels(
            "too few labels for a probe: fewer than two classes have readable, distinct "
            f"recordings on both sides of the split ({ledger.count} could not be read)"
        )
    left_out = {"unreadable": ledger.count, "copy of another": int((usable & ~distinct).sum())}
    scores = score(vectors[keep], labels, fold_of, folds)
    rows = zip(scores["classes"], scores["confusion"], strict=True)
    scored = {name for name, guesses in rows if any(guesses)}
    return {
        "format_version": PROBE_VERSION,
        "target": labelled.target,
        "manifest": ", ".join(labelled.inputs.named),
        "split_id": labelled.split_id,
        "folds": folds,
        "recordings": int(keep.sum()),
        "groups": len(set(labelled.groups[keep])),
        "in_training_shards": _overlap(identities[keep], encoder.trained_on),
        "left_out": labelled.left_out | {why: n for why, n in left_out.items() if n},
        "unscored_classes": sorted(
            {*labelled.unscored_classes, *labelled.labels.tolist()} - scored
        ),
        **scores,
    }


def _trainable(labels: np.ndarray, fold_of: np.ndarray) -> set[str]:
    """Classes that occur in two folds, so that a test of one has the other to learn from."""
    return {name for name in set(labels) if len(set(fold_of[labels == name])) > 1}


def _overlap(identities: np.ndarray, trained_on: np.ndarray | None) -> int | None:
    """Recordings match by path or by content, so copies and precomputed images count too."""
    if trained_on is None:
        return None
    by_path, by_content = (np.isin(identities[:, n], trained_on[:, n]) for n in range(2))
    return int((by_path | by_content).sum())
