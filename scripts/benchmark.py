"""Time batfm beside its peers, on the same data and cores. docs/speed.md gives the method."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import webdataset

import batfm
from batfm.formats.manifest import Manifest, write_manifest
from batfm.formats.run import Run
from batfm.parallel import cores
from batfm.pretrain.config import load_config
from batfm.pretrain.preflight import open_pairs

SCRIPTS = Path(__file__).parent
WARMUP_STEPS = 2


def run(*command: object) -> tuple[str, float]:
    """The last line that a process prints, and its peak memory in MB."""
    with tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=errors)
        lines = process.stdout.read().decode().splitlines()
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            errors.seek(0)
            sys.exit(f"{command} failed:\n{errors.read()}")
    return lines[-1], usage.ru_maxrss / 1024


def run_batfm(*arguments: object) -> tuple[str, float]:
    return run(sys.executable, "-m", "batfm", *arguments)


def fastest_s(work: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def show(title: str, rates: dict[str, float]) -> None:
    """The first rate is the one to beat."""
    print(f"\n| {title} | rate | ratio |\n|---|---|---|")
    for name, rate in rates.items():
        print(f"| {name} | {rate:,.1f} | {rate / next(iter(rates.values())):.1f}× |", flush=True)


def copies(manifest: Path, count: int, out: Path) -> Path:
    """A manifest of `count` lines, going round the recordings as often as it takes."""
    entries = Manifest(manifest)
    with write_manifest(out) as writer:
        for entry in entries.take(n % len(entries) for n in range(count)):
            writer.write(entry)
    return out


def training(options: argparse.Namespace, manifest: Path, work: Path) -> None:
    many = copies(manifest, max(8 * options.batch, 1000), work / "training.jsonl")
    shards = batfm.shard(many, work / "one-patch", patches=1, shard_size="10MB").folder
    sizes = ["--batch", options.batch, "--steps", options.steps, "--warmup", WARMUP_STEPS]

    def reference(workers: int, *flags: str) -> float:
        recipe = [sys.executable, SCRIPTS / "reference_recipe.py", shards, *sizes, *flags]
        return float(run(*recipe, "--backbone", options.backbone, "--workers", workers)[0])

    def ours(preset: str) -> float:
        out = work / f"run-{preset}"
        run_batfm(
            *("train", preset, f"out={out}", f"data.shards={shards}"),
            *(f"model.backbone={options.backbone}", f"data.batch_size={options.batch}"),
            *(f"trainer.max_steps={WARMUP_STEPS + options.steps}", "trainer.log_every_steps=1"),
        )
        rows = Run(out).read_metrics()[WARMUP_STEPS:]
        return len(rows) / sum(1 / row["samples_per_s"] for row in rows)

    most = min(cores(), 16)
    tuned = {workers: reference(workers, "--tuned") for workers in {0, most // 2, most}}
    best = max(tuned, key=tuned.get)
    show(
        f"training {options.backbone} at batch {options.batch}, pairs a second",
        {
            f"reference recipe, plain ({most} workers)": reference(most),
            f"reference recipe, tuned ({best} workers)": tuned[best],
            "`batfm train nabat`": ours("nabat"),
            "`batfm train mobilenetv2` (batfm's recipe)": ours("mobilenetv2"),
        },
    )


def reading(options: argparse.Namespace, manifest: Path, work: Path) -> None:
    for recordings in (200, 4000):
        many = copies(manifest, recordings, work / "reading.jsonl")
        shards = batfm.shard(many, work / f"reading-{recordings}", shard_size="200MB")
        tars = sorted(map(str, shards.folder.glob("*.tar")))
        stock = webdataset.WebDataset(tars, shardshuffle=False).decode().to_tuple("npy")
        settings = {"data.shards": shards.folder, "augment.same_recording": 0}
        pairs = open_pairs(load_config("resnet18", settings))
        steps = range(pairs.steps_per_epoch)
        stock_s = fastest_s(lambda stock=stock: sum(1 for _ in stock))
        ours_s = fastest_s(lambda p=pairs, s=steps: sum(len(p.batch(n).first) for n in s))
        show(
            f"reading {shards.samples:,} samples on one core, samples a second",
            {
                "stock WebDataset, in order, unchecked": shards.samples / stock_s,
                "batfm, shuffled, batched, checksummed": len(steps) * pairs.batch_size / ours_s,
            },
        )


def audio(options: argparse.Namespace, manifest: Path, work: Path) -> None:
    if not options.batdetect2:
        print("\nAudio → shards runs without its peer; pass --batdetect2 PYTHON to add it.")
    for factor in (1, 10):
        many = copies(manifest, factor * len(Manifest(manifest)), work / "audio.jsonl")
        audio_s = sum(entry.fields["duration_s"] for entry in Manifest(many))
        out, rates = work / "audio-shards", {}
        if options.batdetect2:
            peer = [options.batdetect2, SCRIPTS / "batdetect2_spectrograms.py", many, cores()]
            rates["batdetect2, load and spectrogram"] = audio_s / float(run(*peer)[0])
        for name, job in {
            "`batfm.shard`": lambda m=many, o=out: batfm.shard(m, o, overwrite=True),
            "`batfm shard`, with start-up": lambda m=many, o=out: run_batfm(
                "shard", m, "--out", o, "--overwrite"
            ),
        }.items():
            rates[name] = audio_s / fastest_s(job)
        show(f"{audio_s:,.0f} s of audio on {cores()} cores, audio seconds a second", rates)


def memory(options: argparse.Namespace, manifest: Path, work: Path) -> None:
    print("\n| peak memory, MB | shard | train | embed |\n|---|---|---|---|")
    for recordings in (200, 2000):
        many = copies(manifest, recordings, work / "memory.jsonl")
        shards, out = work / f"memory-{recordings}", work / f"memory-run-{recordings}"
        peaks = [
            run_batfm("shard", many, "--out", shards),
            run_batfm(
                "train", "laptop", f"data.shards={shards}", f"out={out}", "trainer.max_steps=60"
            ),
            run_batfm("embed", out, many, "--out", work / "embeddings.parquet"),
        ]
        print(f"| {recordings:,} recordings | {' | '.join(f'{mb:,.0f}' for _, mb in peaks)} |")


SECTIONS = {section.__name__: section for section in (training, reading, audio, memory)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--recordings", type=Path, help="a folder or manifest; else simulated")
    parser.add_argument("--batdetect2", metavar="PYTHON", help="a Python that has batdetect2")
    parser.add_argument("--backbone", default="mobilenetv2_100", help="a timm name")
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--steps", type=int, default=6, help="timed training steps")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        source = options.recordings or batfm.simulate(work / "simulated", 100, duration_s=3).out
        listed = Manifest(batfm.catalog(source, work / "all.jsonl"))
        with write_manifest(manifest := work / "manifest.jsonl") as writer:
            for entry in listed:
                if entry.fields["duration_s"] > 0.01:  # batdetect2 fails on shorter ones
                    writer.write(entry)
        for name in options.only:
            SECTIONS[name](options, manifest, work)


if __name__ == "__main__":
    main()
