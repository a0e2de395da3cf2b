"""The recordings that a probe can use, their classes, and their split."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from batfm.errors import BatfmError, did_you_mean
from batfm.evaluate.scoring import Task
from batfm.labels.folds import FOLDS, grouped_folds
from batfm.manifests.groups import group_of
from batfm.manifests.inputs import InputPaths, Inputs
from batfm.manifests.manifest import Entry
from batfm.taxa.codes import is_unidentified, merge_spellings

MIN_RECORDINGS = 8
MAX_RECORDINGS = 200_000
MAX_CLASSES = 1000


class TooFewLabels(BatfmError):
    """There is not enough labelled data to score an encoder."""


@dataclass(frozen=True)
class LabelledSet:
    inputs: Inputs
    target: str
    positions: list[int]  # in `inputs`
    task: Task
    recorders: Task | None  # naming the device, where the manifest allows it
    recorders_grouped: bool
    left_out: dict[str, int]  # recordings, by reason
    unscored_classes: list[str]

    @property
    def split_id(self) -> str:
        """Equal for two probes exactly when they split the same classes and groups alike."""
        task = self.task
        labels = ["\t".join(task.classes[n] for n in np.flatnonzero(row)) for row in task.truth]
        rows = sorted(zip(task.groups, labels, task.folds.tolist(), strict=True))
        text = "\n".join("\t".join(map(str, row)) for row in rows)
        return blake2b(text.encode(errors="replace"), digest_size=6).hexdigest()


class _Row(NamedTuple):
    position: int
    labels: list[str]
    group: str
    devices: list[str]


def labelled_set(
    source: InputPaths, target: str = "label", group_by: str | None = None
) -> LabelledSet:
    inputs = Inputs(source)
    where = ", ".join(inputs.named)
    rows: list[_Row] = []
    keys, seen = set[str](), set[str]()
    left_out: Counter[str] = Counter()
    for position, entry in enumerate(inputs):
        keys.update(entry.fields)
        if not (names := labels_of(entry, target)):
            left_out["no label"] += 1
        elif entry.path in seen:
            left_out["listed twice"] += 1
        elif len(rows) == MAX_RECORDINGS:
            raise BatfmError(f"{where}: a probe takes at most {MAX_RECORDINGS:,} recordings")
        else:
            seen.add(entry.path)
            rows.append(
                _Row(position, names, group_of(entry, group_by), labels_of(entry, "device"))
            )
    if target not in keys:
        hint = did_you_mean(target, keys) or " `batfm catalog` writes labels into a manifest."
        raise TooFewLabels(f"{where}: too few labels for a probe: nothing has a {target!r}.{hint}")

    class_of = merge_spellings(label for row in rows for label in row.labels)
    labels = [[class_of[label] for label in row.labels] for row in rows]
    task, unscored = _task(labels, [row.group for row in rows])
    if task is None:
        raise BatfmError(
            f"{where}: {target!r} has over {MAX_CLASSES} values; a probe needs classes"
        )
    kept = np.flatnonzero(task.truth.any(1))
    left_out["class found in one group only"] = len(rows) - len(kept)
    if len(task.classes) < 2 or len(kept) < MIN_RECORDINGS:
        hint = "; if they are one group, name a finer key to group by" * (len(rows) > 20)
        raise TooFewLabels(
            f"{where}: too few labels for a probe: {len(rows)} of {len(inputs)} recordings have a "
            f"{target!r}, and it needs {MIN_RECORDINGS} or more in two classes that each occur in "
            f"two groups{hint}"
        )
    rows = [rows[n] for n in kept]
    positions = [row.position for row in rows]
    return LabelledSet(
        inputs, target, positions, task.take(kept), *_recorders(rows), +left_out, unscored
    )


def labels_of(entry: Entry, key: str) -> list[str]:
    """The classes that a line has under `key`. NoID is none."""
    return [name for name in entry.texts(key) if not is_unidentified(name)]


def _task(labels: Sequence[list[str]], groups: Sequence[str]) -> tuple[Task | None, list[str]]:
    """None past `MAX_CLASSES`. A class found in one group is named instead, and not scored."""
    groups_of = defaultdict(set)
    for names, group in zip(labels, groups, strict=True):
        for name in names:
            groups_of[name].add(group)
    classes = sorted(name for name, found in groups_of.items() if len(found) > 1)
    unscored = sorted(groups_of.keys() - set(classes))
    if len(classes) > MAX_CLASSES:
        return None, unscored
    column = {name: n for n, name in enumerate(classes)}
    truth = np.zeros((len(labels), len(classes)), bool)
    for row, names in enumerate(labels):
        truth[row, [column[name] for name in names if name in column]] = True
    in_groups = np.array(groups)
    return Task(classes, truth, in_groups, grouped_folds(truth, in_groups)), unscored


def _recorders(rows: list[_Row]) -> tuple[Task | None, bool]:
    """Across the probe's groups if recorders span them, and otherwise across recordings."""
    devices = [row.devices for row in rows]
    for is_grouped in (True, False):
        task, _ = _task(devices, [row.group if is_grouped else str(row.position) for row in rows])
        if task and task.can_be_scored(FOLDS):
            return task, is_grouped
    return None, False
