"""A recording as overlapping stretches of its picture, so that any length fits in memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from batfm.audio.recording import Recording, open_recording
from batfm.errors import BadRecording
from batfm.manifests.inputs import is_image
from batfm.manifests.manifest import Entry
from batfm.spectrogram.grid import Grid
from batfm.spectrogram.transform import spectrogram


class Stretch(NamedTuple):
    picture: np.ndarray  # (columns, SIZE), low rows first
    offset: int  # of its first column in the recording
    own: range  # the recording's columns that are this stretch's and no other's


@dataclass(frozen=True)
class Heard:
    """What stays of a recording once it is closed."""

    entry: Entry  # with what its tags and name add to its line
    duration_s: float
    header_hz: int
    time_expansion: float

    @classmethod
    def of(cls, entry: Entry, recording: Recording) -> "Heard":
        factor = recording.rate_hz / recording.header_hz
        return cls(recording.described(entry), recording.duration_s, recording.header_hz, factor)


@contextmanager
def listen(
    entry: Entry, grid: Grid, margin: int, time_expansion: float | None
) -> Iterator[tuple[Heard, Iterator[Stretch]]]:
    """A stretch reaches `margin` columns past its own on each side, where the recording does."""
    if is_image(entry.path):
        raise BadRecording("this is an image, and times in a recording need its audio")
    with open_recording(entry, time_expansion or grid.assumed_expansion) as recording:
        yield Heard.of(entry, recording), _stretches(recording, grid, margin)


def _stretches(recording: Recording, grid: Grid, margin: int) -> Iterator[Stretch]:
    segments = (picture[::-1].T for picture in spectrogram(recording, grid))
    current, start = next(segments), 0
    before = current[:0]
    while len(current):
        after = next(segments, current[:0])
        picture = np.concatenate([before, current, after[:margin]])
        yield Stretch(picture, start - len(before), range(start, start + len(current)))
        before, current, start = current[-margin:], after, start + len(current)
