"""The optimiser, and the learning rate as a pure function of the step."""

from typing import Annotated, Literal

import torch
from lightly.utils.scheduler import cosine_warmup_schedule
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import nn

from batfm.formats.config import Section


class OptimizerConfig(Section):
    name: Literal["adamw", "sgd"] = "adamw"
    """`adamw` or `sgd`."""
    lr: PositiveFloat = 0.001
    """The peak rate, after the warm-up. A cosine takes it to zero at the end of the run."""
    weight_decay: NonNegativeFloat = 0.05
    """Not applied to biases and normalisation weights."""
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    """SGD's momentum, or AdamW's first beta."""
    warmup_steps: NonNegativeInt = 1000
    """Steps of linear warm-up, at most a tenth of the run."""


def build_optimizer(module: nn.Module, config: OptimizerConfig) -> torch.optim.Optimizer:
    trained = [p for p in module.parameters() if p.requires_grad]
    groups = [
        {"params": [p for p in trained if p.ndim > 1], "weight_decay": config.weight_decay},
        {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0.0},
    ]
    if config.name == "sgd":
        return torch.optim.SGD(groups, config.lr, config.momentum, fused=True)
    return torch.optim.AdamW(groups, config.lr, (config.momentum, 0.999), fused=True)


def learning_rate(config: OptimizerConfig, step: int, total_steps: int) -> float:
    warmup = min(config.warmup_steps, total_steps // 10)
    # Lightly's schedule is zero at its last step, which would waste that step.
    return cosine_warmup_schedule(step, total_steps + 1, config.lr, 0, warmup, 0)
