"""The recipes that batfm's training is measured against. They use no batfm code.

`plain` is the reference: Lightly's MoCo parts (128-d head, queue 4,096, τ 0.1, momentum 0.999)
with SGD and cosine decay, three channels and fp32, on one patch a file read by stock WebDataset.
imgaug makes both views in the workers. `tuned` adds mixed precision and channels-last. `batched`
is Lightly at its fastest: also one channel, a fused optimiser, and the same views made for the
whole batch on the device. `compiled` adds `torch.compile`.

Prints the pairs a second.
"""

import argparse
import copy
import time
from collections.abc import Iterator
from pathlib import Path

import imgaug
import numpy as np
import timm
import torch
import webdataset
from imgaug import augmenters as iaa
from lightly.loss import NTXentLoss
from lightly.models.modules import MoCoProjectionHead
from lightly.models.utils import deactivate_requires_grad, update_momentum
from torch import Tensor
from torch.nn.functional import affine_grid, avg_pool2d, grid_sample

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


class TwoViews:
    def __init__(self, shards: Path) -> None:
        self.noise = np.load(shards / "noise.npy")
        self.changes = iaa.Sequential(
            [
                iaa.Affine(
                    translate_percent={"x": (-0.2, 0.2), "y": (-0.02, 0.02)},
                    scale={"x": (0.85, 1.15), "y": 1.0},
                ),
                iaa.Multiply((0.7, 1.3)),
                iaa.LinearContrast((0.7, 1.3)),
                iaa.GaussianBlur((0, 1)),
                iaa.AdditiveGaussianNoise(scale=(0, 8)),
            ]
        )

    def __call__(self, sample: dict) -> tuple[Tensor, Tensor]:
        return self.view(sample["npy"]), self.view(sample["npy"])

    def view(self, patch: np.ndarray) -> Tensor:
        image = self.changes(image=patch)
        column, row = np.random.randint(0, 200, 2)
        image[:, column : column + np.random.randint(22)] = 0
        image[row : row + np.random.randint(13)] = 0
        if np.random.random() < 0.5:
            image = np.maximum(image, self.noise[np.random.randint(len(self.noise))])
        return torch.from_numpy(image).float().div(255).repeat(3, 1, 1)


def batched_view(patches: Tensor, noise: Tensor) -> Tensor:
    def uniform(low: float, high: float) -> Tensor:
        return torch.rand(len(patches), 1, 1, 1, device=DEVICE) * (high - low) + low

    zero, pixels = uniform(0, 0), torch.arange(224, device=DEVICE)
    moves = [uniform(0.85, 1.15), zero, uniform(-0.4, 0.4), zero, zero + 1, uniform(-0.04, 0.04)]
    x = patches[:, None].float()
    grid = affine_grid(torch.cat(moves, 1).view(-1, 2, 3), x.shape, align_corners=False)
    x = grid_sample(x, grid, "nearest", align_corners=False) * uniform(0.7, 1.3)
    x = ((x - 127) * uniform(0.7, 1.3) + 127).clamp(0, 255)
    x = x.lerp(avg_pool2d(x, 3, 1, 1), uniform(0, 1)) + torch.randn_like(x) * uniform(0, 8)
    x = x * ((pixels - uniform(0, 224)).abs() > uniform(0, 11))
    x = x * ((pixels[:, None] - uniform(0, 224)).abs() > uniform(0, 6))
    backgrounds = noise[torch.randint(len(noise), (len(x),), device=DEVICE), None]
    return torch.maximum(x, backgrounds * (uniform(0, 1) < 0.5)).clamp(0, 255) / 255


def views(options: argparse.Namespace) -> Iterator[list[Tensor]]:
    tars = sorted(map(str, options.shards.glob("*.tar")))
    samples = webdataset.WebDataset(tars, resampled=True, shardshuffle=False).shuffle(1000).decode()
    in_workers = options.recipe in ("plain", "tuned")
    loader = torch.utils.data.DataLoader(
        samples.map(TwoViews(options.shards)) if in_workers else samples.to_tuple("npy"),
        batch_size=options.batch,
        num_workers=options.workers,
        pin_memory=DEVICE.type == "cuda",
        worker_init_fn=imgaug.seed,
    )
    noise = torch.from_numpy(np.load(options.shards / "noise.npy")).to(DEVICE)
    for batch in loader:
        batch = [x.to(DEVICE, non_blocking=True) for x in batch]
        yield batch if in_workers else [batched_view(batch[0], noise) for _ in range(2)]


def pairs_per_second(options: argparse.Namespace) -> float:
    is_tuned, is_batched = options.recipe != "plain", options.recipe in ("batched", "compiled")
    torch.backends.cudnn.benchmark = is_tuned
    layout = torch.channels_last if is_tuned else torch.contiguous_format
    backbone = timm.create_model(options.backbone, num_classes=0, in_chans=1 if is_batched else 3)
    width = getattr(backbone, "head_hidden_size", backbone.num_features)
    query = torch.nn.Sequential(backbone, MoCoProjectionHead(width, 2048, 128))
    query = query.to(DEVICE, memory_format=layout)
    key = copy.deepcopy(query)
    deactivate_requires_grad(key)
    if options.recipe == "compiled":
        query, key = (torch.compile(network) for network in (query, key))
    criterion = NTXentLoss(temperature=0.1, memory_bank_size=(4096, 128)).to(DEVICE)
    optimizer = torch.optim.SGD(query.parameters(), lr=0.01, momentum=0.9, fused=is_batched)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, options.steps + options.warmup)

    for step, batch in enumerate(views(options), 1):
        first, second = (x.contiguous(memory_format=layout) for x in batch)
        update_momentum(query, key, 0.999)
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=is_tuned):
            queries, keys = query(first), key(second).detach()
        loss = criterion(queries.float(), keys.float())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        if step == options.warmup:
            loss.item()
            started = time.perf_counter()
        if step == options.warmup + options.steps:
            loss.item()
            break
    rate = options.steps * options.batch / (time.perf_counter() - started)
    if options.save:
        torch.save(backbone.state_dict(), options.save)
    return rate


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", choices=["plain", "tuned", "batched", "compiled"])
    parser.add_argument("shards", type=Path)
    parser.add_argument("--backbone", required=True)
    for number in ("--batch", "--workers", "--steps", "--warmup"):
        parser.add_argument(number, type=int, required=True)
    parser.add_argument("--save", type=Path, help="where to write the backbone's weights")
    print(pairs_per_second(parser.parse_args()))
