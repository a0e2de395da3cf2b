"""What makes a step faster and leaves its arithmetic alone."""

import gc
from typing import Any

import torch
from lightning import Callback, Trainer

from batfm.allocator import keep_freed_memory
from batfm.config.class_paths import is_class_path
from batfm.pretrain.engine.graphs import Graphs, ReplayedLoss
from batfm.pretrain.methods.method import Method
from batfm.progress import say

_STEPS_TO_REPAY_TUNING = 1000
_STEPS_TO_REPAY_COMPILING = 10_000


class Accelerate(Callback):
    """Gives a Trainer the speed of `batfm train`. Every hook of Lightning's still runs.

    Args:
        compile: Use `torch.compile`. By default on a GPU, when 10,000 steps or more remain.
        cuda_graphs: On a GPU, replay the views and the forward and backward passes as CUDA graphs.
    """

    def __init__(self, compile: bool | None = None, cuda_graphs: bool = True) -> None:
        self.compile, self.cuda_graphs = compile, cuda_graphs

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self.apply(module, int(trainer.estimated_stepping_batches) - trainer.global_step)

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        module.graphs, module.replayed_loss = Graphs(enabled=False), None

    def apply(self, module: Method, steps: int) -> None:
        """The module must be on its device."""
        if module.on_gpu:
            gc.collect()  # an earlier run's graphs must not be freed in a capture or a worker
            torch.backends.cudnn.benchmark = self.compile or steps >= _STEPS_TO_REPAY_TUNING
        else:
            keep_freed_memory()
        if module.on_gpu and self.cuda_graphs and _can_replay(module):
            module.graphs = Graphs(enabled=True)
            module.replayed_loss = ReplayedLoss(module, module.graphs)
        repays = module.on_gpu and steps >= _STEPS_TO_REPAY_COMPILING
        if (repays if self.compile is None else self.compile) and _can_compile(module.device):
            if module.global_rank == 0:
                say("Compiling the step, which takes a few minutes the first time")
            compile_step(module)


def compile_step(module: Method, **options: Any) -> None:
    """Fuse the views and the networks. Probes go on running eagerly."""
    for owner, name in ((module.views.views, "render"), *((module, x) for x in module.compiled)):
        setattr(owner, name, torch.compile(getattr(owner, name), dynamic=False, **options))


def _can_replay(module: Method) -> bool:
    """A graph would freeze what a user's code draws on the host, and fp16's changing loss scale."""
    has_users_code = module.views.extra or is_class_path(module.encoder.config.backbone)
    is_plain = module.encoder.precision != "fp16" and not module.device_mesh
    return vars(type(module)).get("is_replayable", False) and is_plain and not has_users_code


def _can_compile(device: torch.device) -> bool:
    """Compute nodes often lack the C compiler or the Python headers that it needs."""
    try:
        torch.compile(lambda x: x + 1)(torch.ones(2, device=device))
    except torch._dynamo.exc.TorchDynamoException as error:
        say(f"Training without torch.compile, which fails here: {str(error).splitlines()[0]}")
        return False
    return True
