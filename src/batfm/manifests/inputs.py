"""What a command takes as INPUT: manifests, folders and files, in any mix."""

import itertools
import os
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from hashlib import blake2b
from itertools import groupby, islice
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import orjson

from batfm.errors import BadRecording, BatfmError
from batfm.manifests.manifest import MANIFEST_SUFFIXES, Entry, Manifest
from batfm.parallel import cores
from batfm.progress import track
from batfm.storage.atomic import PathLike
from batfm.storage.outputs import WORK_SUFFIX
from batfm.storage.paths import is_s3, open_binary

InputPaths: TypeAlias = PathLike | Sequence[PathLike]

_AUDIO = re.compile(r"\.(wav|wave|flac|w64|rf64|aiff?)$", re.I)
_IMAGE = re.compile(r"\.(png|jpe?g|npy)$", re.I)
_ZERO_CROSSING = re.compile(r"\.(zc|\d\d#)$", re.I)
_OTHER_AUDIO = {
    re.compile(r"\.wac$", re.I): "Wildlife Acoustics .wac is not read; convert it to WAV",
    re.compile(r"\.w4v$", re.I): "Wildlife Acoustics .w4v is not read; convert it to WAV",
    re.compile(r"\.(mp3|m4a|ogg|opus)$", re.I): "lossy audio is not read; use the original",
}
_UNREAD = _OTHER_AUDIO | {
    re.compile(r"[\\/]\._[^\\/]*$"): "a macOS companion file, which holds no recording",
    re.compile(r"\.\d+of\d+\.(.*\.)?(mask|masked|waveplot)\.jpg$", re.I): (
        "a batbot mask or waveplot, not a spectrogram"
    ),
    re.compile(r"^(?!s3:)\w+://"): "only local files and s3:// URLs are read",
    re.compile("[\ud800-\udfff]"): "the name is not valid UTF-8; rename the file",
}


def listed_paths(source: InputPaths) -> list[str]:
    paths = [source] if isinstance(source, str | os.PathLike) else source
    return [os.fspath(path) for path in paths]


def reading_threads(entries: Iterable[Entry], workers: int | None = None) -> int | None:
    """The user's number, or else the default. Waiting on S3 takes more threads than cores."""
    is_remote = any(is_s3(entry.path) for entry in islice(entries, 1))
    return workers or (min(6 + 2 * cores(), 32) if is_remote else None)


def is_image(path: str) -> bool:
    return bool(_IMAGE.search(path))


def is_zero_crossing(path: str) -> bool:
    return bool(_ZERO_CROSSING.search(path))


def _check_name(path: str) -> None:
    """Refuse, with the cause, a file that its name or kind already rules out."""
    for pattern, cause in _UNREAD.items():
        if pattern.search(path):
            raise BadRecording(cause)
    if not is_s3(path) and not os.path.isfile(path):
        raise BadRecording("not a regular file" if os.path.exists(path) else "no such file")


@contextmanager
def open_input(path: str, whole: bool) -> Iterator[BinaryIO]:
    """Open a recording or image. A failure to read it, inside the block too, is a BadRecording."""
    _check_name(path)
    try:
        with open_binary(path, whole) as file:
            if not file.seek(0, 2):
                raise BadRecording("the file is empty (0 bytes)")
            file.seek(0)
            yield file
    except OSError as error:
        if error.filename not in (None, path):
            raise  # an output's failure, such as a full disk, is not this recording's
        raise BadRecording(f"cannot be read: {error.strerror or error}") from None


