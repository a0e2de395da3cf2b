"""What a command takes as INPUT: manifests, folders and files, in any mix."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import TypeAlias

from batfm.errors import BadRecording, BatfmError
from batfm.formats.manifest import MANIFEST_SUFFIXES, Entry, Manifest
from batfm.storage.atomic import PathLike

Source: TypeAlias = PathLike | Sequence[PathLike]

_AUDIO = re.compile(r"\.(wav|wave|flac|w64|rf64|aiff?)$", re.I)
_IMAGE = re.compile(r"\.(png|jpe?g|npy)$", re.I)
_OTHER_AUDIO = {
    re.compile(r"\.(zc|\d\d#)$", re.I): "a zero-crossing file; batfm needs full-spectrum audio",
    re.compile(r"\.wac$", re.I): "Wildlife Acoustics .wac is not read; convert it to WAV",
    re.compile(r"\.w4v$", re.I): "Wildlife Acoustics .w4v is not read; convert it to WAV",
    re.compile(r"\.(mp3|m4a|ogg|opus)$", re.I): "lossy audio is not read; use the original",
}
_UNREAD = _OTHER_AUDIO | {
    re.compile(r"[\\/]\._[^\\/]*$"): "a macOS companion file, which holds no recording",
    re.compile(r"\.\d+of\d+\.(.*\.)?(mask|masked|waveplot)\.jpg$", re.I): (
        "a batbot mask or waveplot, not a spectrogram"
    ),
    re.compile(r"^\w+://"): "only local files are read; copy it to this machine",
    re.compile("[\ud800-\udfff]"): "the name is not valid UTF-8; rename the file",
}


def is_image(path: str) -> bool:
    return bool(_IMAGE.search(path))


def check_readable(path: str) -> None:
    """Refuse, with the cause, a file that its name or size already rules out."""
    for pattern, cause in _UNREAD.items():
        if pattern.search(path):
            raise BadRecording(cause)
    if not os.path.isfile(path):
        raise BadRecording("not a regular file" if os.path.exists(path) else "no such file")
    if not os.path.getsize(path):
        raise BadRecording("the file is empty (0 bytes)")


class Inputs:
    """The recordings of a job, in a fixed order, with random access.

    `passed_over` holds a path and a cause for what a folder scan found but did not list.
    """

    def __init__(self, source: Source, exclude: PathLike | None = None) -> None:
        given = [source] if isinstance(source, str | os.PathLike) else source
        self.named = [os.fspath(path) for path in given]
        self.passed_over: list[tuple[str, str]] = []
        self._parts: list[Manifest | list[str]] = []
        files: list[str] = []
        for path in self.named:
            if os.path.isdir(path):
                files += self._scan(path, exclude)
            elif path.lower().endswith(MANIFEST_SUFFIXES):
                self._parts.append(Manifest(path))
            elif os.path.exists(path) or len(self.named) > 1:
                files.append(path)
            else:
                raise BatfmError(f"{path}: no such file or folder")
        self._parts.append(files)
        if not len(self):
            raise BatfmError(f"{', '.join(self.named)}: found no recordings or spectrograms")

    def __len__(self) -> int:
        return sum(map(len, self._parts))

    def __iter__(self) -> Iterator[Entry]:
        return self.take(range(len(self)))

    def take(self, positions: Iterable[int]) -> Iterator[Entry]:
        for number, run in groupby(map(self._locate, positions), key=lambda place: place[0]):
            part, within = self._parts[number], (place[1] for place in run)
            if isinstance(part, Manifest):
                yield from part.take(within)
            else:
                yield from (Entry.of_file(part[position]) for position in within)

    def _locate(self, position: int) -> tuple[int, int]:
        for number, part in enumerate(self._parts):
            if position < len(part):
                return number, position
            position -= len(part)
        raise IndexError(position)

    def _scan(self, top: str, exclude: PathLike | None) -> list[str]:
        def unlistable(error: OSError) -> None:
            self.passed_over.append((error.filename, f"cannot list the folder: {error.strerror}"))

        found: list[str] = []
        seen = {os.path.realpath(exclude)} - {os.path.realpath(top)} if exclude else set()
        for folder, subfolders, names in os.walk(top, onerror=unlistable, followlinks=True):
            if (real := os.path.realpath(folder)) in seen:
                subfolders.clear()
                continue
            seen.add(real)
            subfolders.sort(key=lambda name: (Path(folder, name).is_symlink(), name))
            found += [os.path.join(folder, name) for name in sorted(names) if _is_media(name)]
        if not any(_AUDIO.search(path) for path in found):
            return found
        cause = "an image in a folder of audio recordings"
        self.passed_over += [(path, cause) for path in found if is_image(path)]
        return [path for path in found if not is_image(path)]


def _is_media(name: str) -> bool:
    return any(pattern.search(name) for pattern in (_AUDIO, _IMAGE, *_OTHER_AUDIO))
