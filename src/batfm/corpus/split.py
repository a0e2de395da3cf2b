"""`split`: a manifest → training and validation manifests that share no group."""

import os
from array import array
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from batfm.errors import BatfmError
from batfm.formats.groups import group_of
from batfm.formats.manifest import MANIFEST_SUFFIXES, Manifest, write_manifest
from batfm.progress import track
from batfm.storage.atomic import PathLike, output_file, write_json

AUDIT_VERSION = 1


class OneGroup(BatfmError):
    """No split can keep groups apart."""


@dataclass(frozen=True)
class Split:
    train: Path
    val: Path
    audit: dict[str, Any]


def split(
    manifest: PathLike,
    out: PathLike,
    *,
    val_share: float = 0.1,
    group_by: str | None = None,
    seed: int = 0,
) -> Split:
    """Write `train.jsonl`, `val.jsonl` and `audit.json` under `out`."""
    if not 0 < val_share < 1:
        raise BatfmError(f"the validation share must lie between 0 and 1, not {val_share}")
    entries = Manifest(manifest)
    train_path, val_path = (
        output_file(Path(out, name), MANIFEST_SUFFIXES, [manifest])
        for name in ("train.jsonl", "val.jsonl")
    )
    groups = _number_groups(entries, group_by)
    sizes = np.bincount(groups)
    if len(sizes) < 2:
        raise OneGroup(
            f"{manifest}: every recording is in one group, so no split keeps groups apart; "
            "name a finer key with --group-by, or use --group-by path"
        )
    in_val = _choose(sizes, val_share * len(entries), seed)[groups]
    with write_manifest(train_path) as train, write_manifest(val_path) as val:
        for entry, is_val in zip(track(entries, "Writing", len(entries)), in_val, strict=True):
            (val if is_val else train).write(entry)
    audit = audit_split(train_path, val_path, group_by)
    write_json(Path(out, "audit.json"), audit)
    return Split(train_path, val_path, audit)


def audit_split(train: Path, val: Path, group_by: str | None = None) -> dict[str, Any]:
    """Read both manifests back, and count what they have in common."""
    train_side, val_side = _Side(train, group_by), _Side(val, group_by)
    shared = {
        key: len(np.intersect1d(hashes, val_side.hashes[key]))
        for key, hashes in train_side.hashes.items()
    }
    return {
        "format_version": AUDIT_VERSION,
        "train": train_side.summary(),
        "val": val_side.summary(),
        "val_share": round(val_side.count / (train_side.count + val_side.count), 4),
        "on_both_sides": shared,
        "labels_missing_from_train": sorted(set(val_side.labels) - set(train_side.labels)),
        "labels_missing_from_val": sorted(set(train_side.labels) - set(val_side.labels)),
    }


class _Side:
    def __init__(self, path: Path, group_by: str | None) -> None:
        entries = Manifest(path)
        self.count = len(entries)
        self.labels: Counter[str] = Counter()
        self.hashes = {k: array("q") for k in ("groups", "paths", "file_names", "sites", "devices")}
        for entry in track(entries, f"Auditing {path.name}", len(entries)):
            name = os.path.basename(entry.path)
            values = (
                group_of(entry, group_by),
                entry.path,
                name,
                *map(entry.get, ("site", "device")),
            )
            for hashes, value in zip(self.hashes.values(), values, strict=True):
                if value is not None:
                    hashes.append(hash(str(value)))
            if (label := entry.get("label")) is not None:
                self.labels.update(map(str, label if isinstance(label, list) else [label]))

    def summary(self) -> dict[str, Any]:
        groups = len(np.unique(self.hashes["groups"]))
        return {"recordings": self.count, "groups": groups, "labels": dict(self.labels)}


def _number_groups(entries: Manifest, group_by: str | None) -> np.ndarray:
    """A number for each line. Groups that list the same file become one."""
    groups, paths = array("q"), array("q")
    for entry in track(entries, "Grouping", len(entries)):
        groups.append(hash(group_of(entry, group_by)))
        paths.append(hash(entry.path))
    # Link each line to the first with its group and the first with its path. Components are
    # numbered in line order, so Python's per-process hash salt does not reach the result.
    lines = np.arange(len(entries))
    firsts = [
        first[inverse] for _, first, inverse in (np.unique(h, True, True) for h in (groups, paths))
    ]
    links = np.ones(2 * len(lines), bool), (np.tile(lines, 2), np.concatenate(firsts))
    return connected_components(coo_array(links, shape=(len(lines),) * 2), directed=False)[1]


def _choose(sizes: np.ndarray, wanted: float, seed: int) -> np.ndarray:
    """Take groups in random order while they bring the total closer to `wanted`."""
    best, best_miss = np.zeros(0, bool), np.inf
    rng = np.random.default_rng(seed)
    for _ in range(20 if len(sizes) < 1000 else 1):  # few groups make a lumpy total
        chosen, total = np.zeros(len(sizes), bool), 0
        for group in rng.permutation(len(sizes))[:-1]:
            if total + sizes[group] / 2 <= wanted:
                chosen[group] = True
                total += sizes[group]
            if total >= wanted:
                break
        if not total:
            chosen[sizes.argmin()], total = True, sizes.min()
        if abs(total - wanted) < best_miss:
            best, best_miss = chosen, abs(total - wanted)
    return best
