"""What a researcher might write, for the tests to name by class path."""

import json
from pathlib import Path

import torch
from lightly.loss import BarlowTwinsLoss
from lightning import Callback
from torch import nn

import batfm


class Dump(Callback):
    """Saves each rank's first gradients and last state."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def on_before_optimizer_step(self, trainer, module, optimizer):
        if trainer.global_step == 0:
            found = {k: w.grad.clone() for k, w in module.named_parameters() if w.grad is not None}
            torch.save(found, self.folder / f"gradients-{trainer.global_rank}.pt")

    def on_fit_end(self, trainer, module):
        torch.save(module.state_dict(), self.folder / f"state-{trainer.global_rank}.pt")


class Hooks(Callback):
    def __init__(self, path):
        self.path, self.seen = Path(path), []

    def on_before_backward(self, trainer, *_):
        self.seen.append(["backward", trainer.global_step])

    def on_validation_end(self, trainer, *_):
        self.seen.append(["validation", trainer.global_step])

    def on_save_checkpoint(self, trainer, *_):
        self.seen.append(["checkpoint", trainer.global_step])

    def on_fit_end(self, *_):
        self.path.write_text(json.dumps(self.seen))


class Small(nn.Sequential):
    """It has no BatchNorm, so a batch's gradient is the mean of its halves'."""

    def __init__(self, width=8):
        layers = nn.Conv2d(1, width, 5, 4), nn.GELU(), nn.Conv2d(width, width, 3, 2)
        super().__init__(*layers)


class Darken(nn.Module):
    def __init__(self, most):
        super().__init__()
        self.most = most

    def forward(self, views):
        return views * (1 - self.most * torch.rand(len(views), 1, 1, 1))


class Barlow(batfm.Method):
    def __init__(self, model, width, **shared):
        super().__init__(model, **shared)
        self.head, self.criterion = nn.Linear(self.encoder.dimensions, width), BarlowTwinsLoss()

    def loss_and_metrics(self, *views):
        first, second = self.project_together(views, self.encoder, self.head)
        return {"loss": self.criterion(first, second), "queries": first}


class StopAt(Callback):
    def __init__(self, step):
        self.step = step

    def on_train_batch_end(self, trainer, *_):
        trainer.should_stop |= trainer.global_step == self.step
