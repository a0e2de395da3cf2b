"""The recordings that a probe can use, their classes, and their split."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np

from batfm.errors import BatfmError, did_you_mean
from batfm.evaluate.linear import grouped_folds
from batfm.formats.groups import group_of
from batfm.formats.inputs import Inputs, Source
from batfm.formats.species import is_unidentified, merge_spellings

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
    labels: np.ndarray
    groups: np.ndarray
    folds: np.ndarray
    left_out: dict[str, int]  # recordings, by reason
    unscored_classes: list[str]

    @property
    def split_id(self) -> str:
        """Equal for two probes exactly when they split the same classes and groups alike."""
        rows = sorted(zip(self.groups, self.labels, self.folds.tolist(), strict=True))
        text = "\n".join("\t".join(map(str, row)) for row in rows)
        return blake2b(text.encode(errors="replace"), digest_size=6).hexdigest()


def labelled_set(source: Source, target: str = "label", group_by: str | None = None) -> LabelledSet:
    inputs = Inputs(source)
    where = ", ".join(inputs.named)
    rows: list[tuple[int, str, str]] = []
    keys, seen = set[str](), set[str]()
    left_out: Counter[str] = Counter()
    for position, entry in enumerate(inputs):
        keys.update(entry.fields)
        value = entry.get(target)
        names = [str(v).strip() for v in (value if isinstance(value, list) else [value])]
        if value is None or not names[0] or is_unidentified(names[0]):
            left_out["no label"] += 1
        elif len(names) > 1:
            left_out["several labels"] += 1
        elif entry.path in seen:
            left_out["listed twice"] += 1
        elif len(rows) == MAX_RECORDINGS:
            raise BatfmError(f"{where}: a probe takes at most {MAX_RECORDINGS:,} recordings")
        else:
            seen.add(entry.path)
            rows.append((position, names[0], group_of(entry, group_by)))
    if target not in keys:
        hint = did_you_mean(target, keys) or " `batfm catalog` writes labels into a manifest."
        raise TooFewLabels(f"{where}: too few labels for a probe: nothing has a {target!r}.{hint}")

    class_of = merge_spellings(label for _, label, _ in rows)
    groups_of = defaultdict(set)
    for _, label, group in rows:
        groups_of[class_of[label]].add(group)
    unscored = sorted(name for name, groups in groups_of.items() if len(groups) < 2)
    kept = [(p, class_of[label], g) for p, label, g in rows if len(groups_of[class_of[label]]) > 1]
    left_out["class found in one group only"] = len(rows) - len(kept)
    if len(groups_of) - len(unscored) < 2 or len(kept) < MIN_RECORDINGS:
        hint = "; if they are one group, name a finer key to group by" * (len(rows) > 20)
        raise TooFewLabels(
            f"{where}: too few labels for a probe: {len(rows)} of {len(inputs)} recordings have a "
            f"{target!r}, and it needs {MIN_RECORDINGS} or more in two classes that each occur in "
            f"two groups{hint}"
        )
    if len(groups_of) - len(unscored) > MAX_CLASSES:
        raise BatfmError(
            f"{where}: {target!r} has over {MAX_CLASSES} values; a probe needs classes"
        )
    positions, labels, groups = zip(*kept, strict=True)
    folds = grouped_folds(labels, groups)
    return LabelledSet(
        inputs,
        target,
        list(positions),
        np.array(labels),
        np.array(groups),
        folds,
        +left_out,
        unscored,
    )