class Inputs:
    """The recordings of a job, in the order given, with random access.

    `passed_over` holds a path and a cause for what a folder scan found but did not list.
    Every entry carries the user's `time_expansion`, and each image what `images` says of its form.
    """

    def __init__(
        self,
        source: InputPaths,
        time_expansion: float | None = None,
        exclude: PathLike | None = None,
        images: dict[str, Any] | None = None,
    ) -> None:
        self.named, self.time_expansion = listed_paths(source), time_expansion
        self.images = images
        self.passed_over: list[tuple[str, str]] = []
        self._parts: list[Manifest | list[str]] = []
        for path in self.named:
            if os.path.isdir(path):
                self._add(self._one_kind(self._scan(path, exclude)))
            elif path.lower().endswith(MANIFEST_SUFFIXES):
                self._parts.append(Manifest(path))
            elif is_s3(path) and not is_media(path):
                from batfm.storage.s3 import list_objects

                listing = track(list_objects(path), "Listing", None)
                self._add(self._one_kind([url for url, _ in listing if is_media(url)]))
            elif is_s3(path) or os.path.exists(path) or len(self.named) > 1:
                self._add([path])
            else:
                raise BatfmError(f"{path}: no such file or folder")
        self._starts = [0, *itertools.accumulate(map(len, self._parts))]
        if not len(self):
            raise BatfmError(f"{self}: found no recordings or spectrograms")

    def __str__(self) -> str:
        more = f" and {len(self.named) - 3} more" if len(self.named) > 3 else ""
        return ", ".join(self.named[:3]) + more

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[Entry]:
        return self.take(range(len(self)))

    def take(self, positions: Iterable[int]) -> Iterator[Entry]:
        entries = self._as_listed(positions)
        return map(self._with_form, entries) if self.images else entries

    def _with_form(self, entry: Entry) -> Entry:
        """The command's word beats the line's."""
        if not (self.images and is_image(entry.path)):
            return entry
        own = entry.get("image")
        return entry.updated({"image": (own if isinstance(own, dict) else {}) | self.images})

    def _as_listed(self, positions: Iterable[int]) -> Iterator[Entry]:
        for number, run in groupby(map(self._locate, positions), key=lambda place: place[0]):
            part, within = self._parts[number], (place[1] for place in run)
            if isinstance(part, Manifest):
                yield from part.take(within, self.time_expansion)
            else:
                yield from (Entry.of_file(part[n], self.time_expansion) for n in within)

    def fingerprint(self) -> str:
        """Changes with any line, and with the size of a local file whose line gives none."""
        digest = blake2b(digest_size=16)
        for entry in self:
            is_sized = "size_bytes" in entry.fields or not os.path.isfile(entry.path)
            facts = {**entry.fields, "path": is_sized or os.path.getsize(entry.path)}
            digest.update(os.fsencode(entry.path) + orjson.dumps(facts))
        return digest.hexdigest()

    def _add(self, files: list[str]) -> None:
        if self._parts and isinstance(last := self._parts[-1], list):
            last += files
        else:
            self._parts.append(files)

    def _locate(self, position: int) -> tuple[int, int]:
        number = bisect_right(self._starts, position) - 1
        return number, position - self._starts[number]

    def _scan(self, top: str, exclude: PathLike | None) -> list[str]:
        def unlistable(error: OSError) -> None:
            self.passed_over.append((error.filename, f"cannot list the folder: {error.strerror}"))

        found: list[str] = []
        seen = {os.path.realpath(exclude)} - {os.path.realpath(top)} if exclude else set()
        for folder, subfolders, names in os.walk(top, onerror=unlistable, followlinks=True):
            if (real := os.path.realpath(folder)) in seen or folder.endswith(WORK_SUFFIX):
                subfolders.clear()
                continue
            seen.add(real)
            subfolders.sort(key=lambda name: (Path(folder, name).is_symlink(), name))
            found += [os.path.join(folder, name) for name in sorted(names) if is_media(name)]
        return found

    def _one_kind(self, found: list[str]) -> list[str]:
        if not any(_AUDIO.search(path) or is_zero_crossing(path) for path in found):
            return found
        cause = "an image in a folder of audio recordings"
        self.passed_over += [(path, cause) for path in found if is_image(path)]
        return [path for path in found if not is_image(path)]


def is_media(name: str) -> bool:
    return any(pattern.search(name) for pattern in (_AUDIO, _IMAGE, _ZERO_CROSSING, *_OTHER_AUDIO))
