"""`status`: where each run under a folder stands."""

from dataclasses import dataclass, replace
from pathlib import Path

from batfm.cluster.slurm import live_job
from batfm.reports.diagnosis import diagnose
from batfm.reports.ranking import rankings
from batfm.runs.folder import PROBE_SCORE, Run, find_runs
from batfm.runs.probes import Probes, later_probes
from batfm.storage.atomic import PathLike
from batfm.storage.lock import is_held


@dataclass(frozen=True)
class RunStatus:
    folder: Path
    state: str  # finished, running, queued, failed or stopped
    step: int
    total_steps: int | None
    loss: float | None
    health: str
    probe_balanced_accuracy: float | None
    note: str  # the job, or why the run failed
    rank: int | None = None  # among the models with the same `probed_on`
    probed_on: str = ""  # the target, and a number for each set of labels, split and recordings


def status(folder: PathLike, *, probes: Probes = ()) -> list[RunStatus]:
    """Each run's state, step, health, and latest probe with its rank.

    Args:
        folder: A run, or a folder of runs. Results of `probe` under it count too.
        probes: Results of `probe`, or the folders that it wrote. A run shows the first that
            scored its last checkpoint.
    """
    runs = find_runs(folder)
    found = {run: run_status(run) for run in runs}
    number = 0
    for ranking in rankings(runs, later_probes(probes, [folder])):
        places = {x.run: x for x in ranking.places if x.run and x.is_last and not found[x.run].rank}
        number += bool(places)
        for run, place in places.items():
            found[run] = replace(
                found[run],
                probe_balanced_accuracy=place.score,
                rank=ranking.rank(place),
                probed_on=f"{place.probe['target']} (test {number})",
            )
    return list(found.values())


def run_status(run: Run) -> RunStatus:
    facts, metrics = run.read_facts() if run.facts.exists() else {}, run.read_metrics()
    state, note = _state(run, facts.get("finished", False))
    diagnosis, probes = diagnose(run), [row for row in metrics if PROBE_SCORE in row]
    found = ", ".join(check.name for check in diagnosis.found)
    health = f"check {found}" if found else "ok" if diagnosis.checks else ""
    last = metrics[-1] if metrics else {}
    return RunStatus(
        run.folder,
        state,
        last.get("step", 0),
        facts.get("total_steps"),
        last.get("loss"),
        health,
        probes[-1][PROBE_SCORE] if probes else None,
        note,
    )


def _state(run: Run, is_finished: bool) -> tuple[str, str]:
    job = live_job(run)
    if job and job[1] == "PENDING":
        return "queued", f"job {job[0]}"
    if is_finished:
        return "finished", ""
    if job or is_held(run.folder):
        return "running", f"job {job[0]}" if job else ""
    if run.failure.exists():
        return "failed", run.failure.read_text(errors="replace").strip().split("\n")[0]
    return "stopped", f"logs in {run.slurm}" if run.job_id.exists() else ""
