"""`fit`, `predict` and the web app."""

import argparse
import os
import subprocess
import sys
import time
from itertools import cycle, islice
from pathlib import Path
from unittest.mock import patch

import httpx
import numpy as np
import psutil
import soundfile
from benchmarks.data import EMBEDDING_PEERS, beside_peers, laptop_model
from benchmarks.measure import ALLOCATOR, Rate, run, run_batfm, show, timed_s

import batfm
from batfm.audio.recording import open_recording
from batfm.embedding.embedder import CACHE_VARIABLE
from batfm.manifests.manifest import Manifest


def _head(manifest: Path, work: Path, show_times: bool = False) -> Path:
    """Thirteen simulated classes, with about 25 recordings each."""
    labelled = batfm.simulate(work / "labelled", 325, 7, duration_s=1.5).out
    command = "fit", laptop_model(manifest, work), labelled, "--out", work / "head"
    with patch.dict(os.environ, {CACHE_VARIABLE: str(work / "cache")}):
        times = [timed_s(lambda: run_batfm(*command)) for _ in range(1 + show_times)]
    if show_times:
        print(
            "\n`batfm fit` on 325 recordings: {:.1f} s, and {:.1f} s from the cache".format(*times)
        )
    return work / "head"


def species(options: argparse.Namespace, manifest: Path, work: Path) -> None:
    head, out = _head(manifest, work, show_times=True), work / "species.csv"
    beside_peers(
        options,
        manifest,
        dict(islice(EMBEDDING_PEERS.items(), 1)),
        lambda many: batfm.predict(head, many, out),
        lambda many: ("predict", head, many, "--out", out),
    )
    if options.batdetect2:
        folder, audio_s = _plain_copies(manifest, work / "plain")
        theirs = (
            Path(options.batdetect2).with_name("batdetect2"),
            "detect",
            folder,
            work / "theirs",
            0.3,
        )
        with patch.dict(os.environ, {CACHE_VARIABLE: str(work / "cache")}):
            ours = [timed_s(lambda: run_batfm("predict", head, folder, "--out", out)) for _ in "12"]
        show(
            f"a folder of {audio_s:.0f} s to a table, with both start-ups, audio seconds a second",
            {"`batdetect2 detect`": Rate(audio_s / timed_s(lambda: run(*theirs, **ALLOCATOR)))},
            {
                "`batfm predict`": Rate(audio_s / ours[0]),
                "again, from the cache": Rate(audio_s / ours[1]),
            },
        )


def _plain_copies(manifest: Path, folder: Path, seconds: float = 60) -> tuple[Path, float]:
    """Mono and in real time, since batdetect2 takes one time expansion for a whole folder."""
    folder.mkdir(exist_ok=True)
    total_s = 0.0
    for number, entry in enumerate(Manifest(manifest)):
        with open_recording(entry) as recording:
            part = recording.part(0, seconds)
            soundfile.write(folder / f"{number}.wav", part.read(), round(part.rate_hz))
            total_s += part.duration_s
    return folder, total_s


def app(options: argparse.Namespace, manifest: Path, work: Path, count: int = 100_000) -> None:
    """Hard links to short clips make up the numbers. The pictures are of whole recordings."""
    clips = sorted(_plain_copies(manifest, work / "clips", 0.1)[0].iterdir())
    for number, clip in zip(range(count), cycle(clips)):
        (folder := work / "many" / f"night-{number // 500}").mkdir(parents=True, exist_ok=True)
        os.link(clip, folder / f"{number}.wav")
    command = [sys.executable, "-m", "batfm", "serve", manifest, work / "many", "--port", "0"]
    command += ["--model", _head(manifest, work), "--workspace", work / "workspace"]
    environment = os.environ | {CACHE_VARIABLE: str(work / "cache")}
    for start in ("first start", "second start"):
        began = time.perf_counter()
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env=environment
        ) as server:
            try:
                link = server.stdout.readline().split()[1]
                client = httpx.Client(base_url=link + "api", timeout=600, trust_env=False)
                print(f"\n{start}: answers after {time.perf_counter() - began:.0f} s")
                if start == "first start":
                    _time_requests(client, "while it embeds", 20)
                while client.get("state").json()["waiting"]:
                    time.sleep(1)
                print(f"{start}: has embedded all after {time.perf_counter() - began:.0f} s")
                if start == "second start":
                    _time_requests(client, f"{count:,} recordings", len(Manifest(manifest)))
                    print(f"refit: {client.post('refit').raise_for_status().elapsed}")
                    print(f"memory: {psutil.Process(server.pid).memory_info().rss >> 20} MB")
            finally:
                server.terminate()


def _time_requests(client: httpx.Client, title: str, recordings: int) -> None:
    print(f"\n| {title}, ms | median | slowest |\n|---|---|---|")
    for path in (
        *("state", "recordings", "recordings?offset=99000", "recordings?search=777"),
        *("recordings?label=NOISE", "recordings/{}", "recordings/{}/view", "recordings/{}/sound"),
        "recordings/{}/similar",
    ):
        times = [
            1000 * client.get(path.format(number + 1)).raise_for_status().elapsed.total_seconds()
            for number in range(recordings)
        ]
        print(f"| {path} | {np.median(times):.0f} | {max(times):.0f} |", flush=True)
