"""Find recordings by the names that other programs wrote for them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from batfm.errors import BatfmError


class _Candidates:
    """The paths that end alike for their last `depth` parts."""

    def __init__(self, depth: int) -> None:
        self.depth = depth
        self.paths: list[str] = []

    @cached_property
    def by_next_part(self) -> dict[str, "_Candidates"]:
        groups = defaultdict[str, _Candidates](lambda: _Candidates(self.depth + 1))
        for path in self.paths:
            for part in _parts(path)[self.depth :][:1]:
                groups[part].paths.append(path)
        return dict(groups)

    @cached_property
    def rival(self) -> str | None:
        """A path that is not the first one under another extension or letter case."""
        first = _parts(self.paths[0])
        return next((path for path in self.paths[1:] if _parts(path) != first), None)


class PathFinder:
    """Takes a name with or without its folders. Its time does not grow with the namesakes."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._all = _Candidates(0)
        self._all.paths = list(dict.fromkeys(paths))

    def find(self, name: str, where: str) -> list[str]:
        """The recordings that share the most innermost folders with `name`."""
        best = self._all
        for part in _parts(name):
            if part not in best.by_next_part:
                break
            best = best.by_next_part[part]
            if len(best.paths) == 1:
                return best.paths
        if best is self._all:
            return []
        if best.rival:
            raise BatfmError(
                f"{where}: {name!r} could be {best.paths[0]} or {best.rival}; "
                "put the folder in front of the name"
            )
        return best.paths


def _parts(path: str) -> list[str]:
    """The stem, then the folders from the innermost out, in any letter case."""
    path = unicodedata.normalize("NFKC", path).casefold()
    path = re.sub(r"\.(wav|wave|flac|w4v|wac|zc|00#|png|jpe?g|npy)$", "", path)
    return [part for part in re.split(r"[\\/]", path) if part not in ("", ".")][::-1] or [""]
