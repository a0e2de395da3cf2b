"""The reference recipe that batfm is measured against. It uses no batfm code.

Lightly's MoCo parts (128-d head, queue 4,096, τ 0.1, momentum 0.999) with SGD and cosine decay,
three channels and fp32, on one patch a file read by stock WebDataset. imgaug makes both views in
the workers. "Tuned" adds mixed precision and channels-last.

Prints the pairs a second.
"""

import argparse
import copy
import time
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

    def __call__(self, sample: dict) -> tuple[torch.Tensor, torch.Tensor]:
        return self.view(sample["npy"]), self.view(sample["npy"])

    def view(self, patch: np.ndarray) -> torch.Tensor:
        image = self.changes(image=patch)
        column, row = np.random.randint(0, 200, 2)
        image[:, column : column + np.random.randint(22)] = 0
        image[row : row + np.random.randint(13)] = 0
        if np.random.random() < 0.5:
            image = np.maximum(image, self.noise[np.random.randint(len(self.noise))])
        return torch.from_numpy(image).float().div(255).repeat(3, 1, 1)


def pairs_per_second(options: argparse.Namespace) -> float:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    layout = torch.channels_last if options.tuned else torch.contiguous_format
    backbone = timm.create_model(options.backbone, num_classes=0)
    width = getattr(backbone, "head_hidden_size", backbone.num_features)
    query = torch.nn.Sequential(backbone, MoCoProjectionHead(width, 2048, 128))
    query = query.to(device, memory_format=layout)
    key = copy.deepcopy(query)
    deactivate_requires_grad(key)
    criterion = NTXentLoss(temperature=0.1, memory_bank_size=(4096, 128)).to(device)
    optimizer = torch.optim.SGD(query.parameters(), lr=0.01, momentum=0.9)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, options.steps + options.warmup)

    tars = sorted(map(str, options.shards.glob("*.tar")))
    samples = webdataset.WebDataset(tars, resampled=True, shardshuffle=False).shuffle(1000).decode()
    loader = torch.utils.data.DataLoader(
        samples.map(TwoViews(options.shards)),
        batch_size=options.batch,
        num_workers=options.workers,
        pin_memory=device.type == "cuda",
        worker_init_fn=imgaug.seed,
    )
    for step, batch in enumerate(loader, 1):
        first, second = (views.to(device, memory_format=layout) for views in batch)
        update_momentum(query, key, 0.999)
        with torch.autocast(device.type, torch.bfloat16, enabled=options.tuned):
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
    return options.steps * options.batch / (time.perf_counter() - started)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shards", type=Path)
    parser.add_argument("--backbone", required=True)
    for number in ("--batch", "--workers", "--steps", "--warmup"):
        parser.add_argument(number, type=int, required=True)
    parser.add_argument("--tuned", action="store_true")
    print(pairs_per_second(parser.parse_args()))
