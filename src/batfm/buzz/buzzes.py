"""`buzzes`: feeding buzzes, and the passes and buzzes of each file and night."""

import threading
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from batfm.buzz.scan import Scan, Scored, scan
from batfm.buzz.scorer import Scorer
from batfm.echolocation.finder import GRID, ROW_KHZ
from batfm.labels.events import Event, check_threshold
from batfm.labels.selections import Named, folder_beside, named, write_selections
from batfm.manifests.groups import night_of, place_of
from batfm.manifests.inputs import InputPaths, Inputs
from batfm.manifests.ledger import ledger_beside, open_ledger
from batfm.manifests.outcome import Outcome
from batfm.parallel import map_recordings
from batfm.progress import track
from batfm.spectrogram.source import Stretch
from batfm.storage.atomic import PathLike, atomic_write, output_file
from batfm.tables.writing import write_csv

_MEASURES = ("pulses", "shortest_interval_s", "low_hz", "high_hz", "pause_s")
_COUNTS = ("duration_s", "passes", "buzzes", "buzzes_per_pass")
_drawing = threading.Lock()


@dataclass(frozen=True)
class Buzzes(Outcome):
    buzzes: int = 0
    passes: int = 0


def buzzes(
    source: InputPaths,
    out: PathLike,
    *,
    threshold: float = 0.5,
    scorer: PathLike | None = None,
    pictures: bool = False,
    time_expansion: float | None = None,
    workers: int | None = None,
) -> Buzzes:
    """Write a row a buzz to `out`. Beside it go the files' and nights' tables, and label files."""
    check_threshold(threshold)
    inputs, judge = Inputs(source), Scorer.read(scorer)
    path = output_file(out, (".csv",), inputs.named)
    folder = folder_beside(path)

    def work(item: Named) -> Scan:
        draw = partial(_draw, folder, item.stem) if pictures else None
        return scan(item.entry, judge, threshold, time_expansion, draw)

    results = map_recordings(work, named(inputs), inputs.threads(workers))
    nights: dict[tuple[str, str], np.ndarray] = defaultdict(lambda: np.zeros(4))
    with (
        threadpool_limits(1, "blas"),  # its threads would fight those that read the files
        open_ledger(ledger_beside(path)) as ledger,
        write_csv(path, ("path", "start_s", "end_s", "probability", *_MEASURES)) as add_buzz,
        write_csv(
            path.with_suffix(".files.csv"),
            ("path", "site", "night", *_COUNTS, "highest_probability", "labels"),
        ) as add_file,
    ):
        for item, result in ledger.sift(
            track(results, "Listening", len(inputs)), inputs.passed_over
        ):
            name, heard, events = item.entry.fields["path"], result.heard, []
            for c, probability, _ in result.found:
                add_buzz(name, c.start_s, c.end_s, probability, *(getattr(c, m) for m in _MEASURES))
                events.append(Event(c.start_s, c.end_s, "buzz", c.low_hz, c.high_hz, probability))
            write_selections(folder, item.stem, heard, events)
            when = place_of(heard.entry) or "", str(night_of(heard.entry) or "")
            passes = max(result.passes, bool(events))  # a buzz may be all that was heard of a pass
            counts = heard.duration_s, passes, len(events)
            nights[when] += (1, *counts)
            stem = item.stem if events else None
            add_file(name, *when, *_with_ratio(*counts), result.highest_probability, stem)
    with write_csv(path.with_suffix(".nights.csv"), ("site", "night", "files", *_COUNTS)) as add:
        for when, (files, *totals) in sorted(nights.items()):
            add(*when, int(files), *_with_ratio(*totals))
    files, _, passes, count = map(int, np.sum(list(nights.values()), 0))
    return Buzzes(path, files, ledger.count, count, passes)


def _with_ratio(seconds: float, passes: float, count: float) -> tuple[object, ...]:
    return seconds, int(passes), int(count), count / passes if passes else None


def _draw(folder: Path, stem: str, scored: Scored, stretch: Stretch) -> None:
    from matplotlib.figure import Figure

    buzz = scored.candidate
    first = max(round((buzz.start_s - 0.3) / GRID.hop_s) - stretch.offset, 0)
    shown = stretch.picture[first : round((buzz.end_s + 0.2) / GRID.hop_s) - stretch.offset]
    left, right = ((stretch.offset + first + n) * GRID.hop_s for n in (0, len(shown)))
    with _drawing, atomic_write(folder / f"{stem}.buzz-{buzz.start_s:.3f}s.png", False) as file:
        figure = Figure(figsize=(11, 3.4))
        axes = figure.add_axes((0.06, 0.14, 0.92, 0.76), xlabel="seconds", ylabel="kHz")
        extent = left, right, ROW_KHZ[0], ROW_KHZ[-1]
        axes.imshow(shown.T, "magma", vmax=180, origin="lower", aspect="auto", extent=extent)
        axes.hlines(ROW_KHZ[2], buzz.start_s, buzz.end_s, "white", linewidth=3)
        axes.set_title(f"{buzz.pulses} pulses, probability {scored.probability:.2f}")
        figure.savefig(file, format="png")
