"""Annotated recordings → the windows that a detector learns from, with a class for each column."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from batfm.events.detector import MARGIN, tiles
from batfm.labels.events import Event
from batfm.manifests.manifest import Entry
from batfm.spectrogram.grid import Grid
from batfm.spectrogram.header import Header
from batfm.spectrogram.source import open_source

NO_EVENT = -1


@dataclass(frozen=True)
class Windows:
    """The training windows of one recording."""

    events: list[Event]
    windows: np.ndarray  # (count, SIZE, width) uint8
    owners: np.ndarray  # (count, width): the event at each column, or NO_EVENT


def cut_windows(
    entry: Entry,
    events_of: Callable[[Entry, Header], list[Event]],
    grid: Grid,
    width: int,
    most: int,
) -> Windows:
    """A random `most` of the windows that hold a sound, with a preference for labelled ones."""
    rng = np.random.default_rng(0)
    kept: list[np.ndarray] = []  # priority, windows, owners
    with open_source(entry, grid) as source:
        header = source.header
        events = [event for event in events_of(entry, header) if event.start_s < header.duration_s]
        spans = np.rint(np.reshape([(e.start_s, e.end_s) for e in events], (-1, 2)) / grid.hop_s)
        for segment in source.segments(MARGIN):
            windows, starts, is_audible = tiles(segment, grid, width, width * 2 // 3)
            line = np.full(starts[-1] + width - starts[0], NO_EVENT, np.int32)
            near = np.flatnonzero((spans[:, 1] >= starts[0]) & (spans[:, 0] < starts[-1] + width))
            for number in near:
                first, last = (spans[number] - starts[0]).astype(int)
                line[max(first, 0) : last + 1] = number
            owners = line[starts[is_audible, None] - starts[0] + np.arange(width)]
            priority = rng.random(len(owners)) / np.where(owners.max(1, initial=-1) >= 0, 3, 1)
            new = [priority, windows[is_audible], owners]
            new = list(map(np.concatenate, zip(kept, new, strict=True))) if kept else new
            kept = [array[new[0].argsort()[:most]] for array in new]
    return Windows(events, *kept[1:])
