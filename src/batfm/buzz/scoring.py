"""`score_buzzes`: the buzz finder against a user's own labels."""

from collections import defaultdict
from typing import Any

import numpy as np
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score, roc_curve

from batfm.buzz.labelled import scan_labelled
from batfm.buzz.scorer import Scorer
from batfm.labels.events import check_threshold
from batfm.manifests.inputs import InputPaths
from batfm.manifests.ledger import LEDGER_NAME
from batfm.storage.atomic import PathLike, local, write_json
from batfm.tables.writing import write_csv

SCORES_VERSION = 1


def score_buzzes(
    source: InputPaths,
    out: PathLike,
    *,
    labels: PathLike | None = None,
    complete: bool = False,
    threshold: float = 0.5,
    scorer: PathLike | None = None,
    time_expansion: float | None = None,
) -> dict[str, Any]:
    """Write `scores.json`, `roc.csv` and `files.csv` under `out`, and return the first.

    A file is called a buzz file if any candidate in it reaches `threshold`.
    """
    check_threshold(threshold)
    folder, judge = local(out), Scorer.read(scorer)
    files = scan_labelled(source, labels, complete, judge, 1, time_expansion, folder / LEDGER_NAME)
    truth = np.array([file.has_buzz for file in files])
    scores = np.array([file.scan.highest_probability for file in files])
    result: dict[str, Any] = {"format_version": SCORES_VERSION, "threshold": threshold}
    result |= _rates(truth, scores >= threshold) | {"auc": None}
    with write_csv(folder / "roc.csv", ("threshold", "sensitivity", "specificity")) as add:
        if 0 < truth.sum() < len(truth):
            result["auc"] = float(roc_auc_score(truth, scores))
            for alarms, hits, level in zip(*roc_curve(truth, scores), strict=True):
                add(min(level, 1.0), hits, 1 - alarms)
    subsets: dict[str, Any] = {
        key: defaultdict(list) for key in ("by_recorder", "by_frequency_group")
    }
    titles = ("path", "has_buzz", "highest_probability", "recorder", "frequency_group")
    with write_csv(folder / "files.csv", titles) as add:
        for row, file in enumerate(files):
            entry = file.scan.heard.entry
            names = str(entry.get("device") or "unknown"), file.scan.frequency_group
            add(entry.fields["path"], file.has_buzz, scores[row], *names)
            for rows, name in zip(subsets.values(), names, strict=True):
                rows[name].append(row)
    for key, rows in subsets.items():
        result[key] = {n: _rates(truth[r], scores[r] >= threshold) for n, r in sorted(rows.items())}
    write_json(folder / "scores.json", result)
    return result


def _rates(truth: np.ndarray, called: np.ndarray) -> dict[str, Any]:
    rates: dict[str, Any] = {"files": len(truth), "buzz_files": int(truth.sum()), "intervals": {}}
    outcomes = called[truth], ~called[~truth], called == truth
    for name, right in zip(("sensitivity", "specificity", "accuracy"), outcomes, strict=True):
        rates[name] = float(right.mean()) if len(right) else None
        if len(right):
            interval = binomtest(int(right.sum()), len(right)).proportion_ci(method="wilson")
            rates["intervals"][name] = list(map(float, interval))
    return rates
