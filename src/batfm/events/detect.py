"""`detect`: the onset, offset and class of each event, in recordings of any length."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from batfm.errors import BadRecording
from batfm.events.detector import MARGIN, Detector
from batfm.labels.events import Event, check_threshold
from batfm.labels.selections import Named, folder_beside, named, write_selections
from batfm.manifests.inputs import InputPaths, Inputs
from batfm.manifests.ledger import ledger_beside, open_ledger
from batfm.manifests.outcome import Outcome
from batfm.models.hardware import pick_device
from batfm.parallel import map_recordings
from batfm.progress import track
from batfm.spectrogram.source import Heard, listen
from batfm.storage.atomic import PathLike, local, output_file
from batfm.tables.writing import write_csv


@dataclass(frozen=True)
class Detections(Outcome):
    events: int = 0


def detect(
    detector: PathLike,
    source: InputPaths,
    out: PathLike,
    *,
    threshold: float = 0.5,
    time_expansion: float | None = None,
    accelerator: str = "auto",
    workers: int | None = None,
) -> Detections:
    """Write a row an event to `out`, and Raven and Audacity files beside it."""
    check_threshold(threshold)
    inputs, network = Inputs(source), Detector.read(local(detector)).to(pick_device(accelerator))
    path = output_file(out, (".csv",), inputs.named)
    results = detections(network, named(inputs), threshold, time_expansion, inputs.threads(workers))
    recordings = count = 0
    with (
        open_ledger(ledger_beside(path)) as ledger,
        write_csv(path, ("path", "start_s", "end_s", "label", "probability")) as add,
    ):
        good = ledger.sift(track(results, "Detecting", len(inputs)), inputs.passed_over)
        for item, (heard, events) in good:
            for e in events:
                add(item.entry.fields["path"], e.start_s, e.end_s, e.label, e.probability)
            write_selections(folder_beside(path), item.stem, heard, events)
            recordings, count = recordings + 1, count + len(events)
    return Detections(path, recordings, ledger.count, count)


def detections(
    detector: Detector,
    items: Iterable[Named],
    threshold: float,
    time_expansion: float | None,
    workers: int | None,
) -> Iterator[tuple[Named, tuple[Heard, list[Event]] | BadRecording]]:
    def work(item: Named) -> tuple[Heard, list[Event]]:
        with listen(item.entry, detector.grid, MARGIN, time_expansion) as (heard, stretches):
            events = detector.events(stretches)
            return heard, [event for event in events if (event.probability or 0) >= threshold]

    return map_recordings(work, items, workers)
