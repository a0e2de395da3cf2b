"""Scans of the recordings that a user has marked as holding a buzz or none."""

from dataclasses import dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits

from batfm.buzz.scan import Scan, scan
from batfm.buzz.scorer import Scorer
from batfm.errors import BatfmError
from batfm.labels.annotations import read_annotations
from batfm.labels.events import Event
from batfm.manifests.inputs import InputPaths, Inputs
from batfm.manifests.ledger import open_ledger
from batfm.manifests.manifest import Entry
from batfm.parallel import map_recordings
from batfm.progress import say, track
from batfm.storage.atomic import PathLike

_ANSWERS = dict.fromkeys(["true", "yes", "y", "1"], True) | dict.fromkeys(
    ["false", "no", "n", "0"], False
)


@dataclass(frozen=True)
class LabelledScan:
    scan: Scan
    has_buzz: bool
    buzzes: list[Event]  # where times were given


def scan_labelled(
    source: InputPaths,
    labels: PathLike | None,
    complete: bool,
    scorer: Scorer,
    threshold: float,
    time_expansion: float | None,
    ledger_path: Path,
) -> list[LabelledScan]:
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

    def work(entry: Entry) -> LabelledScan:
        result = scan(entry, scorer, threshold, time_expansion)
        events = annotations.events(entry, result.heard.time_expansion)
        buzzes = [event for event in events if "buzz" in event.label.casefold()]
        return LabelledScan(result, bool(buzzes or _stated(entry)), buzzes)

    results = track(map_recordings(work, entries, inputs.threads(None)), "Listening", len(entries))
    with threadpool_limits(1, "blas"), open_ledger(ledger_path) as ledger:
        return [file for _, file in ledger.sift(results, inputs.passed_over)]


def _stated(entry: Entry) -> bool | None:
    if (value := entry.get("buzz")) is None:
        return None
    if (answer := _ANSWERS.get(str(value).strip().casefold())) is None:
        raise BatfmError(f"{entry.path}: `buzz` must be true or false, not {value!r}")
    return answer
