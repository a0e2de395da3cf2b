"""Save the run, and stop it on request."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer

from batfm.pretrain.callbacks.health import divergence_error
from batfm.pretrain.callbacks.schedule import Every
from batfm.pretrain.engine.interruption import catch_signals, stop_requested
from batfm.pretrain.engine.ranks import Ranks
from batfm.pretrain.methods.method import Method
from batfm.runs.checkpoint import write_checkpoint
from batfm.runs.folder import PROBE_SCORE, Run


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
            raise divergence_error(module, self.run)
        write_checkpoint(
            path, self.about | {"global_step": module.step, "state_dict": state} | more
        )


def _all_finite(tensors: Iterable[torch.Tensor]) -> bool:
    return bool(torch.stack([tensor.isfinite().all() for tensor in tensors]).all())
