"""Raven's selection tables, and plain tables of events."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from batfm.formats.events import Event, parse_event, parse_seconds
from batfm.formats.tables import NoHeader, read_rows, read_titles
from batfm.storage.atomic import write_text

SUFFIX = ".Table.1.selections.txt"
_TITLES = (
    *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)"),
    *("Low Freq (Hz)", "High Freq (Hz)", "Annotation", "Probability"),
)
_RAVEN, _PLAIN = ("begin_time_s", "end_time_s"), ("start_s", "end_s")
_FILES = ("begin_path", "begin_file", "path", "file")
_LABELS = ("event", "annotation", "label", "class", "call_type", "type", "species")
_SPECIES = ("manual_id", "species", "species_code", "common_name", "class")


class Selection(NamedTuple):
    file: str | None
    event: Event
    is_true_time: bool  # a plain table's times are true; Raven's are those of the file's header


def is_raven(path: Path) -> bool:
    try:
        return bool(read_titles(path, {*_RAVEN}.issubset, ""))
    except NoHeader:
        return False


def read_selections(path: Path, species: bool = False) -> Iterator[Selection]:
    """Where a table names both the kind of event and its `species`, that picks between them."""
    labels = (*_SPECIES * species, *_LABELS)

    def is_header(keys: list[str]) -> bool:
        return {*_RAVEN} <= {*keys} or {*_PLAIN} <= {*keys}

    seen = set()
    for line, cells in read_rows(
        path, is_header, "Begin Time (s) and End Time (s), or start_s and end_s"
    ):
        where, is_ravens = f"{path}, line {line}", _RAVEN[0] in cells
        file, label = (next(filter(None, map(cells.get, keys)), None) for keys in (_FILES, labels))
        start, end = (cells[key] for key in (_RAVEN if is_ravens else _PLAIN))
        event = parse_event(where, start, end, label)
        if offset := cells.get("file_offset_s"):  # the times run on through many files
            start_s = parse_seconds(where, offset)
            event = replace(event, start_s=start_s, end_s=start_s + event.end_s - event.start_s)
        if (key := (file, cells.get("selection"), event)) not in seen:  # listed once for each view
            seen.add(key)
            yield Selection(file, event, not is_ravens)


def write_raven(path: Path, events: Iterable[Event], nyquist_hz: float) -> None:
    rows = [
        f"{number}\tSpectrogram 1\t1\t{e.start_s:.6f}\t{e.end_s:.6f}\t{e.low_hz or 0:.1f}\t"
        f"{e.high_hz or nyquist_hz:.1f}\t{e.one_line_label}\t{e.probability:.3f}"
        for number, e in enumerate(events, 1)
    ]
    write_text(path, "\n".join(["\t".join(_TITLES), *rows, ""]))
