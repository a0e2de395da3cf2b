"""Find recordings by the names that other programs wrote for them."""

import re
import unicodedata
from collections.abc import Iterable

from batfm.errors import BatfmError


class PathFinder:
    """Finds recordings by a name as another program wrote it, with or without its folders."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._by_stem: dict[str, list[str]] = {}
        for path in paths:
            self._by_stem.setdefault(_parts(path)[0], []).append(path)

    def find(self, name: str, where: str) -> list[str]:
        wanted = _parts(name)
        depth = {path: _shared(wanted, _parts(path)) for path in self._by_stem.get(wanted[0], [])}
        best = [path for path in depth if depth[path] == max(depth.values())]
        if len({tuple(_parts(path)) for path in best}) > 1:
            raise BatfmError(
                f"{where}: {name!r} could be {best[0]} or {best[1]}; "
                "put the folder in front of the name"
            )
        return best


def _parts(path: str) -> list[str]:
    """The stem, then the folders from the innermost out, in any letter case."""
    path = unicodedata.normalize("NFKC", path).casefold()
    path = re.sub(r"\.(wav|wave|flac|w4v|wac|png|jpe?g|npy)$", "", path)
    return [part for part in re.split(r"[\\/]", path) if part not in ("", ".")][::-1] or [""]


def _shared(ours: list[str], theirs: list[str]) -> int:
    pairs = list(zip(ours, theirs, strict=False))
    return next((n for n, (a, b) in enumerate(pairs) if a != b), len(pairs))
