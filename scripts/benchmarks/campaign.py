"""The steps of a campaign at its real size."""

import argparse
import json
import os
import shutil
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import boto3
import numpy as np
import psutil
import torch
from benchmarks.measure import Rate, copies, fastest_s, run, run_batfm, show

import batfm
from batfm.manifests.manifest import Manifest
from batfm.pretrain.config import load_config
from batfm.pretrain.data.loader import load_batches
from batfm.pretrain.preflight import open_data, open_shard_data
from batfm.pretrain.train import start_or_resume
from batfm.shards.index import INDEX_NAME, SUMMARY_NAME
from batfm.storage.checksums import file_facts
from batfm.storage.versioned import write_versioned

LINES = 3_143_414
SAMPLES = 20_000_000


def big_manifest(options: argparse.Namespace, manifest: Path, work: Path) -> None:
    rng, path = np.random.default_rng(0), work / "archive.jsonl"
    columns = [rng.zipf(1.3, LINES) % n for n in (20_000, 40)] + [rng.integers(0, 150, LINES)]
    with open(path, "w") as file:
        for n, (site, species, night) in enumerate(
            zip(*(c.tolist() for c in columns), strict=True)
        ):
            line = {
                "path": f"s3://archive/{site}/p508_g{site}_f{n}.wav",
                "label": f"SP{species}",
                "site": f"{site}_NE",
                "device": f"SM4BAT {site % 3000}",
                "time": f"2023-{5 + night // 30:02d}-{1 + night % 30:02d}T22:{n % 60:02d}:00",
                "lat": 25 + site % 97 / 4,
                "lon": -125 + site % 211 / 4,
                "duration_s": 5.0,
                "sample_rate_hz": 384000,
                "size_bytes": 3_600_000 + n % 99_999,
            }
            file.write(json.dumps(line) + "\n")
    print(f"\n| {LINES:,} manifest lines | seconds | peak MB |\n|---|---|---|")
    for name, arguments in {
        "`sample --size 1TB`": ("sample", path, "--size", "1TB", "--out", work / "sample.jsonl"),
        "`sample --size 11TB`": ("sample", path, "--size", "11TB", "--out", work / "sample.jsonl"),
        "`split`": ("split", path, "--out", work / "split"),
    }.items():
        started = time.perf_counter()
        peak_mb = run_batfm(*arguments)[1]
        print(f"| {name} | {time.perf_counter() - started:.0f} | {peak_mb:,.0f} |", flush=True)


