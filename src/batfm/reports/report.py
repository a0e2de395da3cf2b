"""`report`: one self-contained HTML page for runs or a probe."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from batfm.config.sections import flatten
from batfm.errors import BatfmError
from batfm.manifests.inputs import listed_paths
from batfm.reports.diagnosis import Diagnosis, diagnose
from batfm.reports.pages import html_templates
from batfm.reports.ranking import lead_of, rankings
from batfm.runs.folder import Run, find_runs
from batfm.runs.probes import Probes, holds_probes, later_probes, models_of
from batfm.storage.atomic import PathLike, output_file, write_text
from batfm.storage.outputs import owned_file


@dataclass(frozen=True)
class _RunView:
    run: Run
    name: str
    facts: dict[str, Any]
    settings: dict[str, Any]
    metrics: list[dict[str, Any]]
    diagnosis: Diagnosis
    probe: dict[str, Any] | None  # the last
    best: dict[str, Any] | None


def report(
    runs: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    probes: Probes = (),
    notes: Sequence[str] = (),
) -> Path:
    """Write one HTML page with the diagnoses and curves of runs, the best probe first.

    Args:
        runs: A run or a folder of runs, or a list of those. Results of `probe` in any of the
            folders count too.
        out: The HTML file to write.
        probes: Results of `probe`, or the folders that it wrote. Each set of labels gets its own
            ranking, and the first of these leads.
        notes: Sentences for the top of the page.
    """
    path = output_file(out, (".html", ".htm"))
    folders = listed_paths(runs)
    found = [run for folder in folders for run in _runs_or_none(folder)]
    with owned_file("report", path) as staged:
        write_text(staged, report_page(found, later_probes(probes, folders), notes))
    return path


def _runs_or_none(folder: str) -> list[Run]:
    """A folder may hold probes alone."""
    try:
        return find_runs(folder)
    except BatfmError:
        if holds_probes(folder):
            return []
        raise


def report_page(
    found: Sequence[Run], probes: Sequence[dict[str, Any]] = (), notes: Sequence[str] = ()
) -> str:
    # Imported here, since matplotlib would slow a run's start.
    from batfm.reports.charts import COLOURS, curves

    views = [_view(run) for run in found if run.facts.exists()]
    notes = [*notes, *(f"{run.folder} has not started." for run in found if not run.facts.exists())]
    ranked = rankings([view.run for view in views], probes)
    in_order = dict.fromkeys(place.run for ranking in ranked for place in ranking.places)
    position = {run: n for n, run in enumerate(in_order)}
    views.sort(key=lambda view: position.get(view.run, len(position)))
    pages = html_templates("batfm.reports")
    pages.filters["percent"] = lambda share: "–" if share is None else f"{share:.1%}"
    pages.globals |= {"models_of": models_of, "lead_of": lead_of}
    return pages.get_template("report.html").render(
        runs=views,
        charts=curves([view.metrics for view in views]),
        evidence=lambda view: curves([view.metrics], view.diagnosis.found[0].curves),
        colours=COLOURS,
        probes=probes,
        notes=notes,
        rankings=ranked,
        numbers={view.run: number for number, view in enumerate(views)},
        unranked=[view for view in views if view.run not in position],
    )


def _view(run: Run) -> _RunView:
    facts, probes = run.read_facts(), run.read_probes()
    last = probes[-1] if probes else None
    # Only some probes score the baselines, and a lead over them holds for that probe alone.
    earlier = next((log for log in reversed(probes) if log.get("baselines")), last)
    if last and earlier and earlier is not last:
        baselines = {name: s | {"lead": None} for name, s in earlier["baselines"].items()}
        last = last | {"baselines": baselines, "missing_baselines": earlier["missing_baselines"]}
    best = max(probes, key=lambda log: log["balanced_accuracy"], default=None)
    settings, metrics = flatten(facts["config"]), run.read_metrics()
    return _RunView(run, str(run.folder), facts, settings, metrics, diagnose(run), last, best)
