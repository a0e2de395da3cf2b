"""Reading shards, audio to patches, embedding, and memory."""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import webdataset
from benchmarks.measure import ALLOCATOR, SCRIPTS, Rate, copies, fastest_s, run, run_batfm, show

import batfm
from batfm.manifests.manifest import Entry, Manifest
from batfm.parallel import cores, map_recordings
from batfm.shards.order import sample_order
from batfm.shards.reader import ShardReader
from batfm.spectrogram.source import open_source

# title: the job in audio_peers.py, and the option that names its Python
AUDIO_PEERS = {
    "batdetect2": ("batdetect2", "batdetect2"),
    "batbot, fast mode": ("batbot", "batbot"),
    "OpenSoundscape": ("opensoundscape", "opensoundscape"),
    "plain SciPy": ("scipy", None),
}
EMBEDDING_PEERS = {
    "batdetect2, with its features": ("batdetect2_features", "batdetect2"),
    "eager PyTorch, whole patches": ("eager_whole", None),
    "eager PyTorch, batfm's input size": ("eager", None),
}
_TOO_SLOW_TO_REPEAT = ("batbot", "batdetect2_features")


def reading(options: argparse.Namespace, manifest: Path, work: Path) -> None:
    for recordings in (200, 4000):
        many = copies(manifest, recordings, work / "reading.jsonl")
        shards = batfm.shard(many, work / f"reading-{recordings}", shard_size="200MB")
        tars, count = sorted(map(str, shards.folder.glob("*.tar"))), shards.samples
        stock = webdataset.WebDataset(tars, shardshuffle=False).decode().to_tuple("npy")
        batches = np.array_split(sample_order(count, 0, 0, 0, count), count // 256)
        stock_s = fastest_s(lambda stock=stock: sum(1 for _ in stock))
        reader = ShardReader(shards)
        ours_s = fastest_s(lambda r=reader, b=batches: sum(len(r.read(np.sort(x))) for x in b))
        show(
            f"reading {count:,} samples on one core, samples a second",
            {"stock WebDataset, in order, unchecked": Rate(count / stock_s)},
            {"batfm, shuffled, batched, checksummed": Rate(count / ours_s)},
        )


def audio(options: argparse.Namespace, manifest: Path, work: Path) -> None:
    out = work / "audio-shards"
    beside_peers(
        options,
        manifest,
        AUDIO_PEERS,
        lambda many: batfm.shard(many, out, overwrite=True),
        lambda many: ("shard", many, "--out", out, "--overwrite"),
    )


def laptop_model(manifest: Path, work: Path) -> Path:
    """Its speed does not depend on how long it trained."""
    paths = {"data.shards": batfm.shard(manifest, work / "model-shards"), "out": work / "model"}
    return batfm.train("laptop", paths, "trainer.max_steps=2").folder


def embedding(options: argparse.Namespace, manifest: Path, work: Path) -> None:
    model, out = laptop_model(manifest, work), work / "embeddings.parquet"
    encoder = batfm.load(model, accelerator="cpu")
    beside_peers(
        options,
        manifest,
        EMBEDDING_PEERS,
        lambda many: batfm.embed(encoder, many, out),
        lambda many: ("embed", model, many, "--out", out, "--accelerator", "cpu"),
    )


def buzzes(options: argparse.Namespace, manifest: Path, work: Path) -> None:
    """No peer runs here, so the measure is the time of the spectrogram alone."""

    def draw(entry: Entry) -> int:
        with open_source(entry) as source:
            return sum(piece.size for piece in source.spectrogram())

    print("\n| audio | spectrogram, s | `batfm.buzzes`, s | ratio |\n|---|---|---|---|")
    for factor in (1, 5):
        many = copies(manifest, factor * len(Manifest(manifest)), work / "buzzes.jsonl")
        drawn_s = fastest_s(lambda m=many: list(map_recordings(draw, Manifest(m))))
        found_s = fastest_s(lambda m=many: batfm.buzzes(m, work / "buzzes.csv"))
        audio_s = sum(entry.fields["duration_s"] for entry in Manifest(many))
        print(f"| {audio_s:,.0f} s | {drawn_s:.2f} | {found_s:.2f} | {found_s / drawn_s:.2f}× |")


def beside_peers(
    options: argparse.Namespace,
    manifest: Path,
    peers: dict[str, tuple[str, str | None]],
    call: Callable[[Path], object],
    command: Callable[[Path], tuple[object, ...]],
) -> None:
    for factor in (1, 10):
        many = copies(manifest, factor * len(Manifest(manifest)), manifest.with_stem("repeated"))
        audio_s, theirs = sum(entry.fields["duration_s"] for entry in Manifest(many)), {}
        for title, (job, option) in peers.items():
            if not (python := getattr(options, option) if option else sys.executable):
                print(f"\n{title} is left out; pass --{option} PYTHON to add it.")
            elif factor == 1 or job not in _TOO_SLOW_TO_REPEAT:
                peer = [python, SCRIPTS / "audio_peers.py", job, many, cores()]
                seconds, peak_mb = run(*peer, OMP_NUM_THREADS="1", **ALLOCATOR)
                theirs[title] = Rate(audio_s / float(seconds), peak_mb)
        name, called_s = command(many)[0], fastest_s(lambda many=many: call(many))
        started = time.perf_counter()
        peak_mb = run_batfm(*command(many))[1]
        ours = {
            f"`batfm.{name}`": Rate(audio_s / called_s),
            f"`batfm {name}`, with start-up": Rate(
                audio_s / (time.perf_counter() - started), peak_mb
            ),
        }
        show(f"{audio_s:,.0f} s of audio on {cores()} cores, audio seconds a second", theirs, ours)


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
