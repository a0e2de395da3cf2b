"""`match`: where an archive holds calls like some examples."""

from dataclasses import dataclass

from threadpoolctl import threadpool_limits

from batfm.errors import BatfmError
from batfm.labels.selections import Named, folder_beside, named, write_selections
from batfm.manifests.inputs import InputPaths, Inputs
from batfm.manifests.ledger import ledger_beside, open_ledger
from batfm.manifests.outcome import Outcome
from batfm.matching.templates import Hit, find_hits, read_templates
from batfm.parallel import map_recordings
from batfm.progress import track
from batfm.spectrogram.grid import Grid, chosen_grid
from batfm.spectrogram.source import Heard
from batfm.storage.atomic import PathLike, output_file
from batfm.tables.writing import write_csv

THRESHOLD = 0.7


@dataclass(frozen=True)
class Matches(Outcome):
    hits: int = 0


def match(
    examples: InputPaths,
    source: InputPaths,
    out: PathLike,
    *,
    boxes: PathLike | None = None,
    threshold: float = THRESHOLD,
    grid: Grid | str = "bats",
    time_expansion: float | None = None,
    workers: int | None = None,
) -> Matches:
    """Write a row a hit to `out`, and Raven and Audacity files beside it.

    Each example gives its loudest call as a template or, with `boxes`, each annotated event.
    """
    if not 0 < threshold <= 1:
        raise BatfmError(f"the threshold is a correlation above 0 and up to 1, not {threshold}")
    inputs, grid = Inputs(source), chosen_grid(grid)
    path = output_file(out, (".csv",), [*inputs.named, boxes or ""])
    templates, recordings, count = read_templates(examples, boxes, grid, time_expansion), 0, 0

    def work(item: Named) -> tuple[Heard, list[Hit]]:
        return find_hits(item.entry, templates, threshold, grid, time_expansion)

    results = track(
        map_recordings(work, named(inputs), inputs.threads(workers)), "Matching", len(inputs)
    )
    with (
        threadpool_limits(1, "blas"),
        open_ledger(ledger_beside(path)) as ledger,
        write_csv(path, ("path", *Hit._fields)) as add,
    ):
        for item, (heard, hits) in ledger.sift(results, inputs.passed_over):
            for hit in hits:
                add(item.entry.fields["path"], *hit)
            write_selections(
                folder_beside(path), item.stem, heard, [h.event for h in hits], "Score"
            )
            recordings, count = recordings + 1, count + len(hits)
    return Matches(path, recordings, ledger.count, count)
