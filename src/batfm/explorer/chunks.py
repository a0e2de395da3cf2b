"""The archive as recordings with what is known of them, and as chunks of a set length."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from batfm.audio.metadata import describe
from batfm.audio.recording import Recording, open_recording
from batfm.errors import BadRecording, BatfmError
from batfm.manifests.groups import night_of
from batfm.manifests.inputs import Inputs, is_image
from batfm.manifests.ledger import Ledger
from batfm.manifests.manifest import Entry
from batfm.manifests.times import time_or_none
from batfm.parallel import map_recordings
from batfm.progress import track
from batfm.spectrogram.source import Heard
from batfm.storage.paths import stamp
from batfm.taxa.codes import merge_spellings

MAX_CHUNKS = 300_000


class Chunk(NamedTuple):
    recording: int  # its place in the archive
    start_s: float
    end_s: float


@dataclass(frozen=True)
class Archive:
    recordings: list[Heard]  # an image has no duration
    stamps: list[str | None]
    chunks: list[Chunk]
    time_expansion: float | None

    @classmethod
    def read(
        cls, inputs: Inputs, chunk_s: float, time_expansion: float | None, ledger: Ledger
    ) -> "Archive":
        def header(entry: Entry) -> tuple[Heard, str | None]:
            if is_image(entry.path):
                described = entry.over(describe({}, os.path.basename(entry.path)))
                return Heard(described, 0, 0, 1), stamp(entry.path)
            with open_recording(entry, time_expansion, header_only=True) as recording:
                return Heard.of(entry, recording), stamp(entry.path)

        archive, seen = cls([], [], [], time_expansion), set[str]()
        _check_size(len(inputs))
        results = track(
            map_recordings(header, inputs, inputs.threads(None)), "Reading", len(inputs)
        )
        for entry, (heard, changed) in ledger.sift(results, inputs.passed_over):
            if entry.path in seen:
                ledger.add(entry.path, "listed twice; its first line is used")
                continue
            seen.add(entry.path)
            count = max(math.ceil(heard.duration_s / chunk_s - 0.2), 1)
            _check_size(len(archive.chunks) + count)
            starts = [n * chunk_s for n in range(count)]
            ends = zip(starts, [*starts[1:], heard.duration_s], strict=True)
            archive.chunks.extend(Chunk(len(archive.recordings), *span) for span in ends)
            archive.recordings.append(heard)
            archive.stamps.append(changed)
        return archive

    def facts(self, recording: int) -> tuple[object, ...]:
        """All that a recording's cached results depend on."""
        heard = self.recordings[recording]
        return heard.entry.path, self.stamps[recording], heard.time_expansion

    @contextmanager
    def open(self, chunk: Chunk) -> Iterator[Recording]:
        heard = self.recordings[chunk.recording]
        is_part = chunk.end_s - chunk.start_s < heard.duration_s
        with open_recording(heard.entry, self.time_expansion, header_only=is_part) as recording:
            yield recording.part(chunk.start_s, chunk.end_s)

    def labels(self, target: str) -> list[list[str]]:
        found = [heard.entry.texts(target) for heard in self.recordings]
        spelling = merge_spellings(name for names in found for name in names)
        return [sorted({spelling[name] for name in names}) for names in found]

    def keys(self, target: str) -> pd.DataFrame:
        """A row a recording: its manifest keys of text or numbers, with `hour` and `night`."""
        rows = []
        for heard, labels in zip(self.recordings, self.labels(target), strict=True):
            entry, time = heard.entry, time_or_none(heard.entry.get("time"))
            row = {"hour": time and time.hour, "night": time and str(night_of(entry))}
            for key, value in entry.fields.items():
                parts = value if isinstance(value, list) else [value]
                if not any(isinstance(part, dict | list) for part in parts):
                    row[key] = (
                        value
                        if type(value) in (int, float)
                        else " + ".join(entry.texts(key)) or None
                    )
            rows.append(row | {target: " + ".join(labels) or None})
        table = pd.DataFrame(rows, dtype=object).dropna(axis=1, how="all")
        for key, column in table.items():
            is_numeric = (
                column.dropna()
                .map(lambda x: type(x) is float or (type(x) is int and abs(x) < 2**53))
                .all()
            )
            table[key] = (
                column.convert_dtypes()
                if is_numeric
                else column.map(str, "ignore").astype("string")
            )
        return table


class Failures(dict[int, str]):
    """The first cause for each recording that a step could not read."""

    def note(self, recording: int, error: BadRecording) -> None:
        self.setdefault(recording, str(error))


def _check_size(chunks: int) -> None:
    if chunks > MAX_CHUNKS:
        raise BatfmError(
            f"explore takes at most {MAX_CHUNKS:,} chunks; raise chunk_s, or pick a subset with "
            "`batfm sample`"
        )
