"""Train a detector on labelled windows."""

import numpy as np
import torch
from torch.nn.functional import cross_entropy
from torchvision.ops import sigmoid_focal_loss

from batfm.allocator import keep_freed_memory
from batfm.augment.dual_view import SpectrogramDualView
from batfm.augment.policy import Policy
from batfm.augment.torch_backend import pack
from batfm.errors import BatfmError
from batfm.events.detector import Detector, DetectorConfig
from batfm.events.windows import NO_EVENT, Windows
from batfm.models.encoder import Encoder
from batfm.pretrain.optimizer import (
    OptimizerConfig,
    build_optimizer,
    learning_rate,
    set_learning_rate,
)
from batfm.progress import track
from batfm.spectrogram.grid import Grid

_BATCH = 48


_OPTIMIZER = OptimizerConfig(lr=0.001)


# Nothing that moves a sound in time or hides it, since the labels stay where they are.
_VIEWS = Policy(strength=0.5, time_shift=0, time_stretch=0, mask=0, top_cut=0, frequency_scale=0.02)


def train_detector(
    encoder: Encoder, found: list[Windows], grid: Grid, steps: int, seed: int
) -> Detector:
    """Focal loss for whether an event is on, and windows of rare classes drawn more often."""
    events = [event for examples in found for event in examples.events]
    classes = sorted({event.label for event in events}) or ["event"]
    lengths = [[e.end_s - e.start_s for e in events if e.label == name] or [0] for name in classes]
    bridges = [round(0.15 * np.median(seconds) / grid.hop_s) for seconds in lengths]
    model = encoder.config.model_copy(update={"init": "random"})  # a path here would be passed on
    torch.manual_seed(seed)
    config = DetectorConfig(model=model, grid=grid, classes=classes, bridges=bridges)
    detector = Detector(encoder.snapshot().requires_grad_(), config).to(encoder.device).train()

    windows = [window for examples in found for window in examples.windows]
    if not windows:
        raise BatfmError("the training recordings hold no sound that stands above their noise")
    kinds = np.concatenate(
        [np.array([*(classes.index(e.label) for e in x.events), NO_EVENT])[x.owners] for x in found]
    )
    main = kinds.max(1) + 1
    weights = np.bincount(main)[main] ** -0.5
    rng, views, columns = np.random.default_rng(seed), SpectrogramDualView(_VIEWS), detector.columns
    optimizer = build_optimizer(detector, _OPTIMIZER)
    keep_freed_memory()
    for step in track(range(steps), "Fine-tuning", steps):
        rows = rng.choice(len(windows), _BATCH, p=weights / weights.sum())
        starts = rng.integers(kinds.shape[1] - columns + 1, size=_BATCH)
        crops = np.stack(
            [windows[r][:, s : s + columns] for r, s in zip(rows, starts, strict=True)]
        )
        targets = kinds[rows[:, None], starts[:, None] + np.arange(columns)]
        arrays = crops, pack(views.draws(crops.shape, (seed, step), 0, 1)[0]), targets
        pixels, draws, truth = (torch.from_numpy(array).to(encoder.device) for array in arrays)
        presence, class_logits = detector(views.view(pixels, draws))
        is_on = (truth != NO_EVENT).float()
        class_loss = cross_entropy(class_logits, truth, ignore_index=NO_EVENT, reduction="none")
        loss = 8 * sigmoid_focal_loss(presence, is_on, alpha=0.6, gamma=1, reduction="mean")
        loss = loss + (class_loss.sum(1) / is_on.sum(1).clamp(min=1)).mean()
        set_learning_rate(optimizer, learning_rate(_OPTIMIZER, step, steps))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return detector.eval()
