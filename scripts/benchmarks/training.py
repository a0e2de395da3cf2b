"""Training: its rate, its time to a given accuracy, its views, and its start."""

import argparse
import json
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import timm
import torch
import webdataset
from benchmarks.measure import ALLOCATOR, SCRIPTS, Rate, copies, fastest_s, run, run_batfm, show
from benchmarks.reference_recipe import TwoViews

import batfm
from batfm.echolocation.patches import cut_patches
from batfm.evaluate.scoring import linear_scorecard
from batfm.evaluate.tasks import probe_set
from batfm.manifests.inputs import Inputs
from batfm.parallel import cores
from batfm.pretrain.config import load_config
from batfm.pretrain.preflight import open_shard_data

ON_GPU = torch.cuda.is_available()
COMPILED = "trainer.compile=true"


def reference(
    recipe: str, shards: Path, backbone: str, batch: int, steps: int, workers: int, *more: object
) -> Rate:
    """The warm-up uses up what the workers made while the first step was slow."""
    sizes = ["--batch", batch, "--steps", steps, "--warmup", max(2 * workers + 5 * ON_GPU, 2)]
    script = [sys.executable, SCRIPTS / "reference_recipe.py", recipe, shards, *sizes, *more]
    arguments = ["--backbone", backbone, "--workers", workers]
    last, peak_mb = run(*script, *arguments, **(ALLOCATOR if recipe != "plain" else {}))
    return Rate(float(last), peak_mb)


class Contest:
    """Each entrant trains on the same shards, in a process of its own."""

    def __init__(self, options: argparse.Namespace, manifest: Path, work: Path) -> None:
        self.batch, self.backbone = options.batch or (256 if ON_GPU else 64), options.backbone
        self.work, self.steps = work, 100 if ON_GPU else 5
        many = copies(manifest, max(4 * self.batch, 600), work / "training.jsonl")
        self.shards = batfm.shard(many, work / "training", shard_size="20MB").folder

    def ours(self, preset: str, *more: str) -> Rate:
        settings = [f"data.shards={self.shards}", f"data.batch_size={self.batch}", *more]
        settings += [f"out={mkdtemp(dir=self.work)}", f"model.backbone={self.backbone}"]
        started = time.perf_counter()
        last, peak_mb = run(
            sys.executable, SCRIPTS / "own_training.py", self.steps, preset, *settings
        )
        found = json.loads(last)
        share = found["fed"] / found["resident"]
        print(
            f"`{' '.join([preset, *more])}` took {time.perf_counter() - started:.0f} s in all: "
            f"{found['fed']:,.1f} pairs a second from shards, {share:.0%}"
            f" of the {found['resident']:,.1f} on a resident batch; waiting {found['waiting']:.1%}"
            f", views {found['views']:.1%} of a step",
            flush=True,
        )
        return Rate(found["fed"], peak_mb)

    def peer(self, recipe: str, *workers: int) -> Rate:
        steps = self.steps if not ON_GPU else 60
        best = max(
            reference(recipe, self.shards, self.backbone, self.batch, steps, n) for n in workers
        )
        print(f"The {recipe} peer: {best.rate:,.1f} pairs a second", flush=True)
        return best


def compile_ahead(options: argparse.Namespace, manifest: Path, work: Path) -> None:
    """Fill the compiler's cache for all entrants at once. These rates mean nothing."""
    if ON_GPU:
        contest = Contest(options, manifest, work)
        with ThreadPoolExecutor() as pool:
            jobs = [pool.submit(contest.ours, name, COMPILED) for name in ("mobilenetv2", "nabat")]
            for job in [*jobs, pool.submit(contest.peer, "compiled", 2)]:
                job.result()


