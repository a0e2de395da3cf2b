"""The loss, the gradient's norm and the metrics of collapse."""

import math
from dataclasses import dataclass
from typing import Any

from lightning import Callback, Trainer
from torch.nn.utils import get_total_norm

from batfm.errors import BatfmError
from batfm.pretrain.callbacks.collapse import effective_rank, embedding_std
from batfm.pretrain.callbacks.schedule import Every
from batfm.pretrain.methods.method import Method
from batfm.runs.folder import Run


@dataclass(eq=False)
class Health(Callback):
    """Starts the step's row when one is due, and stops a run whose loss is not finite.

    A NaN loss makes the gradient and then the weights NaN, so no later check can miss it.
    """

    row: dict[str, float]
    schedules: list[Every]
    run: Run

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        self.row.clear()
        if module.step > 1 and not any(schedule(module) for schedule in self.schedules):
            return
        for key, value in module.latest.items():
            if key != "queries":
                self.row[key] = float(module.gathered(value[None]).mean())
        self.row["grad_norm"] = float(get_total_norm(module.gradients()))
        if not all(map(math.isfinite, self.row.values())):
            raise divergence_error(module, self.run)
        queries = module.gathered(module.latest["queries"]).cpu()
        self.row["ssl_emb_std"] = embedding_std(queries)
        self.row["ssl_effective_rank"] = effective_rank(queries)
        self.row["lr"] = module.lr


def divergence_error(module: Method, run: Run) -> BatfmError:
    kept = f"the last good checkpoint is {run.checkpoint}"
    return BatfmError(
        f"the loss became NaN or infinite by step {module.step}; "
        f"{kept if run.checkpoint.exists() else 'no checkpoint had been written yet'}. "
        "Start a new run with a lower optimizer.lr"
    )
