"""Training, reading shards, audio to shards, and memory."""

import argparse
import sys
from pathlib import Path

import webdataset
from benchmarks.measure import copies, fastest_s, run, run_batfm, show

import batfm
from batfm.formats.manifest import Manifest
from batfm.formats.run import Run
from batfm.parallel import cores
from batfm.pretrain.config import load_config
from batfm.pretrain.preflight import open_pairs

SCRIPTS = Path(__file__).parent
WARMUP_STEPS = 2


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
