"""`demo`: the whole path in one call."""

import math
from pathlib import Path
from typing import Any

from batfm.corpus.catalog import catalog
from batfm.corpus.split import OneGroup, Split, split
from batfm.evaluate.tasks import probe_set
from batfm.labels.folds import FOLDS
from batfm.labels.labelled import TooFewLabels
from batfm.manifests.inputs import Inputs
from batfm.manifests.ledger import ledger_beside
from batfm.manifests.manifest import Manifest
from batfm.pretrain.config import load_config
from batfm.pretrain.train import train
from batfm.progress import say
from batfm.reports.report import report
from batfm.shards.build import shard
from batfm.shards.index import ShardSet
from batfm.simulator.survey import simulate
from batfm.storage.atomic import PathLike
from batfm.storage.outputs import Outputs, owned_file
from batfm.taxa.codes import is_noise

MAX_RECORDINGS = 1000
_PRESET = "laptop"


def demo(
    out: PathLike = "demo",
    recordings: PathLike | None = None,
    *,
    labels: PathLike | None = None,
    time_expansion: float | None = None,
    steps: int = 300,
    count: int = 500,
) -> Path:
    """Run the whole path in minutes on a CPU, and return the path of its report.

    Args:
        out: The folder to write.
        recordings: Your own recordings, in place of simulated ones.
        labels: A table of their labels, as for `catalog`.
        time_expansion: The factor for files that are too slow for bats and do not state one.
        steps: Training steps.
        count: Recordings to simulate.
    """
    folder, notes = Path(out), list[str]()
    page = folder / "report.html"
    Outputs.of_file("report", page).claim(page)  # before the training, rather than after it
    if recordings is None:
        manifest = simulate(folder / "simulated", count, seed=0, duration_s=1.5).out
        labelled = simulate(folder / "simulated-unseen", count, seed=1, duration_s=1).out
        notes.append(
            "These bats are simulated. The probe's recordings come from sites and recorders that "
            "pretraining never saw."
        )
    else:
        manifest = labelled = _catalog(recordings, folder, labels, time_expansion, notes)

    settings: dict[str, Any] = {"out": folder / "run", "trainer.max_steps": steps}
    settings["data.shards"] = shards = folder / "shards"
    if sides := _split(manifest, folder / "split"):
        manifest = sides.train
        settings["data.val_shards"] = shard(sides.val, folder / "val-shards")
    else:
        notes.append("There is no validation loss: too few sites and nights to hold some out.")
    shard(manifest, shards)
    samples = ShardSet(shards).samples
    preset = load_config(_PRESET)
    settings["data.batch_size"] = batch_size = max(min(preset.data.batch_size, samples), 2)
    epochs = steps / max(samples // batch_size, 1)
    settings["trainer.val_every_epochs"] = math.ceil(epochs / 10)

    try:
        probe_set(Inputs(labelled))
        settings["probe"] = {
            "manifest": labelled,
            "folds": FOLDS,
            "every_epochs": math.ceil(epochs),
        }
    except TooFewLabels as error:
        notes.append(f"There is no probe. {error}. Pass a table with --labels to get one.")
        say(notes[-1])

    run = train(_PRESET, settings)
    for last in run.read_probes()[-1:]:
        for name, scores in {"trained encoder": last, **last.get("baselines", {})}.items():
            say(f"Balanced accuracy, {name.replace('_', ' ')}: {scores['balanced_accuracy']:.3f}")
    return report(run, page, notes=notes)


def _split(manifest: Path, out: Path) -> Split | None:
    """None unless the validation side has bats, and leaves enough to train on."""
    try:
        sides = split(manifest, out)
    except OneGroup:
        return None
    has_bats = not all(is_noise(entry.get("label")) for entry in Manifest(sides.val))
    return sides if has_bats and sides.audit["train"]["recordings"] >= 10 else None


def _catalog(
    recordings: PathLike,
    folder: Path,
    labels: PathLike | None,
    time_expansion: float | None,
    notes: list[str],
) -> Path:
    listed = catalog(
        recordings, folder / "manifest.jsonl", labels=labels, time_expansion=time_expansion
    )
    if listed.skipped:
        ledger = ledger_beside(listed.out)
        notes.append(f"{listed.skipped} files were skipped; the causes are in {ledger}.")
    if listed.recordings <= MAX_RECORDINGS:
        return listed.out
    notes.append(f"The demo took an even {MAX_RECORDINGS} of the {listed.recordings} recordings.")
    say(notes[-1])
    positions = [n * listed.recordings // MAX_RECORDINGS for n in range(MAX_RECORDINGS)]
    with owned_file("demo", subset := folder / "subset.jsonl") as staged:
        Manifest(listed.out).copy_lines(positions, subset, staged)
    return subset
