"""`finetune`: an encoder and a few onsets and offsets → a detector, and how well it does."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from batfm.errors import BadRecording, BatfmError
from batfm.events.detect import detections
from batfm.events.detector import Detector
from batfm.events.label_curve import SHARES, draw_curve
from batfm.events.scores import event_scores
from batfm.events.training import train_detector
from batfm.events.windows import Windows, cut_windows
from batfm.labels.annotations import read_annotations
from batfm.labels.events import Event
from batfm.labels.folds import grouped_folds
from batfm.labels.selections import named
from batfm.manifests.groups import group_of
from batfm.manifests.inputs import InputPaths, Inputs
from batfm.manifests.ledger import LEDGER_NAME, open_ledger
from batfm.manifests.manifest import Entry
from batfm.manifests.outcome import Scores
from batfm.models.encoder import Encoder
from batfm.models.loading import Model, baseline, load
from batfm.parallel import map_recordings
from batfm.progress import say, track
from batfm.spectrogram.grid import Grid
from batfm.spectrogram.source import Heard
from batfm.storage.atomic import PathLike, local, write_json
from batfm.taxa.codes import merge_spellings

SCORES_VERSION = 1
MAX_WINDOWS = 30_000  # 650 MB under the default front end
MAX_RECORDINGS = 10_000
MAX_CLASSES = 200
Labelled = Sequence[tuple[Entry, Windows]]


def finetune(
    model: Model,
    manifest: InputPaths,
    out: PathLike,
    *,
    labels: PathLike | None = None,
    complete: bool = False,
    target: str | None = None,
    steps: int = 400,
    curve: bool = False,
    seed: int = 0,
    time_expansion: float | None = None,
    accelerator: str = "auto",
) -> Scores:
    """Write a detector and `scores.json` under `out`, and return the latter's contents.

    A grouped fifth of the recordings is kept for the scores. An event's class is its label or, with
    a `target`, that key of its recording. `curve` also trains on fewer labels, and from scratch.
    """
    if steps < 1 or seed < 0:
        raise BatfmError("finetune needs at least one step, and a seed of 0 or more")
    folder, encoder = local(out), load(model, accelerator=accelerator)
    if not isinstance(grid := encoder.grid or Grid(), Grid):
        raise BatfmError("this model takes images from another tool, and events need audio")
    inputs, width = Inputs(manifest), encoder.front_end.columns * 3 // 2
    labelled = _labelled(inputs, labels, complete, target, grid, width, time_expansion, folder)
    train, test = _split(labelled, np.random.default_rng(seed))
    trial = _Trial(grid, test, steps, seed, time_expansion)
    detector, scores = trial.run(encoder, train)
    detector.write(folder)
    result: dict[str, Any] = {
        "format_version": SCORES_VERSION,
        "trained_on": len(train),
        "tested_on": len(test),
    }
    write_json(folder / "scores.json", result := result | scores)
    if curve:
        scratch = baseline(encoder.config.model_copy(update={"init": "random"}), grid)
        points = result["curve"] = []
        for share in SHARES:
            some = train[: math.ceil(share * len(train))]
            ours = scores if share == 1 else trial.run(encoder, some)[1]
            theirs = trial.run(scratch.to(encoder.device), some)[1]
            pair = {"pretrained": ours["average_precision"], "scratch": theirs["average_precision"]}
            points.append({"share": share, "recordings": len(some), **pair})
        draw_curve(points, folder / "curve.png")
        write_json(folder / "scores.json", result)
    return Scores(folder, result)


def _labelled(
    inputs: Inputs,
    labels: PathLike | None,
    complete: bool,
    target: str | None,
    grid: Grid,
    width: int,
    time_expansion: float | None,
    folder: Path,
) -> Labelled:
    annotations, where = read_annotations(inputs, labels, complete), ", ".join(inputs.named)
    entries = list({entry.path: entry for entry in inputs if annotations.covers(entry)}.values())
    if not 0 < len(entries) <= MAX_RECORDINGS:
        raise BatfmError(
            f"{where}: {len(entries)} recordings have `events` or a file under --labels, and "
            f"finetune takes from 2 to {MAX_RECORDINGS:,}"
        )
    if len(entries) < len(inputs):
        say(f"{len(inputs) - len(entries)} unannotated or repeated recordings are left out")

    def events_of(heard: Heard) -> list[Event]:
        events = annotations.events(heard.entry, heard.time_expansion)
        if not target or not events:
            return events
        if not isinstance(name := heard.entry.get(target), str | int):
            raise BadRecording(f"it has events, but no single {target!r} to name them by")
        return [replace(event, label=str(name)) for event in events]

    def cut(entry: Entry) -> Windows:
        return cut_windows(
            entry, events_of, grid, width, MAX_WINDOWS // len(entries), time_expansion
        )

    results = track(map_recordings(cut, entries, inputs.threads(None)), "Reading", len(entries))
    with open_ledger(folder / LEDGER_NAME) as ledger:
        labelled = list(ledger.sift(results, inputs.passed_over))
    class_of = merge_spellings(event.label for _, found in labelled for event in found.events)
    if not 0 < len(set(class_of.values())) <= MAX_CLASSES:
        raise BatfmError(f"{where}: the events have {len(class_of)} labels, not 1 to {MAX_CLASSES}")
    for _, found in labelled:
        found.events[:] = [replace(event, label=class_of[event.label]) for event in found.events]
    return labelled


def _split(labelled: Labelled, rng: np.random.Generator) -> tuple[Labelled, Labelled]:
    """The training side is shuffled, so that any first part of it is a fair sample."""
    classes = sorted({event.label for _, found in labelled for event in found.events})
    truth = np.array([np.isin(classes, [e.label for e in found.events]) for _, found in labelled])
    for key in (None, "path"):
        is_test = grouped_folds(truth, np.array([group_of(e, key) for e, _ in labelled])) == 0
        if truth[is_test].any() and truth[~is_test].any():
            train = [labelled[n] for n in rng.permutation(np.flatnonzero(~is_test))]
            if key:
                say("The events are all in one group, so the scores are split by recording")
            return train, [labelled[n] for n in np.flatnonzero(is_test)]
    raise BatfmError("finetune needs events in two recordings, so that one can test the other")


@dataclass(frozen=True)
class _Trial:
    grid: Grid
    test: Labelled
    steps: int
    seed: int
    time_expansion: float | None

    def run(self, encoder: Encoder, train: Labelled) -> tuple[Detector, dict[str, Any]]:
        detector = train_detector(
            encoder, [found for _, found in train], self.grid, self.steps, self.seed
        )
        items = named(entry for entry, _ in self.test)
        results = track(
            detections(detector, items, 0, self.time_expansion, None), "Scoring", len(self.test)
        )
        pairs = [
            (true.events, [] if isinstance(result, BadRecording) else result[1])
            for (_, result), (_, true) in zip(results, self.test, strict=True)
        ]
        return detector, event_scores(pairs, 0.5)
