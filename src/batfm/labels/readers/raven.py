"""Raven's selection tables, and plain tables of events."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from batfm.labels.events import Event, parse_event, parse_number, parse_seconds
from batfm.storage.atomic import write_text
from batfm.tables.reading import read_rows
from batfm.tables.writing import as_text_cell

SUFFIX = ".Table.1.selections.txt"
_TITLES = (
    *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)"),
    *("Low Freq (Hz)", "High Freq (Hz)", "Annotation"),
)
_RAVEN = "begin_time_s", "end_time_s"
_TIMES = _RAVEN, ("start_s", "end_s"), ("start_time", "end_time")  # the last is BatDetect2's
_LOW, _HIGH = ("low_freq_hz", "low_hz", "low_freq"), ("high_freq_hz", "high_hz", "high_freq")
_PROBABILITY = "probability", "confidence", "class_prob", "score"
_FILES = ("begin_path", "begin_file", "path", "file")
_LABELS = ("event", "annotation", "label", "class", "call_type", "type", "species")
_SPECIES = ("manual_id", "species", "species_code", "common_name", "class")


class Selection(NamedTuple):
    file: str | None
    event: Event
    is_true_time: bool  # a plain table's times are true; Raven's are those of the file's header


def has_times(keys: Iterable[str]) -> bool:
    return any({*pair} <= {*keys} for pair in _TIMES)


def read_selections(path: Path, species: bool = False) -> Iterator[Selection]:
    """Where a table names both the kind of event and its `species`, that picks between them."""
    labels = (*_SPECIES, *_LABELS) if species else _LABELS
    columns, seen = (_FILES, labels, _LOW, _HIGH, _PROBABILITY), set()
    expected = "Begin Time (s) and End Time (s), or start_s and end_s"
    for line, cells in read_rows(path, has_times, expected):
        where, times = f"{path}, line {line}", next(pair for pair in _TIMES if pair[0] in cells)
        file, label, *numbers = (next(filter(None, map(cells.get, keys)), None) for keys in columns)
        event = parse_event(where, cells[times[0]], cells.get(times[1]), label)
        if offset := cells.get("file_offset_s"):  # the times run on through many files
            start_s = parse_seconds(where, offset)
            event = replace(event, start_s=start_s, end_s=start_s + event.end_s - event.start_s)
        if (key := (file, cells.get("selection"), event)) not in seen:  # listed once for each view
            seen.add(key)
            low_hz, high_hz, probability = map(parse_number, numbers)
            event = replace(event, low_hz=low_hz, high_hz=high_hz, probability=probability)
            yield Selection(file, event, times != _RAVEN)


def write_raven(
    path: Path, events: Iterable[Event], nyquist_hz: float, measure: str = "Probability"
) -> None:
    rows = [
        f"{number}\tSpectrogram 1\t1\t{e.start_s:.6f}\t{e.end_s:.6f}\t{e.low_hz or 0:.1f}\t"
        f"{e.high_hz or nyquist_hz:.1f}\t{_cell(e.one_line_label)}\t{e.probability:.3f}"
        for number, e in enumerate(events, 1)
    ]
    write_text(path, "\n".join(["\t".join([*_TITLES, measure]), *rows, ""]))


def _cell(label: str) -> str:
    """A leading quote gets the guard too, since a spreadsheet would unwrap `"=1+1"` and run it."""
    return f"'{label}" if label.startswith('"') else as_text_cell(label)
