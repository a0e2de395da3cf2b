"""The optimiser, and the learning rate as a pure function of the step."""

from typing import Annotated, Any, Literal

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
    module: nn.Module, config: OptimizerConfig, stored: dict[str, Any] | None
) -> torch.optim.Optimizer:
    trained = [p for p in module.parameters() if p.requires_grad]
    groups = [
        {"params": [p for p in trained if p.ndim > 1], "weight_decay": config.weight_decay},
        {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0.0},
    ]
    lr = torch.tensor(config.lr, device=trained[0].device)  # a CUDA graph would freeze a number
    if config.name == "sgd":
        optimizer: torch.optim.Optimizer = torch.optim.SGD(groups, lr, config.momentum, fused=True)
    else:
        betas = config.momentum, 0.999
        optimizer = torch.optim.AdamW(groups, lr, betas, fused=True, capturable=lr.is_cuda)
    if stored:  # its groups are for the device that saved it
        optimizer.load_state_dict(optimizer.state_dict() | {"state": stored["state"]})
    return optimizer


def learning_rate(config: OptimizerConfig, step: int, total_steps: int) -> float:
    warmup = min(config.warmup_steps, total_steps // 10)
    # Lightly's schedule is zero at its last step, which would waste that step.
    return cosine_warmup_schedule(step, total_steps + 1, config.lr, 0, warmup, 0)


def set_learning_rate(optimizer: torch.optim.Optimizer, rate: float) -> None:
    """In place, since `build_optimizer` made each group's rate a tensor."""
    for group in optimizer.param_groups:
        group["lr"].fill_(rate)
