"""The manifest: JSON Lines, a recording a line. See docs/formats.md."""

import codecs
import os
from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import orjson

from batfm.errors import BatfmError, check_version
from batfm.storage.atomic import PathLike, atomic_write

MANIFEST_VERSION = 1
MANIFEST_SUFFIXES = (".jsonl", ".ndjson", ".json")
_MAX_LINE_BYTES = 64 << 20


@dataclass(frozen=True, slots=True)
class Entry:
    """One recording."""

    path: str  # absolute, so it opens from any working directory
    fields: dict[str, Any]  # the manifest line, with `path` as the user wrote it

    @classmethod
    def of_file(cls, path: str) -> "Entry":
        return cls(os.path.abspath(path), {"path": path})

    def get(self, key: str) -> Any:
        """The value of `key`, or None when it is missing or empty."""
        value = self.fields.get(key)
        return None if value in ("", []) else value


class Manifest:
    """A checked manifest that stays on disk. Memory holds eight bytes a line."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self._folder = os.path.realpath(self.path.parent)
        self._offsets = array("q")
        with open(self.path, "rb") as file:
            offset = file.seek(3 * (file.read(3) == codecs.BOM_UTF8))
            for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE_BYTES), b""), 1):
                if line.strip():
                    _check_line(line, f"{self.path}, line {number}")
                    self._offsets.append(offset)
                offset += len(line)
        if not self._offsets:
            raise BatfmError(f"{self.path}: the manifest lists no recordings")

    def __len__(self) -> int:
        return len(self._offsets)

    def __iter__(self) -> Iterator[Entry]:
        return self.take(range(len(self)))

    def take(self, positions: Iterable[int]) -> Iterator[Entry]:
        with open(self.path, "rb") as file:
            for position in positions:
                file.seek(self._offsets[position])
                fields = orjson.loads(file.readline())
                yield Entry(self._resolve(fields["path"]), fields)

    def _resolve(self, path: str) -> str:
        if "://" in path:
            return path
        resolved = os.path.normpath(os.path.join(self._folder, path))
        if "\\" in path and not os.path.exists(resolved):  # written on Windows
            return self._resolve(path.replace("\\", "/")) if os.sep == "/" else resolved
        return resolved


def _check_line(line: bytes, where: str) -> None:
    if len(line) == _MAX_LINE_BYTES:
        raise BatfmError(f"{where}: longer than the limit of 64 MB")
    try:
        fields = orjson.loads(line)
    except orjson.JSONDecodeError as error:
        raise BatfmError(
            f"{where}: not valid JSON ({error.msg}); a manifest is UTF-8, with one object a line"
        ) from None
    if not isinstance(fields, dict):
        raise BatfmError(f'{where}: expected an object such as {{"path": "night1/a.wav"}}')
    path = fields.get("path")
    if not isinstance(path, str) or not path or "\0" in path:
        raise BatfmError(f'{where}: needs a "path" that names a file')
    check_version(where, fields.get("manifest_version", 1), MANIFEST_VERSION)
    rate = fields.get("sample_rate_hz")
    if rate not in (None, "") and not (type(rate) in (int, float) and rate > 0):
        raise BatfmError(f'{where}: "sample_rate_hz" must be a positive number, not {rate!r}')


class ManifestWriter:
    """Paths under the manifest's folder are written relative to it, and others in full."""

    def __init__(self, file: BinaryIO, folder: Path) -> None:
        self._file = file
        self._prefixes = [os.path.join(f(folder), "") for f in (os.path.realpath, os.path.abspath)]
        self.count = 0

    def write(self, entry: Entry) -> None:
        path = entry.path
        for prefix in self._prefixes:
            if path.startswith(prefix):
                path = path[len(prefix) :].replace(os.sep, "/")
                break
        line = {"path": path, **entry.fields} | {"path": path}
        self._file.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
        self.count += 1


@contextmanager
def write_manifest(path: Path) -> Iterator[ManifestWriter]:
    with atomic_write(path) as file:
        yield ManifestWriter(file, path.parent)
