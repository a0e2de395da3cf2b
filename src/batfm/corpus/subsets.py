"""Small subsets of a manifest for a first look, and the sites by which to test on them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from batfm.labels.folds import FOLDS
from batfm.labels.labelled import classes_of
from batfm.manifests.manifest import Entry
from batfm.storage.members import folder_of

_DATE = re.compile(r"(19|20)\d\d([-_.]?\d\d){0,2}")


def evenly(positions: Sequence[int], most: int) -> list[int]:
    count = min(len(positions), most)
    return [positions[n * len(positions) // count] for n in range(count)]


def balanced(labels: Sequence[list[str]], most: int) -> list[int]:
    """Labelled lines: all of a rare class, and equal shares of the rest.

    Recordings with several classes have one share between them.
    """
    by_class = defaultdict[str | None, list[int]](list)
    for position, names in enumerate(labels):
        if names:
            by_class[names[0] if len(names) == 1 else None].append(position)
    chosen = list[int]()
    for done, lines in enumerate(sorted(by_class.values(), key=len)):
        chosen += evenly(lines, (most - len(chosen)) // (len(by_class) - done))
    return sorted(chosen)


def grouped_by_site(entries: list[Entry]) -> list[Entry] | None:
    """Each with its site as its group, or None where sites cannot fill a probe's folds.

    Where a line names no site, its folder does. A line's own group stands.
    """
    folders = [Path(folder_of(entry.path)).parts for entry in entries]
    levels = zip(*folders, strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    grouped, sites_of = [], defaultdict[str, set[str]](set)
    for entry, parts, names in zip(entries, folders, classes_of(entries, "label"), strict=True):
        site = _site_folder(parts[shared:]) if entry.get("site") is None else entry.get("site")
        if site is None or entry.get("group") not in (None, site):
            return None
        grouped.append(entry.updated({"group": site}))
        for name in names:
            sites_of[name].add(str(site))
    widespread = sum(len(sites) > 1 for sites in sites_of.values())
    has_enough = len(set().union(*sites_of.values())) >= FOLDS and 2 * widespread > len(sites_of)
    return grouped if has_enough and widespread >= 2 else None


def _site_folder(names: Sequence[str]) -> str | None:
    """The outermost folder that is no year or date, as in `2017/SITE/20170712`."""
    return next((name for name in names if not _DATE.fullmatch(name)), None)
