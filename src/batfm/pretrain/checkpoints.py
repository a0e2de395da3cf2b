"""Keep a run's schedule: log, validate and save when due, resume exactly, and stop on request."""

from dataclasses import dataclass, field
from typing import Any

import torch
from lightning import Callback

from batfm.pretrain.callbacks.health import Diverged
from batfm.pretrain.callbacks.logs import RunLogger
from batfm.pretrain.config import TrainConfig
from batfm.pretrain.engine.fsdp import whole
from batfm.pretrain.engine.interruption import catch_signals, stop_requested
from batfm.pretrain.preflight import RunData
from batfm.pretrain.run_files import record_query_dimensions
from batfm.runs.checkpoint import write_checkpoint
from batfm.runs.folder import PROBE_SCORE, Run, has_stalled, since_best


@dataclass(eq=False)
class Checkpoints(Callback):
    """A step is saved as the next one starts, when its validation, probe and logs are all done.

    A signal to any rank stops them all at one step.
    """

    settings: TrainConfig
    data: RunData
    logger: RunLogger
    step: int  # finished, counting those before a resume
    is_interrupted: bool = False
    _is_due: bool = False
    _is_best: bool = False
    _scores: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._run, self._saved, self._first = Run(self.settings.out), self.step, self.step
        self._scores = self._run.probe_scores(self.step)

    def on_fit_start(self, trainer: Any, module: Any) -> None:
        """Set Lightning's counters. A resumed run's first epoch is the rest of the stopped one."""
        loop, epoch = trainer.fit_loop.epoch_loop, self.step // self.data.steps_per_epoch
        loop.automatic_optimization.optim_progress.optimizer.step.total.completed = self.step
        loop._batches_that_stepped = self.step  # the loggers' step
        trainer.fit_loop.epoch_progress.increment_by(epoch)
        trainer.datamodule.finishes_epoch = True

    def on_train_start(self, *_: Any) -> None:
        catch_signals()  # in place of Lightning's handler, which stops without saving

    def on_train_batch_start(self, trainer: Any, module: Any, batch: Any, batch_idx: int) -> None:
        if batch_idx % trainer.accumulate_grad_batches:
            return
        self._finish_step(trainer, module)
        limits, step = self.settings.trainer, self.step + 1
        self._is_due = step % limits.checkpoint_every_steps == 0
        periods = [limits.log_every_steps, *self.data.scoring_periods]
        is_logged = step in (1, trainer.max_steps) or any(step % n == 0 for n in periods)
        trainer.log_every_n_steps = int(is_logged or self._is_due)

    def on_train_batch_end(self, trainer: Any, module: Any, *_: Any) -> None:
        if trainer.global_step == self.step:
            return
        self.step = trainer.global_step
        if self.step == self._first + 1 and trainer.is_global_zero:
            record_query_dimensions(self._run, module.latest["queries"].shape[1])
        if self.step == trainer.max_steps:
            trainer.should_stop, trainer.check_val_every_n_epoch = True, 1  # so it validates
        elif trainer.strategy.reduce_boolean_decision(stop_requested(), all=False):
            trainer.should_stop = self.is_interrupted = True
            if not trainer.is_last_batch:
                trainer.limit_val_batches = 0

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        probe = self.data.probe
        if probe and probe.scored_step == self.step:
            self._scores.append(float(trainer.callback_metrics[PROBE_SCORE]))
            self._is_best = since_best(self._scores) == 0
            trainer.should_stop |= has_stalled(self._scores, self.settings.probe.patience)

    def on_train_end(self, trainer: Any, module: Any) -> None:
        self._is_due = True
        self._finish_step(trainer, module)

    def on_save_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint |= self.data.about(self.settings)
        # The next batch may have been fetched already.
        batches = trainer.global_step * trainer.accumulate_grad_batches
        checkpoint[type(trainer.datamodule).__qualname__] = {"batches": batches}

    def _finish_step(self, trainer: Any, module: Any) -> None:
        self.logger.write_row()
        if self.step == self._saved or not (self._is_due or self._is_best):
            return
        finite = [whole(tensor).isfinite().all() for tensor in module.state_dict().values()]
        if not trainer.strategy.reduce_boolean_decision(bool(torch.stack(finite).all())):
            raise Diverged(f"the loss became NaN or infinite by step {self.step}")
        if self._is_best:
            weights = module.whole_encoder().state_dict(prefix="encoder.")
            if trainer.is_global_zero:
                best = {"global_step": self.step, "state_dict": weights}
                write_checkpoint(self._run.best_checkpoint, self.data.about(self.settings) | best)
        trainer.save_checkpoint(self._run.checkpoint)  # so a resume never goes behind the best
        self._saved, self._is_best = self.step, False
