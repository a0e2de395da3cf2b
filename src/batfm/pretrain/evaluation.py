"""The callbacks that score the encoder as it trains."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from lightning import Callback, Trainer

from batfm.errors import BatfmError
from batfm.evaluate.labelled import LabelledSet
from batfm.evaluate.probe import Embeddings, embed_labelled, score_probe
from batfm.formats.run import Run
from batfm.pretrain.callbacks import Every
from batfm.pretrain.data import Pairs
from batfm.pretrain.interruption import stop_requested
from batfm.pretrain.moco import MoCo
from batfm.pretrain.ranks import Ranks
from batfm.progress import say, track
from batfm.storage.atomic import write_json
from batfm.storage.ledger import LEDGER_NAME


@dataclass(eq=False)
class Validation(Callback):
    """The same patches and views each time."""

    row: dict[str, float]
    due: Every
    pairs: Pairs
    samples: int
    ranks: Ranks

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        if not self.due(module):
            return
        if trainer.is_global_zero:
            steps = min(math.ceil(self.samples / self.pairs.batch_size), self.pairs.steps_per_epoch)
            batches = track(map(self.pairs.batch, range(steps)), "Validating", steps)
            loss, top1 = module.validation_loss(self.pairs, batches)
            if math.isfinite(loss):
                self.row |= {"val_loss": loss, "val_contrastive_top1": top1}
        self.ranks.any()


@dataclass(eq=False)
class LinearProbe(Callback):
    """Every rank embeds a share. Days of training outweigh one score, so a failure is only told."""

    row: dict[str, float]
    due: Every
    labelled: LabelledSet
    folds: int
    run: Run
    ranks: Ranks

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        if not self.due(module):
            return
        try:
            found = self._embed(module)
            if trainer.is_global_zero:
                trained_on = module.encoder.trained_on
                self._log(module.step, score_probe(found, self.labelled, self.folds, trained_on))
        except BatfmError as error:
            say(f"There is no probe at step {module.step}: {error}")

    def _embed(self, module: MoCo) -> Embeddings:
        ranks, failure = self.ranks, None
        if ranks.world_size > 1:  # BatchNorm's statistics, as the next step would send them
            for buffer in module.encoder.buffers():
                torch.distributed.broadcast(buffer, 0)
        log = self.run.probe_log(module.step)
        ledger = log.with_suffix(f".rank-{ranks.rank}" * bool(ranks.rank) + f".{LEDGER_NAME}")
        share = slice(ranks.rank, None, ranks.world_size)

        def should_stop() -> bool:
            return stop_requested() and module.step < module.total_steps

        try:
            found = embed_labelled(module.encoder, self.labelled, ledger, None, share, should_stop)
            if should_stop():
                raise BatfmError("the job was told to stop")
        except BatfmError as error:
            failure = error
        if ranks.any(failure is not None):
            raise failure or BatfmError("another rank could not finish its share")
        return Embeddings(*map(ranks.sum, found))

    def _log(self, step: int, result: dict[str, Any]) -> None:
        write_json(self.run.probe_log(step), {**result, "step": step})
        for key in ("accuracy", "balanced_accuracy", "recordings", "in_training_shards"):
            self.row[f"probe_{key}"] = result[key]
        say(
            f"Probe at step {step}: balanced accuracy {result['balanced_accuracy']:.3f}, "
            f"chance {result['chance']:.3f}; {result['in_training_shards']} of its "
            f"{result['recordings']} recordings are also in the training shards"
        )
