"""`probe`: how well a linear classifier on frozen embeddings names recordings from new groups."""

import os
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from batfm.errors import BadRecording, BatfmError
from batfm.evaluate.labelled import LabelledSet, TooFewLabels, labelled_set
from batfm.evaluate.linear import FOLDS, score
from batfm.evaluate.report import report
from batfm.formats.inputs import Source
from batfm.formats.run import PROBE_VERSION
from batfm.models.encoder import Encoder
from batfm.models.loading import Model, load
from batfm.progress import track
from batfm.storage.atomic import PathLike, write_json
from batfm.storage.ledger import LEDGER_NAME, NothingUsable, open_ledger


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
    found = embed_labelled(encoder, labelled, Path(out, LEDGER_NAME), time_expansion)
    result = score_probe(found, labelled, folds, encoder.trained_on)
    result["model"] = name
    write_json(Path(out, "probe.json"), result)
    report([], Path(out, "report.html"), probes=[result])
    return result


class Embeddings(NamedTuple):
    """A row for each labelled recording. Rows that were not embedded are zero."""

    vectors: np.ndarray
    identities: np.ndarray
    usable: np.ndarray


def embed_labelled(
    encoder: Encoder,
    labelled: LabelledSet,
    ledger_path: Path,
    time_expansion: float | None = None,
    share: slice = slice(None),
    should_stop: Callable[[], bool] = bool,
) -> Embeddings:
    count, inputs = len(labelled.positions), labelled.inputs
    found = Embeddings(
        np.zeros((count, encoder.dimensions), np.float32),
        np.zeros((count, 2), np.uint64),
        np.zeros(count, np.uint8),
    )
    rows = range(count)[share]
    entries = takewhile(lambda _: not should_stop(), inputs.take(labelled.positions[share]))
    grid, threads = encoder.grid_for(inputs), inputs.threads(None)
    results = encoder.embed_entries(entries, grid, time_expansion, threads)
    with open_ledger(ledger_path) as ledger:
        for (entry, result), row in zip(track(results, "Probing", len(rows)), rows, strict=False):
            if isinstance(result, BadRecording):
                ledger.add(entry.path, result)
            else:
                found.vectors[row], found.identities[row] = result.vector, result.identity
                found.usable[row] = 1
        if ledger.count == count:
            raise NothingUsable.of(count, ledger.first)
    return found


def score_probe(
    found: Embeddings, labelled: LabelledSet, folds: int, trained_on: np.ndarray | None
) -> dict[str, Any]:
    vectors, identities, usable = found.vectors, found.identities, found.usable > 0
    count, unreadable = len(usable), int((~usable).sum())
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
            f"recordings on both sides of the split ({unreadable} could not be read)"
        )
    left_out = {"unreadable": unreadable, "copy of another": int((usable & ~distinct).sum())}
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
        "in_training_shards": _overlap(identities[keep], trained_on),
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
