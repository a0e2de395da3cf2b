"""Raven and Audacity files for what was found, in the times that those programs show."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from batfm.labels.events import Event
from batfm.labels.readers import audacity, raven
from batfm.manifests.manifest import Entry
from batfm.spectrogram.source import Heard
from batfm.storage.paths import short_stem


class Named(NamedTuple):
    entry: Entry
    stem: str  # of the files that are written for it

    @property
    def path(self) -> str:
        return self.entry.path


def named(entries: Iterable[Entry]) -> Iterator[Named]:
    """Recordings that share a name get `~2`, `~3` and so on, in order."""
    uses: Counter[str] = Counter()
    for entry in entries:
        stem = short_stem(Path(entry.path).stem.replace("~", "-"))
        uses[stem.casefold()] += 1
        count = uses[stem.casefold()]
        yield Named(entry, stem + f"~{count}" * (count > 1))


def folder_beside(out: Path) -> Path:
    return out.with_name(f"{out.stem}-labels")


def write_selections(
    folder: Path, stem: str, heard: Heard, events: Sequence[Event], measure: str = "Probability"
) -> None:
    """An earlier job's files for a recording that now has no events are emptied."""
    played = [event.slowed(heard.time_expansion) for event in events]
    if events or (folder / (stem + raven.SUFFIX)).exists():
        raven.write_raven(folder / (stem + raven.SUFFIX), played, heard.header_hz / 2, measure)
        audacity.write_audacity(folder / (stem + audacity.SUFFIX), played)
