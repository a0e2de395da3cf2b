"""`report`: one self-contained HTML page for runs or a probe."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from batfm.config.sections import flatten
from batfm.reports.diagnosis import Diagnosis, diagnose
from batfm.runs.folder import Run, find_runs
from batfm.storage.atomic import PathLike, output_file, write_text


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
    """Show the runs' diagnoses and curves, best probe first, and any `probe` results."""
    from batfm.reports.charts import (
        COLOURS,
        curves,  # matplotlib would slow a run's start
    )

    path = output_file(out, (".html", ".htm"))
    folders = [runs] if isinstance(runs, str | os.PathLike) else runs
    found = [run for folder in folders for run in find_runs(folder)]
    views = [_view(run) for run in found if run.facts.exists()]
    notes = [*notes, *(f"{run.folder} has not started." for run in found if not run.facts.exists())]
    views.sort(key=lambda view: -view.probe["balanced_accuracy"] if view.probe else 1)
    pages = Environment(
        loader=PackageLoader("batfm.reports"), autoescape=True, undefined=StrictUndefined
    )
    pages.filters["percent"] = lambda share: "–" if share is None else f"{share:.1%}"
    page = pages.get_template("report.html").render(
        runs=views,
        charts=curves([view.metrics for view in views]),
        evidence=lambda view: curves([view.metrics], view.diagnosis.found[0].curves),
        colours=COLOURS,
        probes=probes,
        notes=notes,
        splits={view.probe["split_id"] for view in views if view.probe},
    )
    write_text(path, page)
    return path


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
