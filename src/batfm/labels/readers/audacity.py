"""Audacity's label tracks."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from batfm.labels.events import Event, parse_event
from batfm.storage.atomic import write_text
from batfm.storage.text import read_text

SUFFIX = ".audacity.txt"


def is_audacity(path: Path) -> bool:
    """An empty track is one too."""
    return bool(re.match(r'\s*(\Z|"?\d[-+\d.,eE]*"?[ \t]+"?\d)', read_text(path)))


def read_audacity(path: Path) -> Iterator[Event]:
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if line.strip() and not line.lstrip().startswith("\\"):  # a line of frequencies
            cells = line.strip().split("\t" if "\t" in line else None, 2)
            start, end, label, *_ = *(cell.strip('"') for cell in cells), "", ""
            yield parse_event(f"{path}, line {number}", start, end, label)


def write_audacity(path: Path, events: Iterable[Event]) -> None:
    lines = []
    for event in events:
        lines.append(f"{event.start_s:.6f}\t{event.end_s:.6f}\t{event.one_line_label}\n")
        if event.high_hz:
            lines.append(f"\\\t{event.low_hz:.1f}\t{event.high_hz:.1f}\n")
    write_text(path, "".join(lines))
