"""A run folder's own logger, and its progress bar."""

import math
from contextlib import ExitStack
from typing import Any

from lightning import Callback, Trainer
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only
from torch.utils.tensorboard import SummaryWriter

from batfm.pretrain.methods.method import EPOCH_LOSS, is_logged
from batfm.progress import Bar
from batfm.runs.folder import Run


class RunLogger(Logger):
    """Gathers all that is logged at a step into one row, for `metrics.jsonl` and TensorBoard."""

    name, version = "lightning", ""  # where stock callbacks keep their files in the run folder

    def __init__(self, run: Run, world_size: int) -> None:
        super().__init__()
        self._run, self._world_size = run, world_size
        self._row: dict[str, float] = {}
        self._board: SummaryWriter | None = None

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """`config.yaml` holds them."""

    @rank_zero_only
    def log_metrics(self, metrics: dict[str, float], step: int | None = None) -> None:
        """Lightning counts steps from 0, and a row those that are finished."""
        self._row.setdefault("step", (step or 0) + 1)
        self._row |= {key: value for key, value in metrics.items() if math.isfinite(value)}

    def write_row(self) -> None:
        """Call it between steps."""
        row, self._row = self._row, {}
        row.pop(EPOCH_LOSS, None)  # after a resume, it would be of part of an epoch
        if "loss" not in row:
            return
        step, epoch = int(row.pop("step")), row.pop("epoch", 0)
        place = {"step": step, "epoch": epoch, "world_size": self._world_size}
        self._run.append_metrics(place | row)
        self._board = self._board or SummaryWriter(str(self._run.tensorboard), purge_step=step)
        for key, value in row.items():
            self._board.add_scalar(key, value, step)
        self._board.flush()

    def finalize(self, status: str) -> None:
        self.write_row()
        if self._board:
            self._board.close()


class Progress(Callback):
    def __init__(self) -> None:
        self._open = ExitStack()

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self._step = trainer.global_step
        bar = Bar("Training", trainer.max_steps, self._step, shown=trainer.is_global_zero)
        self._bar = self._open.enter_context(bar)

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if trainer.global_step > self._step:
            self._step, note = trainer.global_step, None
            if is_logged(trainer, self._step):
                loss, rate = (trainer.callback_metrics[key] for key in ("loss", "samples_per_s"))
                note = f"loss {loss:.3f}, {rate:.0f} pairs/s"
            self._bar.advance(note=note)

    def on_train_end(self, *_: Any) -> None:
        self._open.close()

    def on_exception(self, trainer: Trainer, module: Any, exception: BaseException) -> None:
        self._open.__exit__(type(exception), exception, None)
