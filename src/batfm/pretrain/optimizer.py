"""The optimiser, and the learning rate as a pure function of the step."""

from typing import Annotated, Any, Literal

import numpy as np
import torch
from lightly.utils.scheduler import cosine_warmup_schedule
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import nn

from batfm.config.sections import Section


class OptimizerConfig(Section):
    name: Literal["adamw", "sgd"] = "adamw"
    """`adamw` or `sgd`."""
    lr: PositiveFloat = 0.002
    """The peak rate, after the warm-up. A cosine takes it to zero at the end of the run."""
    weight_decay: NonNegativeFloat = 0.05
    """Not applied to biases and normalisation weights."""
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    """SGD's momentum, or AdamW's first beta."""
    warmup_steps: NonNegativeInt = 1000
    """Steps of linear warm-up, at most a tenth of the run."""


def build_optimizer(
    module: nn.Module, config: OptimizerConfig, fused: bool = True
) -> torch.optim.Optimizer:
    trained = [p for p in module.parameters() if p.requires_grad]
    groups = [
        {"params": [p for p in trained if p.ndim > 1], "weight_decay": config.weight_decay},
        {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0.0},
    ]
    optimizer: torch.optim.Optimizer
    if config.name == "sgd":
        optimizer = torch.optim.SGD(groups, config.lr, config.momentum, fused=fused or None)
    else:
        betas = config.momentum, 0.999
        optimizer = torch.optim.AdamW(groups, config.lr, betas, fused=fused or None)
    optimizer.register_load_state_dict_pre_hook(_with_own_groups)
    return optimizer


def _with_own_groups(optimizer: torch.optim.Optimizer, stored: dict[str, Any]) -> dict[str, Any]:
    """The stored groups suit the device and precision that saved them."""
    return optimizer.state_dict() | {"state": stored["state"]}


def learning_rate(config: OptimizerConfig, step: int, total_steps: int) -> float:
    warmup = min(config.warmup_steps, total_steps // 10)
    # Lightly's schedule is zero at its last step, which would waste that step.
    return cosine_warmup_schedule(step, total_steps + 1, config.lr, 0, warmup, 0)


def set_learning_rate(optimizer: torch.optim.Optimizer, rate: float) -> None:
    """Rounded to float32, so that a stored run goes on with the rates that it began with."""
    for group in optimizer.param_groups:
        group["lr"] = float(np.float32(rate))
