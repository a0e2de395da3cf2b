"""Other tools' WebDataset tars as entries. See docs/tars.md."""

import math
import os
import re
import threading
import weakref
from array import array
from collections.abc import Iterable, Iterator
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, NamedTuple, cast

import orjson
from braceexpand import braceexpand

from batfm.errors import BatfmError
from batfm.manifests.kinds import is_image
from batfm.manifests.ledger import Ledger
from batfm.manifests.manifest import Entry
from batfm.manifests.tar_samples import read_samples
from batfm.parallel import map_recordings
from batfm.progress import track
from batfm.storage.paths import full_path, is_s3

MOST_TARS = 1_000_000
_PATTERN = re.compile(r"\{.*\.(tar|tgz)|\.(tar|tgz).*\{", re.I)
_RANGE = re.compile(r"\{(-?\d+)\.\.(-?\d+)(?:\.\.-?\d+)?\}|\{[a-zA-Z]\.\.[a-zA-Z]")
_LISTED_AT_ONCE = 4  # on S3
_IN_MEMORY_BYTES = 16 << 20


def expand_braces(path: str) -> list[str]:
    """`train-{000..123}.tar` as the shell would expand it. Any other path stays as it is."""
    if not _PATTERN.search(path) or os.path.exists(path):
        return [path]
    # braceexpand builds each range in memory before it gives the first name.
    lengths = [abs(float(a) - float(b)) + 1 if a else 52 for a, b in _RANGE.findall(path)]
    choices = [part.count(",") + 1 for part in path.split("{")[1:]]
    if math.prod(lengths + choices) > MOST_TARS:
        raise BatfmError(f"{path}: the pattern is past the limit of {MOST_TARS:,} tars")
    try:
        return list(braceexpand(os.path.expanduser(path), escape=False))
    except ValueError:
        raise BatfmError(f"{path}: no such file, and its braces do not pair up") from None


def spool(owner: object) -> BinaryIO:
    """A nameless file that lasts as long as `owner`, and reaches the disk only if it grows."""
    file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
    weakref.finalize(owner, file.close)
    return cast(BinaryIO, file)


class Tars:
    """The samples of some tars, with random access. Memory holds eight bytes a sample.

    Each tar is walked once, now. What cannot be used is added to `passed_over`.
    """

    def __init__(self, tars: list[str], passed_over: Ledger) -> None:
        self._lines, self._ends, self._lock = spool(self), array("q", [0]), threading.Lock()
        self.damaged: list[str] = []  # each tar that was not read to its end, with the cause
        listings: Iterable[_Listing] = map(_list, tars)
        if is_s3(tars[0]):  # locally, threads would only fight over the interpreter
            listings = (cast(_Listing, x) for _, x in map_recordings(_list, tars, _LISTED_AT_ONCE))
        for tar, lines, unused, damage in track(listings, "Listing tars", len(tars)):
            if damage:
                passed_over.add(tar, damage)
                self.damaged.append(f"{tar}: {damage}")
            for path, cause in unused:
                passed_over.add(path, cause)
            for line in lines:
                self._ends.append(self._ends[-1] + self._lines.write(line))

    def __len__(self) -> int:
        return len(self._ends) - 1

    def take(
        self, positions: Iterable[int], time_expansion: float | None = None
    ) -> Iterator[Entry]:
        for position in positions:
            with self._lock:
                start = self._lines.seek(self._ends[position])
                line = self._lines.read(self._ends[position + 1] - start)
            path, fields, own_factor = orjson.loads(line)
            yield Entry(path, fields, own_factor or time_expansion)


class _Listing(NamedTuple):
    tar: str
    lines: list[bytes]  # as `Tars.take` reads them
    unused: list[tuple[str, str]]  # a path and a cause
    damage: str | None


def _list(tar: str) -> _Listing:
    samples, damage = read_samples(tar)
    listing, full = _Listing(tar, [], [], damage), full_path(tar)
    for member, fields, cause in samples:
        written = str(member)
        path = full + written[len(tar) :]
        if cause:
            listing.unused.append((path, cause))
            continue
        # Like the user's own factor, it applies only to audio that is too slow for bats.
        factor = None if is_image(path) else fields.pop("time_expansion", None)
        fields = {"path": written, **fields, "size_bytes": member.size}
        listing.lines.append(orjson.dumps([path, fields, factor]))
    return listing
