"""`report`: one self-contained HTML page for runs or a probe."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from batfm.config.sections import flatten
from batfm.manifests.inputs import listed_paths
from batfm.reports.diagnosis import Diagnosis, diagnose
from batfm.reports.pages import html_templates
from batfm.runs.folder import Run, find_runs
from batfm.storage.atomic import PathLike, output_file, write_text
from batfm.storage.outputs import owned_file


@dataclass(frozen=True)
class _RunView:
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
    probes: Sequence[dict[str, Any]] = (),
    notes: Sequence[str] = (),
) -> Path:
    """Write one HTML page with the diagnoses and curves of runs, the best probe first.

    Args:
        runs: A run or a folder of runs, or a list of those.
        out: The HTML file to write.
        probes: Results of `probe`, to show as well.
        notes: Sentences for the top of the page.
    """
    path = output_file(out, (".html", ".htm"))
    found = [run for folder in listed_paths(runs) for run in find_runs(folder)]
    with owned_file("report", path) as staged:
        write_text(staged, report_page(found, probes, notes))
    return path


def report_page(
    found: Sequence[Run], probes: Sequence[dict[str, Any]] = (), notes: Sequence[str] = ()
) -> str:
    # Imported here, since matplotlib would slow a run's start.
    from batfm.reports.charts import COLOURS, curves

    views = [_view(run) for run in found if run.facts.exists()]
    notes = [*notes, *(f"{run.folder} has not started." for run in found if not run.facts.exists())]
    views.sort(key=lambda view: -view.probe["balanced_accuracy"] if view.probe else 1)
    pages = html_templates("batfm.reports")
    pages.filters["percent"] = lambda share: "–" if share is None else f"{share:.1%}"
    return pages.get_template("report.html").render(
        runs=views,
        charts=curves([view.metrics for view in views]),
        evidence=lambda view: curves([view.metrics], view.diagnosis.found[0].curves),
        colours=COLOURS,
        probes=probes,
        notes=notes,
        splits={view.probe["split_id"] for view in views if view.probe},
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
    return _RunView(str(run.folder), facts, settings, metrics, diagnose(run), last, best)
