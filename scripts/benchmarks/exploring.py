"""EGCI, template matching, and `explore` at its full size."""

import argparse
import shutil
import time
from pathlib import Path
from typing import Any

import numpy as np
from benchmarks.data import beside_peers, laptop_model
from benchmarks.measure import Rate, fastest_s, run_batfm, show, timed_s
from scipy.linalg import svd, toeplitz
from scipy.signal import fftconvolve
from scipy.stats import entropy, zscore
from threadpoolctl import threadpool_limits

import batfm
from batfm.audio.recording import open_recording
from batfm.manifests.manifest import Manifest

_POINT = """() => {
    const map = document.getElementById("map"), {xaxis, yaxis} = map._fullLayout;
    map.scrollIntoView();
    const {left, top} = map.getBoundingClientRect(), {x, y} = map.data[0];
    return [left + xaxis._offset + xaxis.l2p(x[0]), top + yaxis._offset + yaxis.l2p(y[0])];
}"""


def direct_egci(samples: np.ndarray, lag: int = 256, by_fft: bool = False) -> tuple[float, float]:
    """The definition, step by step."""
    x = zscore(samples.astype(float))
    if by_fft:
        sums = fftconvolve(x, x[::-1])[len(x) - 1 :][: lag + 1]
    else:
        sums = np.array([x[: len(x) - k] @ x[k:] for k in range(lag + 1)])
    p = svd(toeplitz(sums / (len(x) - np.arange(lag + 1))), compute_uv=False)
    p, uniform, certain = p / p.sum(), np.full(lag + 1, 1 / (lag + 1)), np.eye(lag + 1)[0]
    ours, most = (
        entropy((q + uniform) / 2) - (entropy(q) + entropy(uniform)) / 2 for q in (p, certain)
    )
    return (h := entropy(p) / np.log(lag + 1)), h * ours / most


def point_at_map(page: Any) -> None:
    page.wait_for_selector("#map[data-drawn]")
    page.mouse.move(*page.evaluate(_POINT))
    page.wait_for_selector("#tip canvas[data-chunk]")


def egci(options: argparse.Namespace, manifest: Path, work: Path) -> None:
    for seconds in (0.1, 1, 5):
        chunks = []
        for entry in Manifest(manifest):
            with open_recording(entry) as recording:
                if recording.duration_s >= seconds and len(chunks) < 20:
                    chunks.append(recording.part(0, seconds).read())
        jobs = {"direct SVD, lags by dot products": direct_egci}
        jobs |= {
            "direct SVD, lags by FFT": lambda x: direct_egci(x, by_fft=True),
            "`batfm.egci`": batfm.egci,
        }
        with threadpool_limits(1):
            rates = {
                name: Rate(len(chunks) / fastest_s(lambda job=job, c=chunks: [*map(job, c)]))
                for name, job in jobs.items()
            }
        ours = dict([rates.popitem()])
        show(f"chunks of {seconds} s a second, on one core", rates, ours)
        gaps = [np.subtract(direct_egci(chunk), batfm.egci(chunk)) for chunk in chunks]
        print(f"The largest difference is {np.abs(gaps).max(initial=0):.0e}.")


def matching(options: argparse.Namespace, manifest: Path, work: Path) -> None:
    example = next(iter(Manifest(batfm.simulate(work / "example", 1, duration_s=1).out))).path
    for count, job in ((1, "maad"), (10, "maad_ten")):
        (boxes := work / "boxes.csv").write_text(
            "path,start_s,end_s,low_hz,high_hz\n"
            + "".join(
                f"{example},{n / 20 + 0.1},{n / 20 + 0.1105},32000,72500\n" for n in range(count)
            )
        )
        print(f"\n{count} templates of 15 ms by 45 kHz")
        beside_peers(
            options,
            manifest,
            {"scikit-maad": (job, "maad")},
            lambda many, boxes=boxes: batfm.match(example, many, work / "hits.csv", boxes=boxes),
            lambda many, boxes=boxes: (
                "match",
                example,
                many,
                "--boxes",
                boxes,
                "--out",
                work / "hits.csv",
            ),
        )


def exploring(options: argparse.Namespace, manifest: Path, work: Path) -> None:
    """Short chunks make up the numbers."""
    from playwright.sync_api import sync_playwright  # which a GPU node's benchmarks do without

    archive = batfm.simulate(work / "archive", 2500, 5, duration_s=2).out
    command = (
        "explore",
        laptop_model(manifest, work),
        archive,
        "--out",
        work / "explored",
        "chunk_s=0.05",
    )
    print("\n| 100,000 chunks | seconds | peak MB |\n|---|---|---|")
    for title, settings in {
        "embed": ("map=false", "clusters=false", "egci=false"),
        "then map and cluster": ("egci=false",),
        "then EGCI": (),
        "again, from the cache": (),
    }.items():
        began = time.perf_counter()
        peak_mb = run_batfm(*command, *settings)[1]
        print(f"| {title} | {time.perf_counter() - began:.0f} | {peak_mb:,.0f} |", flush=True)
    report = work / "explored" / "report.html"
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking"]
        page = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=flags
        ).new_page()
        opened_s = timed_s(
            lambda: (page.goto(report.as_uri()), page.wait_for_selector("#map[data-drawn]"))
        )
        pointed_s = timed_s(lambda: point_at_map(page))
        drawn = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
        coloured_s = timed_s(lambda: (page.select_option("#map-key", "site"), page.evaluate(drawn)))
    print(
        f"The report is {report.stat().st_size >> 20} MB. It opens in {opened_s:.1f} s, shows a "
        f"spectrogram in {pointed_s:.2f} s and changes colours in {coloured_s:.1f} s."
    )
