"""`fit`: a few labelled recordings → a head."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from batfm.classify.examples import MADE_UP, Examples
from batfm.classify.features import About, Features, Listener
from batfm.classify.head import Head, HeadConfig
from batfm.classify.noise import Mixer
from batfm.classify.scores import held_out_scores
from batfm.classify.training import MOST_WITH_COPIES, train_kernel
from batfm.echolocation.patches import path_hash, short_hash
from batfm.errors import BadRecording, BatfmError, did_you_mean
from batfm.evaluate.labelled import TooFewLabels, labels_of
from batfm.manifests.groups import group_of
from batfm.manifests.inputs import InputPaths, Inputs
from batfm.manifests.ledger import LEDGER_NAME, open_ledger
from batfm.manifests.manifest import Entry
from batfm.manifests.outcome import Scores
from batfm.models.loading import Model, load
from batfm.progress import say, track
from batfm.storage.atomic import PathLike, local, write_json
from batfm.taxa.codes import NOISE, is_noise, is_vetted

MAX_RECORDINGS, MAX_CLASSES = 50_000, 300
ADVISED = 5  # recordings a class
_BACKGROUND = re.compile(
    "device|recorder|detector|turbine|noise|insect|weather|(?<![a-z])(rain|wind)(?![a-z])", re.I
)
_SILENT_BATS, _SILENT_WEIGHT = 1, 20  # as if one in twenty call-free recordings had held a bat


def fit(
    model: Model,
    source: InputPaths,
    out: PathLike,
    *,
    target: str = "label",
    about: str | None = None,
    group_by: str | None = None,
    vetted_only: bool = False,
    time_expansion: float | None = None,
    accelerator: str = "auto",
) -> Scores:
    """Write a head to the folder `out`, and return its scores on held-out groups.

    A target is `about` the `calls` or the `background`. By default its name decides.
    """
    folder, inputs, kind = local(out), Inputs(source), subject_of(target, about)
    entries = _labelled(inputs, target, group_by, vetted_only)
    encoder = load(model, accelerator=accelerator)
    listener = Listener(encoder, encoder.grid_for(inputs), kind)
    with open_ledger(folder / LEDGER_NAME) as ledger:
        results = features_to_fit(listener, entries, time_expansion, inputs.threads(None))
        found = list(ledger.sift(track(results, "Listening", len(entries))))
        try:
            head, scores = fit_head(listener, found, target, group_by)
        except TooFewLabels as error:
            raise TooFewLabels(f"{', '.join(inputs.named)}: {error}") from None
    write_head(head, scores, folder)
    for note in scores["notes"]:
        say(note)
    return Scores(folder, scores)


def write_head(head: Head, scores: dict[str, Any], folder: Path) -> None:
    head.write(folder)
    write_json(folder / "scores.json", scores)


def subject_of(target: str, about: str | None) -> About:
    if about not in (None, "calls", "background"):
        raise BatfmError(f"a target is about calls or background, not {about!r}")
    is_background = about == "background" if about else _BACKGROUND.search(target)
    return "background" if is_background else "calls"


def features_to_fit(
    listener: Listener, entries: Sequence[Entry], time_expansion: float | None, workers: int | None
) -> Iterable[tuple[Entry, Features | BadRecording]]:
    mixes = listener.about == "calls" and len(entries) <= MOST_WITH_COPIES
    mixer = Mixer(entries, listener.grid, time_expansion) if mixes else None
    return listener.features(entries, time_expansion, workers, mixer)


def fit_head(
    listener: Listener,
    found: Sequence[tuple[Entry, Features]],
    target: str,
    group_by: str | None = None,
    earlier: Examples | None = None,
) -> tuple[Head, dict[str, Any]]:
    """The head and its scores. `earlier` examples join the recordings that were `found`."""
    labels = [labels_of(entry, target) for entry, _ in found]
    described = (entry.over(features.fields) for entry, features in found)
    groups = [short_hash(group_of(e, group_by).encode(errors="replace")) for e in described]
    paths = [path_hash(entry.path) for entry, _ in found]
    examples = Examples.of([features for _, features in found], labels, groups, paths)
    examples = earlier + examples if earlier else examples
    if noise := listener.of_made_up_noise():
        examples += Examples.of(noise, [[NOISE]] * len(noise), *2 * [[MADE_UP] * len(noise)])
    if len(examples.classes) > MAX_CLASSES or len(examples) > MAX_RECORDINGS + len(noise):
        raise _too_many(target)
    trained = train_kernel(examples, listener.about)
    is_silent = ~examples.has_calls & (examples.groups != MADE_UP)
    silent_bats = (is_silent & ~examples.is_noise).sum()
    config = HeadConfig(
        model=listener.encoder.config.model_copy(update={"init": "random"}),
        grid=listener.grid,
        target=target,
        about=listener.about,
        classes=examples.classes,
        calibration=trained.calibration,
        silence=1 - (silent_bats + _SILENT_BATS) / (is_silent.sum() + _SILENT_WEIGHT),
    )
    head = Head(listener, config, trained.kernel, examples.take(examples.groups != MADE_UP))
    scores = held_out_scores(head, trained)
    automatic = sum(not is_vetted(entry.fields) for entry, _ in found) * (target == "label")
    return head, scores | {"notes": _notes(head, scores, automatic, int(silent_bats))}


def _labelled(inputs: Inputs, target: str, group_by: str | None, vetted_only: bool) -> list[Entry]:
    """A recording that is listed twice has the labels of both lines."""
    entries: dict[str, Entry] = {}
    keys, where = set[str](), ", ".join(inputs.named)
    for entry in inputs:
        keys.update(entry.fields)
        if (names := labels_of(entry, target)) and (is_vetted(entry.fields) or not vetted_only):
            group_of(entry, group_by)  # refuse a bad one before the long part
            before = labels_of(entries[entry.path], target) if entry.path in entries else []
            entries[entry.path] = Entry(entry.path, entry.fields | {target: before + names})
            if len(entries) > MAX_RECORDINGS:
                raise _too_many(target)
    if not entries:
        hint = "" if target in keys else did_you_mean(target, keys)
        hint = hint or " `batfm catalog` writes labels into a manifest."
        raise TooFewLabels(
            f"{where}: no recording has a {'vetted ' * vetted_only}{target!r}.{hint}"
        )
    classes = {name.casefold() for e in entries.values() for name in labels_of(e, target)}
    if len(classes) > MAX_CLASSES:
        raise _too_many(target)
    return list(entries.values())


def _too_many(target: str) -> BatfmError:
    return BatfmError(
        f"a head takes at most {MAX_RECORDINGS:,} recordings and {MAX_CLASSES} values of "
        f"{target!r}; `batfm sample` picks a varied subset"
    )


def _notes(head: Head, scores: dict[str, Any], automatic: int, silent_bats: int) -> list[str]:
    counts = zip(head.config.classes, np.sum(head.examples.truth, 0), strict=True)
    few = ", ".join(name for name, n in counts if n < ADVISED and not is_noise(name))
    notes = {
        f"Under {ADVISED} recordings, so often missed or NoID: {few}": few,
        f"{automatic} labels are automatic IDs, whose mistakes the head learns; --vetted-only "
        "leaves them out": automatic,
        "Single recordings were held out, for want of classes that recur across sites or nights. "
        "Expect lower scores, and too much confidence, on other nights": not scores["grouped"],
        f"{silent_bats} labelled recordings hold no call, and their like will be NOISE. If the "
        "labels describe the background, pass --about background": (
            head.config.about == "calls" and silent_bats > len(head.examples) / 10
        ),
    }
    return [note for note, applies in notes.items() if applies]
