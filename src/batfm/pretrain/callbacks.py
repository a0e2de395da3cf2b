"""What happens around a step. Each callback is given the module after the step has counted.

They run in this order: measure, validate, probe, log, save. So a checkpoint is never ahead of
the logs, and a resumed run can drop whatever was logged after it.
"""

import math
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from torch.nn.utils import get_total_norm
from torch.utils.tensorboard import SummaryWriter

from batfm.errors import BatfmError
from batfm.evaluate.health import effective_rank, embedding_std
from batfm.formats.run import PROBE_SCORE, Run
from batfm.models.checkpoint import write_checkpoint
from batfm.pretrain.feed import Feed
from batfm.pretrain.interruption import catch_signals, stop_requested
from batfm.pretrain.method import Method
from batfm.pretrain.ranks import Ranks
from batfm.progress import Bar


@dataclass(frozen=True)
class Every:
    """Due every so many steps, and at the last."""

    steps: int

    def __call__(self, module: Method) -> bool:
        return module.step % self.steps == 0 or module.step == module.total_steps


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
            raise diverged(module, self.run)
        queries = module.gathered(module.latest["queries"]).cpu()
        self.row["ssl_emb_std"] = embedding_std(queries)
        self.row["ssl_effective_rank"] = effective_rank(queries)
        self.row["lr"] = module.lr


def diverged(module: Method, run: Run) -> BatfmError:
    kept = f"the last good checkpoint is {run.checkpoint}"
    return BatfmError(
        f"the loss became NaN or infinite by step {module.step}; "
        f"{kept if run.checkpoint.exists() else 'no checkpoint had been written yet'}. "
        "Start a new run with a lower optimizer.lr"
    )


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


@dataclass(eq=False)
class Checkpoints(Callback):
    """Saves on schedule and at each best probe.

    It saves and stops all ranks at one step when any has been signalled, or patience has run out.
    """

    row: dict[str, float]
    due: Every
    patience: int | None
    run: Run
    about: dict[str, Any]
    ranks: Ranks

    def on_train_start(self, *_: Any) -> None:
        catch_signals()  # in place of Lightning's handler, which stops one rank, unsaved

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        is_probed = PROBE_SCORE in self.row  # on the first rank alone
        since_best = self.run.probes_since_best(module.step) if is_probed else None
        gives_up = is_probed and self.run.is_out_of_patience(module.step, self.patience)
        trainer.should_stop = self.ranks.any(stop_requested() or gives_up)
        is_due = self.due(module) or trainer.should_stop
        if since_best == 0:
            self._save(
                self.run.best_checkpoint, module, module.encoder.state_dict(prefix="encoder.")
            )
        if self.ranks.rank == 0 and (is_due or since_best == 0):  # a resume never goes behind it
            optimizer = module.optimizer.state_dict()
            self._save(self.run.checkpoint, module, module.state_dict(), optimizer=optimizer)
        if is_due:
            self.ranks.any()

    def _save(self, path: Path, module: Method, state: dict[str, Any], **more: Any) -> None:
        if not _all_finite(state.values()):
            raise diverged(module, self.run)
        write_checkpoint(
            path, self.about | {"global_step": module.step, "state_dict": state} | more
        )


def _all_finite(tensors: Iterable[torch.Tensor]) -> bool:
    return bool(torch.stack([tensor.isfinite().all() for tensor in tensors]).all())