def big_index(options: argparse.Namespace, manifest: Path, work: Path) -> None:
    """A real index of 20 million rows, which point at the same few tars over and over."""
    shards = batfm.shard(manifest, work / "big-index")
    index = np.tile(shards.index, SAMPLES // shards.samples + 1)
    np.save(work / INDEX_NAME, index)
    (work / INDEX_NAME).replace(shards.folder / INDEX_NAME)
    summary = shards.summary | {"samples": len(index)}
    summary["files"][INDEX_NAME] = file_facts(shards.folder / INDEX_NAME)
    write_versioned(shards.folder / SUMMARY_NAME, summary)
    del index
    paths = {"data.shards": shards.folder, "out": work / "big-run", "trainer.max_steps": 2}
    settings = load_config("laptop", paths)

    print(f"\n| {summary['samples']:,}-sample index, after imports | figure |\n|---|---|")
    for name, step in (("of a new run", 0), ("from a checkpoint, at step 300,000", 300_000)):
        started = time.perf_counter()
        data = open_data(settings, 1)
        start_or_resume(settings, data, says=False)
        data.module.pairs.batch(step)
        print(f"| seconds to the first batch {name} | {time.perf_counter() - started:.1f} |")
        batfm.train("laptop", paths)
    before = set(psutil.Process().children())
    loader = load_batches(data.module.pairs, range(0, 400_000, 1000), 2, torch.device("cpu"), 2)
    for _ in range(300):
        next(loader)
    workers = set(psutil.Process().children()) - before
    private_mb = max(
        sum(m.private_dirty for m in worker.memory_maps() if m.path.endswith(INDEX_NAME)) / 1e6
        for worker in workers
    )
    print(f"| MB of the index that a worker holds for itself | {private_mb:.0f} |")
    print(
        f"| MB of all that it holds for itself | {workers.pop().memory_full_info().uss / 1e6:.0f} |"
    )
    loader.close()


def _new_bucket() -> tuple[Any, str] | None:
    if "BATFM_TEST_S3" not in os.environ:
        print("\nAn S3 section is skipped: it needs scripts/local-s3.")
        return None
    client = boto3.client("s3", endpoint_url=os.environ["BATFM_TEST_S3"])
    client.create_bucket(Bucket=(bucket := f"benchmark-{uuid.uuid4().hex}"))
    return client, bucket


def other_steps(options: argparse.Namespace, manifest: Path, work: Path) -> None:
    """Rates with no peer, from which docs/campaign.md works out a campaign."""
    entries = list(Manifest(manifest))
    audio_s = sum(entry.fields["duration_s"] for entry in entries)
    print("\n| step | rate |\n|---|---|")
    drawn_s = fastest_s(lambda: batfm.spectrograms(manifest, work / "images"))
    png_bytes = sum(path.stat().st_size for path in (work / "images").rglob("*.png"))
    print(f"| `spectrograms`, audio seconds a second | {audio_s / drawn_s:,.0f} |")
    print(f"| its PNG files, MB an audio second | {png_bytes / 1e6 / audio_s:.2f} |")
    if not (server := _new_bucket()):
        return
    client, bucket = server
    for n, entry in enumerate(entries):
        client.upload_file(entry.path, bucket, f"audio/{n}-{os.path.basename(entry.path)}")
    listed, shards = work / "on-s3.jsonl", work / "from-s3"
    listed_s = fastest_s(lambda: batfm.catalog(f"s3://{bucket}/audio", listed, time_expansion=10))
    print(f"| `catalog` on S3, files a second | {len(entries) / listed_s:,.0f} |")
    packed_s = fastest_s(lambda: batfm.shard(listed, shards, overwrite=True))
    print(f"| `shard` from S3, audio seconds a second | {audio_s / packed_s:,.0f} |")
    batfm.shard(copies(manifest, 3000, work / "many.jsonl"), shards, overwrite=True)
    for path in shards.glob("[!.]*"):
        client.upload_file(str(path), bucket, f"shards/{path.name}")
    settings = {"data.shards": f"s3://{bucket}/shards", "data.cache": str(work / "cache")}
    pairs = open_shard_data(load_config("resnet18", settings)).pairs
    steps = range(pairs.batches_per_epoch)
    epoch_s = fastest_s(
        lambda: sum(1 for _ in load_batches(pairs, steps, 0, torch.device("cpu"), 1))
    )
    print(f"| streaming shards from S3, pairs a second | {len(steps) * 256 / epoch_s:,.0f} |")


def staging(options: argparse.Namespace, manifest: Path, work: Path) -> None:
    if not shutil.which(options.aws):
        print("\nStaging is skipped: pass --aws PATH_TO_THE_AWS_CLI.")
        return
    if not (server := _new_bucket()):
        return
    client, bucket = server
    for count, size in ((2000, 100_000), (200, 3_700_000)):
        url, out = f"s3://{bucket}/{size}", work / "staged"

        def put(n: int, size: int = size) -> None:
            client.put_object(Bucket=bucket, Key=f"{size}/{n}.wav", Body=os.urandom(size))

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(put, range(count)))
        rates = []
        for name, job in {
            "`aws s3 cp --recursive`, unchecked": lambda url=url, out=out: run(
                options.aws, "s3", "cp", "--recursive", "--no-progress", url, out
            ),
            "`batfm stage`, MD5 checked": lambda url=url, out=out: run_batfm(
                "stage", url, "--out", out
            ),
        }.items():
            seconds = fastest_s(job, lambda out=out: shutil.rmtree(out, True))
            rates.append({name: Rate(count / seconds)})
        show(f"staging {count} files of {size / 1e6} MB, files a second", *rates)
