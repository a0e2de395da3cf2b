"""Choose the recipe, and then hold it to its targets. docs/recipe.md has the results."""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean, median, stdev
from typing import Any

import batfm
from batfm.parallel import cores
from batfm.runs.folder import Run, find_runs

ABLATIONS = Path(__file__).absolute().with_name("ablations.yaml")
SHARDS = {
    "shards": [],
    "shards-1ms": ["--grid", "hop_s=0.001"],
    "shards-40dB": ["--grid", "range_db=40"],
    "shards-even": ["--evenly"],
}
# Each seed has its own sites and recorders.
TRAINING_SEED, CHOOSING_SEED, REPORTING_SEED = 0, 1, 2


def run_batfm(*arguments: object, **options: Any) -> None:
    subprocess.run([sys.executable, "-m", "batfm", *map(str, arguments)], check=True, **options)


def simulated(work: Path, seed: int) -> Path:
    folder = work / f"simulated-{seed}"
    if not (folder / "manifest.jsonl").exists():
        run_batfm("simulate", "--out", folder, "--count", 800, "--seed", seed, "--duration", 1.5)
    return folder / "manifest.jsonl"


def ablate(options: argparse.Namespace) -> None:
    work, jobs = options.work, options.jobs
    threads = os.environ | {"OMP_NUM_THREADS": str(max(cores() // jobs, 1))}
    with ThreadPoolExecutor(jobs) as pool:
        seen, unseen = pool.map(simulated, [work] * 2, [TRAINING_SEED, CHOOSING_SEED])
        sets = {"simulated": (seen, unseen, "label")}
        if options.recordings:
            sets["real"] = (options.recordings, options.recordings, options.target)
        packing = [
            pool.submit(run_batfm, "shard", corpus, "--out", work / name / folder, *flags)
            for name, (corpus, _, _) in sets.items()
            for folder, flags in SHARDS.items()
        ]
        for job in packing:
            job.result()
        tasks = max(jobs // len(sets), 1)
        sweeps = [
            pool.submit(
                run_batfm,
                *("sweep", ABLATIONS, "--local", "--task", f"{task}/{tasks}"),
                *(f"probe.manifest={labelled}", f"probe.target={target}"),
                cwd=work / name,
                env=threads,
            )
            for name, (_, labelled, target) in sets.items()
            for task in range(tasks)
        ]
        for job in sweeps:
            job.result()
    table(options)


def table(options: argparse.Namespace) -> None:
    rows: dict[str, dict[str, list[float]]] = {}
    for folder in sorted(options.work.glob("*/runs"), reverse=True):
        for run in find_runs(folder):
            for log in run.read_probes()[-1:]:
                row, name = rows.setdefault(run.folder.parent.name, {}), folder.parent.name
                for title, scores in (
                    ("", log),
                    (", k-NN", log["knn"]),
                    (", recorder", log["recorder"]),
                ):
                    if scores:
                        row.setdefault(name + title, []).append(100 * scores["balanced_accuracy"])
    titles = list(rows["base"])
    print(f"| change | {' | '.join(titles)} |\n|{'---|' * (len(titles) + 1)}")
    for name, row in ({"base": rows["base"]} | rows).items():
        print(f"| {name} | {' | '.join(_over_seeds(row.get(title, [])) for title in titles)} |")


def _over_seeds(scores: list[float]) -> str:
    if len(scores) < 2:
        return "".join(f"{score:.1f}" for score in scores)
    return f"{mean(scores):.1f} ± {stdev(scores):.1f}"


def targets(options: argparse.Namespace) -> None:
    """The reference recipe gets as many steps as fit in the time of the default one."""
    work = options.work / "targets"
    seen, unseen = (simulated(options.work, seed) for seed in (TRAINING_SEED, REPORTING_SEED))
    shards = batfm.shard(seen, work / "shards").folder
    ours = _trained("laptop", shards, work / "default")
    seconds = ours.read_facts()["total_steps"] * _step_s(ours, median)
    pilot = _trained(
        "nabat", shards, work / "pilot", "trainer.max_steps=4", "trainer.log_every_steps=1"
    )
    steps = round(seconds / _step_s(pilot, max))
    theirs = _trained("nabat", shards, work / "nabat", f"trainer.max_steps={steps}")
    print(f"\nEach had {seconds:.0f} s, which is {steps} steps of the reference recipe.")
    _compare(ours, {"`nabat` preset": theirs}, unseen, "label", work)
    if options.recordings:
        shards = batfm.shard(options.recordings, work / "real-shards").folder
        ours = _trained("laptop", shards, work / "real", "trainer.max_steps=500")
        _compare(ours, {}, options.recordings, options.target, work)


def methods(options: argparse.Namespace) -> None:
    """data2vec gets as many steps as fit in the time of 500 of MoCo's."""
    work = options.work / "targets"
    shards = batfm.shard(options.recordings, work / "real-shards").folder
    moco = _trained("laptop", shards, work / "real", "trainer.max_steps=500")
    pilot = _trained("data2vec", shards, work / "data2vec-pilot", "trainer.max_steps=30")
    steps = round(500 * _step_s(moco, median) / _step_s(pilot, max))
    masked = _trained("data2vec", shards, work / "data2vec", f"trainer.max_steps={steps}")
    print(f"\ndata2vec had {steps} steps.")
    _compare(masked, {"MoCo": moco}, options.recordings, options.target, work)


def _trained(preset: str, shards: Path, out: Path, *settings: str) -> Run:
    run_batfm("train", preset, f"data.shards={shards}", f"out={out}", "data.workers=0", *settings)
    return Run(out)


def _step_s(run: Run, typical: Callable[[list[float]], float]) -> float:
    rates = [row["samples_per_s"] for row in run.read_metrics()]
    return run.read_facts()["config"]["data"]["batch_size"] / typical(rates)


def _compare(ours: Run, others: dict[str, Any], labelled: Path, target: str, work: Path) -> None:
    result = batfm.probe(ours, labelled, ours.folder / "probe", target=target)
    rows = {ours.folder.name: result, **result["baselines"]}
    for name, model in (others | {"`imagenet:resnet18`": "imagenet:resnet18"}).items():
        rows[name] = batfm.probe(model, labelled, work / "probe", target=target, baselines=False)
    print("\n| features | linear | lead | k-NN | 5-shot | recorder |\n|---|---|---|---|---|---|")
    for name, scores in rows.items():
        lead = ""
        if "lead" in scores:
            points = (100 * x for x in (scores["lead"], *scores["lead_interval"]))
            lead = "{:+.1f} ({:+.1f} to {:+.1f})".format(*points)
        linear, *rest = map(
            _with_interval, (scores, scores["knn"], scores["few_shot"]["5"], scores["recorder"])
        )
        print(f"| {name} | {linear} | {lead} | {' | '.join(rest)} |", flush=True)


def _with_interval(scores: dict[str, Any] | None) -> str:
    if not scores:
        return ""
    points = (scores["balanced_accuracy"], *scores["intervals"]["balanced_accuracy"])
    return "{:.1f} ({:.0f}–{:.0f})".format(*(100 * x for x in points))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    steps = {step.__name__: step for step in (ablate, table, targets, methods)}
    parser.add_argument("step", choices=steps)
    parser.add_argument("--work", type=lambda text: Path(text).absolute(), required=True)
    parser.add_argument("--recordings", type=lambda text: Path(text).absolute(), help="a manifest")
    parser.add_argument("--target", default="label", help="the key to probe in --recordings")
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time")
    options = parser.parse_args()
    steps[options.step](options)
