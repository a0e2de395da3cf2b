"""What a probe is asked: the labelled recordings that it can score, and their split."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from itertools import compress

import numpy as np

from batfm.errors import BatfmError
from batfm.evaluate.scoring import Task
from batfm.labels.folds import FOLDS, grouped_folds
from batfm.labels.labelled import LabelledSet, TooFewLabels, labelled_set, truth_table
from batfm.manifests.groups import group_of
from batfm.manifests.inputs import Inputs
from batfm.manifests.manifest import Entry

MIN_RECORDINGS = 8
MAX_RECORDINGS = 200_000
MAX_CLASSES = 1000


@dataclass(frozen=True)
class ProbeSet:
    inputs: Inputs
    target: str
    entries: list[Entry]  # a row of each task apiece
    task: Task
    recorders: Task | None  # naming the device, where the manifest allows it
    recorders_grouped: bool
    left_out: dict[str, int]  # recordings, by reason
    unscored_classes: list[str]

    @property
    def split_id(self) -> str:
        """Equal for two probes exactly when they split the same classes and groups alike."""
        return _short_id(zip(self.task.groups, self._labels, self.task.folds.tolist(), strict=True))

    def recordings_id(self, keep: np.ndarray) -> str:
        """Equal when the files that were scored have the same names, labels and folds."""
        names = (os.path.basename(entry.path) for entry in self.entries)
        rows = zip(names, self._labels, self.task.folds.tolist(), strict=True)
        return _short_id(compress(rows, keep))

    @property
    def _labels(self) -> list[str]:
        task = self.task
        return ["\t".join(task.classes[n] for n in np.flatnonzero(row)) for row in task.truth]


def _short_id(rows: Iterable[tuple[str, str, int]]) -> str:
    text = "\n".join("\t".join(map(str, row)) for row in sorted(rows))
    return blake2b(text.encode(errors="replace"), digest_size=6).hexdigest()


def probe_set(inputs: Inputs, target: str = "label", group_by: str | None = None) -> ProbeSet:
    labelled = labelled_set(inputs, inputs, target, limit=MAX_RECORDINGS, group_by=group_by)
    sources = [group_of(entry, "path") for entry in labelled.entries]
    task, unscored = _task(labelled.labels, labelled.groups, sources)
    if task is None:
        raise BatfmError(
            f"{inputs}: {target!r} has over {MAX_CLASSES} values; a probe needs classes"
        )
    kept, count = np.flatnonzero(task.truth.any(1)), len(labelled)
    if len(task.classes) < 2 or len(kept) < MIN_RECORDINGS:
        hint = "; if they are one group, name a finer key to group by" if count > 20 else ""
        raise TooFewLabels(
            f"{inputs}: too few labels for a probe: {count} of {len(inputs)} recordings have a "
            f"{target!r}, and it needs {MIN_RECORDINGS} or more in two classes that each occur in "
            f"two groups{hint}"
        )
    left_out = dict(labelled.left_out)
    if len(kept) < count:
        left_out["class found in one group only"] = count - len(kept)
    labelled = labelled.take(kept)
    recorders = _recorders(labelled, [sources[row] for row in kept])
    return ProbeSet(
        inputs, target, labelled.entries, task.take(kept), *recorders, left_out, unscored
    )


def _task(
    labels: Sequence[list[str]], groups: Sequence[str], sources: Sequence[str]
) -> tuple[Task | None, list[str]]:
    """None past `MAX_CLASSES`. A class found in one group is named instead, and not scored."""
    groups_of = defaultdict(set)
    for names, group in zip(labels, groups, strict=True):
        for name in names:
            groups_of[name].add(group)
    classes = sorted(name for name, found in groups_of.items() if len(found) > 1)
    unscored = sorted(groups_of.keys() - set(classes))
    if len(classes) > MAX_CLASSES:
        return None, unscored
    truth, in_groups = truth_table(labels, classes), np.array(groups)
    numbers: dict[str, int] = {}
    recordings = np.array([numbers.setdefault(source, len(numbers)) for source in sources])
    return Task(classes, truth, in_groups, grouped_folds(truth, in_groups), recordings), unscored


def _recorders(labelled: LabelledSet, sources: list[str]) -> tuple[Task | None, bool]:
    """Across the probe's groups if recorders span them, and otherwise across recordings."""
    devices = [entry.texts("device") for entry in labelled.entries]
    for is_grouped in (True, False):
        task, _ = _task(devices, labelled.groups if is_grouped else sources, sources)
        if task and task.can_be_scored(FOLDS):
            return task, is_grouped
    return None, False
