"""Other tools' checkpoints and tables in a probe, and the script in an export.

Rates are to the core-second, so that they hold on a busy machine.
"""

import argparse
import runpy
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import torchvision
from benchmarks.data import laptop_model
from benchmarks.measure import Rate, show
from lightly.data import LightlyDataset
from lightly.transforms.utils import IMAGENET_NORMALIZE
from matplotlib import image
from torchvision import transforms

import batfm
from batfm.echolocation.patches import cut_patches
from batfm.evaluate.embedding_table import read_embeddings
from batfm.evaluate.name_matching import NameMatcher
from batfm.manifests.inputs import Inputs
from batfm.manifests.manifest import Entry
from batfm.models.foreign.network import ForeignNetwork
from batfm.models.foreign.settings import NetworkSettings
from batfm.models.foreign.weights import read_weights
from batfm.models.hardware import autocast

ROWS, DIMENSIONS = 20_000, 512
CPU = torch.device("cpu")


def comparing(options: argparse.Namespace, manifest: Path, work: Path) -> None:
    _checkpoint(manifest, work)
    _tables(work)
    _script(laptop_model(manifest, work), manifest, work)


def _rate(count: float, work: Callable[[], object]) -> Rate:
    """The faster of two runs."""
    times = []
    for _ in range(2):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return Rate(count / min(times))


def _checkpoint(manifest: Path, work: Path) -> None:
    """From a ResNet-18 checkpoint and a folder of images to their embeddings."""
    (folder := work / "pulses").mkdir()
    for n, entry in enumerate(Inputs(manifest)):
        for pulse, patch in enumerate(cut_patches(entry, batfm.Grid()).pixels[:3]):
            image.imsave(folder / f"{n}_pulse{pulse}.png", patch)
    entries, file = list(Inputs(folder)), work / "lab.ckpt"

    def resnet() -> torch.nn.Module:
        return torch.nn.Sequential(*list(torchvision.models.resnet18().children())[:-1])

    torch.save({"state_dict": resnet().state_dict(prefix="backbone.")}, file)

    @torch.no_grad()
    def lightlys(batch: int, precision: str, layout: torch.memory_format) -> None:
        model = torch.nn.ModuleDict({"backbone": resnet()})
        model.load_state_dict(torch.load(file, weights_only=True)["state_dict"])
        backbone = model.backbone.eval().to(memory_format=layout)
        steps = [transforms.Resize((224, 224)), transforms.ToTensor()]
        prepare = transforms.Compose([*steps, transforms.Normalize(**IMAGENET_NORMALIZE)])
        for images, *_ in torch.utils.data.DataLoader(LightlyDataset(str(folder), prepare), batch):
            with autocast(precision, CPU):
                backbone(images)

    def ours() -> None:
        network = ForeignNetwork.of_weights(read_weights(file), NetworkSettings(), CPU, "auto")
        network.try_on(entries)
        with network.in_use():
            list(network.embedder().embed(entries))

    peers = {
        "Lightly's tutorial loop": partial(lightlys, 256, "fp32", torch.contiguous_format),
        "The same, tuned": partial(lightlys, 8, "auto", torch.channels_last),
    }
    rates = {name: _rate(len(entries), peer) for name, peer in peers.items()}
    show("Images a core-second", rates, {"batfm": _rate(len(entries), ours)})


def _tables(work: Path) -> None:
    """From a file to vectors that are matched with a manifest's lines."""
    names = [f"site{n % 50}/{n}.wav" for n in range(ROWS)]
    vectors = np.random.default_rng(0).normal(size=(ROWS, DIMENSIONS)).astype(np.float32)
    table = pd.DataFrame(vectors).add_prefix("embedding_").assign(path=names)
    table.to_csv(work / "table.csv", index=False)
    table.to_parquet(work / "table.parquet")

    def with_pandas(read: Callable[[], pd.DataFrame]) -> None:
        read().groupby("path").mean().loc[names].to_numpy(np.float32)

    def ours(path: Path) -> None:
        matcher = NameMatcher(Entry(f"/data/{name}", {}) for name in names)
        matcher.match(read_embeddings(path, matcher, []).names, "")

    readers = {"csv": partial(pd.read_csv, engine="pyarrow"), "parquet": pd.read_parquet}
    for suffix, read in readers.items():
        path = work / f"table.{suffix}"
        peers = {"pandas": _rate(ROWS, partial(with_pandas, partial(read, path)))}
        show(f"{suffix} rows a core-second", peers, {"batfm": _rate(ROWS, partial(ours, path))})


def _script(model: object, manifest: Path, work: Path) -> None:
    folder, entries = batfm.export(model, work / "export"), list(Inputs(manifest))
    embed = runpy.run_path(str(folder / "embed.py"))["embed"]

    def by_script() -> np.ndarray:
        return np.stack([embed(x.path, sample_rate_hz=x.get("sample_rate_hz")) for x in entries])

    found, seconds, rates = by_script(), sum(x.get("duration_s") for x in entries), {}
    for precision in ("fp32", "auto"):
        encoder = batfm.load(folder, accelerator="cpu", precision=precision)
        expected = encoder.embed(manifest)
        lengths = np.linalg.norm(found, axis=1) * np.linalg.norm(expected, axis=1)
        lowest = ((found * expected).sum(1) / lengths).min()
        print(f"\nThe lowest cosine of {len(found)} to batfm in {precision}: {lowest:.6f}")
        rates[f"batfm, {precision}"] = _rate(seconds, partial(encoder.embed, manifest))
    show("Audio-seconds a core-second", {}, rates | {"embed.py": _rate(seconds, by_script)})
