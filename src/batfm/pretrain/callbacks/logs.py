"""Throughput, and the logs that each row of metrics goes to."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from lightning import Callback, Trainer
from torch.utils.tensorboard import SummaryWriter

from batfm.pretrain.data.feed import Feed
from batfm.progress import Bar
from batfm.runs.folder import Run


@dataclass(eq=False)
class Throughput(Callback):
    """Rates over the steps since the last row. Probes and checkpoints are not counted."""

    row: dict[str, float]
    feed: Feed
    _steps: int = 0

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        self._steps += 1
        if self.row:  # reading the loss has made the device finish its work
            total_s, waiting_s = self.feed.lap()
            self.row["samples_per_s"] = self._steps * module.pairs.batch_size / total_s
            self.row["data_wait_share"] = waiting_s / total_s
            self._steps = 0


@dataclass(eq=False)
class Logs(Callback):
    """Sends rows to `metrics.jsonl` and TensorBoard, and moves the progress bar."""

    row: dict[str, float]
    run: Run
    _open: ExitStack = field(default_factory=ExitStack)

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        if module.pairs.rank == 0:
            board = SummaryWriter(str(self.run.tensorboard), purge_step=module.step + 1)
            self._board = self._open.enter_context(board)
            self._bar = self._open.enter_context(Bar("Training", module.total_steps, module.step))

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        if module.pairs.rank:
            return
        note = None
        if self.row:
            epoch = (module.step - 1) // module.pairs.steps_per_epoch
            place = {"step": module.step, "epoch": epoch, "world_size": module.pairs.world_size}
            self.run.append_metrics(place | self.row)
            for key, value in self.row.items():
                self._board.add_scalar(key, value, module.step)
            self._board.flush()
            note = f"loss {self.row['loss']:.3f}, {self.row['samples_per_s']:.0f} pairs/s"
        self._bar.advance(note=note)

    def on_train_end(self, *_: Any) -> None:
        self._open.close()

    def on_exception(self, trainer: Trainer, module: Any, exception: BaseException) -> None:
        self._open.__exit__(type(exception), exception, None)