def training(options: argparse.Namespace, manifest: Path, work: Path) -> None:
    contest, most = Contest(options, manifest, work), min(cores(), 16)
    ours, peer, own, peers = contest.ours, contest.peer, {}, {}
    if ON_GPU:
        own["batfm's recipe, compiled"] = ours("mobilenetv2", COMPILED, "data.workers=2")
        own["batfm, `nabat` preset, compiled"] = ours("nabat", COMPILED, "data.workers=2")
        peers["Lightly, batched views, compiled"] = peer("compiled", most // 2)
        peers["reference recipe, tuned"] = peer("tuned", most - 1)
        own["batfm's recipe, not compiled"] = ours("mobilenetv2")
        peers["Lightly, batched views"] = peer("batched", most // 2)
    else:
        own = {"batfm's recipe": ours("mobilenetv2"), "batfm, `nabat` preset": ours("nabat")}
        peers["reference recipe, plain"] = peer("plain", most)
        peers["reference recipe, tuned"] = peer("tuned", 0, most // 2)
        peers["Lightly, batched views"] = peer("batched", 0)
    show(f"training {contest.backbone} at batch {contest.batch}, pairs a second", peers, own)


def time_to_accuracy(options: argparse.Namespace, manifest: Path, work: Path) -> None:
    """Whole runs of ResNet-18 at batch 48, start-up included, probed on unseen recorders."""
    corpus = batfm.simulate(work / "seen", 600, seed=10, duration_s=1).out
    unseen = batfm.simulate(work / "unseen", 400, seed=11, duration_s=1).out
    print("\n| run | seconds | balanced accuracy |\n|---|---|---|")
    shards = batfm.shard(corpus, work / "first-patches", patches=1).folder
    for steps in (30, 120):
        started, weights = time.perf_counter(), work / "reference.pt"
        reference("tuned", shards, "resnet18", 48, steps - 2, 0, "--save", weights)
        seconds, score = time.perf_counter() - started, _reference_score(weights, unseen)
        print(f"| reference recipe, tuned, {steps} steps | {seconds:.0f} | {score:.3f} |")
    shards = batfm.shard(corpus, work / "all-patches").folder
    for steps in (10, 100):
        started, out = time.perf_counter(), work / f"soon-{steps}"
        settings = [f"data.shards={shards}", f"out={out}", f"trainer.max_steps={steps}"]
        run_batfm("train", "laptop", *settings)
        seconds = time.perf_counter() - started
        score = batfm.probe(out, unseen, out / "probe", baselines=False)["balanced_accuracy"]
        print(f"| `batfm train laptop`, {steps} steps | {seconds:.0f} | {score:.3f} |", flush=True)


@torch.inference_mode()
def _reference_score(weights: Path, manifest: Path) -> float:
    network = timm.create_model("resnet18", num_classes=0).eval()
    network.load_state_dict(torch.load(weights, weights_only=True))
    labelled, vectors = probe_set(Inputs(manifest)), []
    for entry in labelled.entries:
        patches = torch.from_numpy(cut_patches(entry, batfm.Grid()).pixels)
        with torch.autocast("cpu", torch.bfloat16):
            vectors.append(network(patches[:, None].expand(-1, 3, -1, -1) / 255).float().mean(0))
    return linear_scorecard(np.stack(vectors), labelled.task, 5).summary()["balanced_accuracy"]


def views(options: argparse.Namespace, manifest: Path, work: Path) -> None:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    for recordings, count in ((100, 256), (2000, 2048)):
        many = copies(manifest, recordings, work / "views.jsonl")
        shards = batfm.shard(many, work / f"views-{recordings}", shard_size="200MB").folder
        tars = sorted(map(str, shards.glob("*.tar")))
        stock = webdataset.WebDataset(tars, shardshuffle=False).decode().map(TwoViews(shards))
        stock_s = fastest_s(lambda s=stock, n=count: sum(1 for _ in islice(s, n)))
        own = {}
        for name, preset in (("batfm's recipe", "resnet18"), ("batfm, `nabat` preset", "nabat")):
            settings = load_config(preset, {"data.shards": shards, "data.batch_size": 64})
            data = open_shard_data(settings)
            steps = range(count // 64)
            own_s = fastest_s(lambda d=data, s=steps: all(d.views(d.pairs.batch(n)) for n in s))
            own[name] = Rate(count / own_s)
        title = f"shards of {recordings:,} recordings to views on one core, pairs a second"
        show(title, {"WebDataset with imgaug": Rate(count / stock_s)}, own)
    torch.set_num_threads(threads)


def start_up(options: argparse.Namespace, manifest: Path, work: Path) -> None:
    shards, out = batfm.shard(manifest, work / "start-shards").folder, work / "start-run"

    def first_step() -> None:
        settings = [f"data.shards={shards}", f"out={out}"]
        command = [sys.executable, "-m", "batfm", "train", "laptop", *settings]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            while not ((log := out / "metrics.jsonl").exists() and log.stat().st_size):
                if process.poll() is not None:
                    sys.exit(f"{command} failed")
                time.sleep(0.02)
            process.kill()

    def python(*arguments: str) -> float:
        command = [sys.executable, *arguments]
        return fastest_s(lambda: subprocess.run(command, check=True, capture_output=True))

    times = {
        "`import torch, lightning`": python("-c", "import os, torch, lightning; os._exit(0)"),
        "`batfm --help`": python("-m", "batfm", "--help"),
        "`batfm train laptop`, to the end of its first step": fastest_s(
            first_step, lambda: shutil.rmtree(out, ignore_errors=True)
        ),
    }
    print("\n| start-up | seconds | ratio |\n|---|---|---|")
    for name, seconds in times.items():
        print(f"| {name} | {seconds:.2f} | {seconds / next(iter(times.values())):.2f}× |")
