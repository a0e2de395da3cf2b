"""`score_buzzes` and `fit_buzzes`: the buzz finder against a user's own labels."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score, roc_curve
from threadpoolctl import threadpool_limits

from batfm.errors import BatfmError
from batfm.formats.annotations import read_annotations
from batfm.formats.events import Event
from batfm.formats.inputs import Inputs, Source
from batfm.formats.manifest import Entry
from batfm.formats.sheets import write_csv
from batfm.parallel import map_recordings
from batfm.progress import say, track
from batfm.storage.atomic import PathLike, local, output_file, write_json
from batfm.storage.ledger import LEDGER_NAME, ledger_beside, open_ledger
from batfm.survey.buzzes import check_threshold
from batfm.survey.candidates import CUES
from batfm.survey.scan import Scan, scan
from batfm.survey.scorer import Scorer

SCORES_VERSION = 1
_ANSWERS = dict.fromkeys(["true", "yes", "y", "1"], True) | dict.fromkeys(
    ["false", "no", "n", "0"], False
)
_CUE_PRIOR_SD, _EMBEDDING_PRIOR_SD = 1.5, 3.0  # in log-odds; the second is for the whole vector
_NEAR_S = 0.03


@dataclass(frozen=True)
class _Labelled:
    scan: Scan
    has_buzz: bool
    buzzes: list[Event]  # where times were given


def score_buzzes(
    source: Source,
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
    files = _scanned(source, labels, complete, judge, 1, time_expansion, folder / LEDGER_NAME)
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


def fit_buzzes(
    source: Source,
    out: PathLike,
    *,
    labels: PathLike | None = None,
    complete: bool = False,
    model: PathLike | None = None,
    time_expansion: float | None = None,
) -> Path:
    """Write a scorer for `buzzes`. It starts as the built-in one, and few labels move it little."""
    path, scorer = output_file(out, (".json",), Inputs(source).named), Scorer.on_top_of(model)
    rows, truth = [], []
    for file in _scanned(
        source, labels, complete, scorer, 1e-5, time_expansion, ledger_beside(path)
    ):
        found = file.scan.found
        if file.has_buzz and not file.buzzes:  # the likeliest is the buzz, and the rest unknown
            found = sorted(found, key=lambda scored: scored.probability)[-1:]
        for candidate, _, features in found:
            overlaps = (b.overlap_s(candidate.start_s, candidate.end_s) for b in file.buzzes)
            rows.append(features)
            truth.append(max(overlaps, default=0 if file.has_buzz else -1) > -_NEAR_S)
    if not 0 < sum(truth) < len(truth):
        raise BatfmError(
            f"a scorer needs examples of both kinds, and of the {len(truth)} pulse trains in these "
            f"recordings, {sum(truth)} are labelled as buzzes"
        )
    _fit(scorer, np.array(rows, float), np.array(truth))
    scorer.write(path)
    say(f"Fitted to {sum(truth)} buzzes and {len(truth) - sum(truth)} other pulse trains")
    return path


def _fit(scorer: Scorer, features: np.ndarray, truth: np.ndarray) -> None:
    """Logistic regression for the change to each weight, under a Gaussian prior."""
    start, mean = features @ scorer.weights + scorer.bias, features.mean(0)
    scale = np.full(len(mean), _CUE_PRIOR_SD)
    scale[len(CUES) :] = _EMBEDDING_PRIOR_SD / (np.sqrt(features[:, len(CUES) :].var(0).sum()) or 1)
    x = np.column_stack([(features - mean) * scale, np.full(len(truth), _CUE_PRIOR_SD)])

    def objective(change: np.ndarray) -> tuple[float, np.ndarray]:
        odds = start + x @ change
        loss = (np.logaddexp(0, odds) - truth * odds).sum() + change @ change / 2
        return loss, x.T @ (expit(odds) - truth) + change

    change = minimize(objective, np.zeros(x.shape[1]), jac=True, method="L-BFGS-B").x
    scorer.weights = scorer.weights + change[:-1] * scale
    scorer.bias += float(change[-1] * _CUE_PRIOR_SD - change[:-1] * scale @ mean)


def _scanned(
    source: Source,
    labels: PathLike | None,
    complete: bool,
    scorer: Scorer,
    threshold: float,
    time_expansion: float | None,
    ledger_path: Path,
) -> list[_Labelled]:
    inputs = Inputs(source)
    annotations = read_annotations(inputs, labels, complete)
    entries = [e for e in inputs if _stated(e) is not None or annotations.covers(e)]
    if not entries:
        raise BatfmError(
            f"{', '.join(inputs.named)}: no recording has `events` or a `buzz` key; add them, or "
            "pass --labels"
        )
    if len(entries) < len(inputs):
        say(f"{len(inputs) - len(entries)} unannotated recordings are left out; see --complete")

    def work(entry: Entry) -> _Labelled:
        result = scan(entry, scorer, threshold, time_expansion)
        events = annotations.events(entry, result.heard.time_expansion)
        buzzes = [event for event in events if "buzz" in event.label.casefold()]
        return _Labelled(result, bool(buzzes or _stated(entry)), buzzes)

    results = track(map_recordings(work, entries, inputs.threads(None)), "Listening", len(entries))
    with threadpool_limits(1, "blas"), open_ledger(ledger_path) as ledger:
        return [file for _, file in ledger.sift(results, inputs.passed_over)]


def _stated(entry: Entry) -> bool | None:
    if (value := entry.get("buzz")) is None:
        return None
    if (answer := _ANSWERS.get(str(value).strip().casefold())) is None:
        raise BatfmError(f"{entry.path}: `buzz` must be true or false, not {value!r}")
    return answer
