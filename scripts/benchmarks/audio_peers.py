"""Run one peer over the recordings of a manifest, in a Python that has it. It uses no batfm code.

Arguments: the peer, the manifest and the number of processes. Prints the seconds taken, without
imports or a first call's warm-up. batfm depends on none of these; batdetect2 is non-commercial.
"""

import json
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Job = Callable[[str, float], object]  # a path and its time expansion


def batdetect2() -> Job:
    from batdetect2 import api

    return lambda path, factor: api.generate_spectrogram(
        api.load_audio(path, time_exp_fact=factor), device="cpu"
    )


def batdetect2_features() -> Job:
    from batdetect2 import api

    return lambda path, factor: api.process_audio(api.load_audio(path, time_exp_fact=factor))


def batbot() -> Job:
    import batbot

    def job(path: str, factor: float) -> None:
        with tempfile.TemporaryDirectory() as folder:
            batbot.pipeline(path, output_folder=folder, fast_mode=True, quiet=True)

    return job


def opensoundscape() -> Job:
    from opensoundscape import Audio, Spectrogram

    def job(path: str, factor: float) -> None:
        audio = Audio.from_file(path, load_metadata=False)
        window = round(audio.sample_rate * factor / 500)
        Spectrogram.from_audio(audio, window_samples=window, overlap_fraction=0.75)

    return job


def scipy() -> Job:
    import soundfile
    from scipy.signal import spectrogram

    def job(path: str, factor: float) -> np.ndarray:
        samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
        size = round(rate * factor / 500)
        power = spectrogram(samples[:, 0], 1, "hann", size, size - size // 4, detrend=False)[2]
        db = 10 * np.log10(power[16:240] + 1e-20)
        return (np.clip(db - np.median(db, 1, keepdims=True), 0, 60) * 4.25).astype(np.uint8)

    return job


def maad(templates: int = 1) -> Job:
    """Templates of 15 ms by 45 kHz, each matched in its own band, as scikit-maad's manual does."""
    from maad import rois, sound, util

    shape = np.random.default_rng(0).random((90, 30))

    def job(path: str, factor: float) -> None:
        samples, rate = sound.load(path, detrend=False)
        size = round(rate * factor / 500)
        power, times, _, extent = sound.spectrogram(
            samples, rate * factor, "hann", size, size - size // 4, flims=(30_000, 76_000)
        )
        levels = util.power2dB(power, 80)
        for _ in range(templates):
            rois.template_matching(levels, shape[: len(levels)], times, extent, 0.7, 0.015)

    return job


def maad_ten() -> Job:
    return maad(10)


def eager(shape: tuple[int, int] = (112, 64)) -> Job:
    """ResNet-18 in bf16 and channels-last, on six stretches of each SciPy spectrogram."""
    import timm
    import torch

    network = timm.create_model("resnet18", in_chans=1, num_classes=0).eval()
    network, draw = network.to(torch.bfloat16, memory_format=torch.channels_last), scipy()

    @torch.inference_mode()
    def job(path: str, factor: float) -> Any:
        picture = torch.from_numpy(draw(path, factor))
        picture = torch.nn.functional.pad(picture, (0, shape[1], 0, 224 - len(picture)))
        stretches = picture.unfold(1, shape[1], shape[1]).transpose(0, 1)
        loudest = stretches[stretches.amax((1, 2)).argsort()[-6:], None].float()
        images = torch.nn.functional.adaptive_avg_pool2d(loudest, shape)
        return network(images.bfloat16()).mean(0)

    return job


def eager_whole() -> Job:
    return eager((224, 224))


def attempt(item: tuple[str, float]) -> int:
    """A file that a peer cannot read costs it no time."""
    try:
        JOB(*item)
    except Exception:
        return 1
    return 0


if __name__ == "__main__":
    JOB: Job = globals()[sys.argv[1]]()
    manifest, processes = Path(sys.argv[2]), int(sys.argv[3])
    lines = map(json.loads, manifest.read_text().splitlines())
    items = [(str(manifest.parent / x["path"]), x.get("time_expansion", 1)) for x in lines]
    JOB(*items[0])
    with multiprocessing.get_context("fork").Pool(processes) as pool:
        started = time.perf_counter()
        failures = sum(pool.map(attempt, items, chunksize=1))
        seconds = time.perf_counter() - started
    if failures > len(items) // 10:
        sys.exit(f"{sys.argv[1]} failed on {failures} of {len(items)} files")
    print(seconds)
