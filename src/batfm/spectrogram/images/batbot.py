"""What Kitware's batbot writes: `STEM.01of02.jpg`, `STEM.01of01.compressed.jpg`, and metadata.

A compressed image holds only the calls, side by side. They are moved apart again here.
"""

import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import orjson
from scipy.ndimage import maximum_filter1d

from batfm.errors import BadRecording
from batfm.manifests.inputs import open_input
from batfm.manifests.manifest import Entry
from batfm.spectrogram.images.regrid import MAX_DURATION_S, Scale
from batfm.storage.members import as_member

_NAME = re.compile(r"(?P<stem>.+)\.(?P<part>\d+)of\d+\.(?P<kind>(\w+\.)*)jpg$", re.I)
_COLUMNS_A_FILE = 50_000
# Its defaults: frames of 512 samples, 16 apart, at 250 kHz, from the tenth bin up.
_PIXEL_S, _ROW_HZ, _FIRST_BIN, _ROWS = 16 / 250_000, 250_000 / 512, 10, 237
_CALLS_APART_S = 0.1
_NARROWEST_PIECE = 31  # columns: it keeps a millisecond on each side of a call


@dataclass(frozen=True)
class Batbot:
    scale: Scale
    is_compressed: bool
    first_column: int  # of this file, among those of the recording
    calls_s: list[tuple[float, float]] | None = None  # when each piece of a compressed image was
    recording_s: float = 0.0

    def duration_s(self, columns: int) -> float:
        """Zero for calls whose times are lost."""
        if not self.is_compressed:
            return columns * self.scale.pixel_s
        return self.recording_s

    def pieces(self, levels: np.ndarray) -> list[tuple[float, np.ndarray]]:
        """Of a compressed image, each with its start. Without metadata, they are evenly apart."""
        pixel_s = self.scale.pixel_s
        if self.calls_s is None:
            seams = [0, *_seams(levels), levels.shape[1]]
            return [
                (_CALLS_APART_S * (n + 1) + first * pixel_s, levels[:, first:last])
                for n, (first, last) in enumerate(pairwise(seams))
            ]
        widths = [round((end - start) / pixel_s) for start, end in self.calls_s]
        edges = np.clip(np.cumsum([0, *widths]) - self.first_column, 0, levels.shape[1]).tolist()
        if edges[-1] < 0.95 * levels.shape[1]:
            raise BadRecording("its batbot metadata lists fewer calls than the image holds")
        return [
            (start, levels[:, first:last])
            for (start, _), (first, last) in zip(self.calls_s, pairwise(edges), strict=True)
            if last > first
        ]


def is_batbot(path: str) -> bool:
    return bool(_NAME.match(path))


def batbot_image(entry: Entry, height: int) -> Batbot | None:
    """From the metadata beside it or, if that is gone, from batbot's defaults."""
    if not (name := _NAME.match(entry.path)):
        return None
    is_compressed, is_full_rate = (word in name["kind"] for word in ("compressed", "origsr"))
    first_column = (int(name["part"]) - 1) * _COLUMNS_A_FILE
    metadata = f"{name['stem']}.metadata.json"
    if (text := _metadata_text(entry, metadata)) is None:
        if height != _ROWS and not is_full_rate:
            return None
        low_hz, high_hz = ((_FIRST_BIN - 0.5 + rows) * _ROW_HZ for rows in (0, height))
        return Batbot(Scale(_PIXEL_S, low_hz, high_hz), is_compressed, first_column)
    try:
        stored = orjson.loads(text)
        rows = (stored["metadata_origsr"] if is_full_rate else stored)["frequencies"]["pixels.hz"]
        size = stored["size"]["uncompressed_origsr" if is_full_rate else "uncompressed"]
        pixel_s, half = stored["duration.ms"] / 1000 / (size["width.px"] - 0.5), _half_row(rows)
        calls_s = [
            (call["segment start.ms"] / 1000, call["segment end.ms"] / 1000)
            for call in stored["segments"]
        ]
        if not all(0 <= start <= end <= MAX_DURATION_S for start, end in calls_s) or pixel_s < 1e-6:
            raise ValueError("times out of range")
    except (ValueError, LookupError, TypeError, ZeroDivisionError) as error:
        raise BadRecording(
            f"{metadata} is not batbot's metadata, or is damaged ({error})"
        ) from None
    scale = Scale(pixel_s, min(rows) - half, max(rows) + half)
    return Batbot(scale, is_compressed, first_column, calls_s, stored["duration.ms"] / 1000)


def _metadata_text(entry: Entry, path: str) -> bytes | None:
    if as_member(entry.path):  # in a tar, the metadata has become the sample's keys
        return orjson.dumps(entry.fields) if "segments" in entry.fields else None
    try:
        with open_input(path, whole=True) as file:
            return file.read()
    except BadRecording:
        return None


def _half_row(rows_hz: list[float]) -> float:
    return (max(rows_hz) - min(rows_hz)) / (len(rows_hz) - 1) / 2


def _seams(levels: np.ndarray) -> list[int]:
    """Its frames overlap so much that two columns differ greatly only where pieces meet."""
    steps = abs(np.diff(levels.astype(np.int16))).mean(0)
    for place in range(min(len(steps), 8)):  # a JPEG's blocks make steps of their own
        steps[place::8] /= max(np.median(steps[place::8]), 1)
    is_largest = steps == maximum_filter1d(steps, _NARROWEST_PIECE)
    return (np.flatnonzero(is_largest & (steps > 1.7)) + 1).tolist()
