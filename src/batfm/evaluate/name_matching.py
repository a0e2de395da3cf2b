"""Which of a manifest's lines another tool's row, or its image, belongs to."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from batfm.errors import BatfmError
from batfm.labels.readers.path_finder import PathFinder
from batfm.manifests.groups import group_of
from batfm.manifests.inputs import is_image
from batfm.manifests.manifest import Entry
from batfm.manifests.pulses import image_recording


class Matches(NamedTuple):
    rows_of: dict[str, list[int]]  # by the path of a line
    strays: list[str]  # the names that match no line


class NameMatcher:
    """A name may be a line's own, that of a pulse image of it, or that of its image's recording."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._own: dict[str, list[str]] = {}
        self._by_source: dict[str, list[str]] = defaultdict(list)
        for entry in entries:
            self._own[entry.path] = [entry.path]
            if (source := group_of(entry, "path")) != entry.path:
                self._by_source[source].append(entry.path)
        self._finders = [(PathFinder(x), x) for x in (self._own, self._by_source) if x]
        self._folders = {name for path in self._own for name in _folders(path)[:1]}

    def knows(self, name: str) -> bool:
        try:
            return bool(self._find(name, "")[1])
        except BatfmError:  # it could be several
            return True

    def match(self, names: Sequence[str], where: str) -> Matches:
        """Of namesakes in several folders, a line gets the one whose folders are most like its."""
        rows_named = defaultdict(list)
        for row, name in enumerate(names):
            rows_named[name].append(row)
        offers = defaultdict[str, dict[tuple[str, ...], list[str]]](lambda: defaultdict(list))
        for name in rows_named:
            recording, paths = self._find(name, where)
            for path in paths:
                offers[path][_folders(recording)].append(name)
        rows_of, used = {}, set()
        for path, by_folder in offers.items():
            best = _most_alike(list(by_folder), path)
            if len(best) > 1:
                first, second = (by_folder[folders][0] for folders in best[:2])
                raise BatfmError(f"{where}: {path} could be {first!r} or {second!r}; remove one")
            used.update(chosen := by_folder[best[0]])
            rows_of[path] = [row for name in chosen for row in rows_named[name]]
        return Matches(rows_of, [name for name in rows_named if name not in used])

    def _find(self, name: str, where: str) -> tuple[str, list[str]]:
        """The recording that `name` stands for, and the paths of its lines."""
        name = name.replace("\\", "/")
        whole = image_recording(Entry(name, {}), is_narrow=True) if is_image(name) else None
        for finder, lines_of in self._finders:
            # A pulse's row says nothing of the other pulses of its recording.
            for spelling in filter(None, (name, whole if lines_of is self._own else None)):
                named = _found(finder, spelling, where)
                if found := [path for path in named if self._may_be(spelling, path)]:
                    return spelling, [path for x in found for path in lines_of[x]]
        return name, []

    def _may_be(self, name: str, path: str) -> bool:
        """Not if the name is in another of the manifest's folders, as another site's is."""
        theirs, ours = _folders(name)[:1], _folders(path)[:1]
        return not ours or theirs == ours or self._folders.isdisjoint(theirs)


def _found(finder: PathFinder, name: str, where: str) -> list[str]:
    try:
        return finder.find(name, where)
    except BatfmError:
        if _folders(name):  # it has several namesakes, and is in the folder of none
            return []
        raise


def _folders(path: str) -> tuple[str, ...]:
    """From the innermost out."""
    return _split(path.replace("\\", "/").rpartition("/")[0])


@lru_cache(maxsize=4096)
def _split(folder: str) -> tuple[str, ...]:
    return tuple(name for name in folder.casefold().split("/")[::-1] if name not in ("", "."))


def _most_alike(rivals: list[tuple[str, ...]], path: str) -> list[tuple[str, ...]]:
    if len(rivals) == 1:
        return rivals
    shared = [_shared(folders, _folders(path)) for folders in rivals]
    most = max(shared)
    return [folders for folders, count in zip(rivals, shared, strict=True) if count == most]


def _shared(first: Sequence[str], second: Sequence[str]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((n for n, (a, b) in pairs if a != b), min(len(first), len(second)))
