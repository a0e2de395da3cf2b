"""The gradient's norm, the metrics of collapse, and throughput."""

import math
import time
from typing import Any

from lightning import Callback, Trainer
from torch.nn.functional import normalize
from torch.nn.utils import get_total_norm

from batfm.errors import BatfmError
from batfm.pretrain.callbacks.collapse import effective_rank, embedding_std
from batfm.pretrain.engine.fsdp import whole
from batfm.pretrain.methods.method import is_logged


class Diverged(BatfmError):
    """The loss, a gradient or a weight is not finite."""


class Health(Callback):
    """Logs the signs of collapse, instability and a starved device, on the Trainer's logged steps.

    It stops a run whose loss is not finite. Such a loss spoils the weights, so no later check can
    miss it.
    """

    def on_before_optimizer_step(self, trainer: Trainer, module: Any, optimizer: Any) -> None:
        """Here the gradients are averaged over the ranks, unscaled, and not yet clipped."""
        if not is_logged(trainer, trainer.global_step + 1):
            return
        gradients = [weight.grad for weight in module.parameters() if weight.grad is not None]
        norm = float(whole(get_total_norm(gradients)))
        loss = float(module.gathered(module.latest["loss"][None]).mean())
        may_overflow = trainer.precision == "16-mixed"  # its scaler then skips the step
        if not math.isfinite(loss) or not (math.isfinite(norm) or may_overflow):
            raise Diverged(f"the loss became NaN or infinite by step {trainer.global_step + 1}")
        queries = normalize(module.gathered(module.latest["queries"]).float().cpu())
        metrics = {"grad_norm": norm} if math.isfinite(norm) else {}
        metrics["ssl_emb_std"] = embedding_std(queries)
        metrics["ssl_effective_rank"] = effective_rank(queries)
        module.log_dict(metrics | {"lr": module.lr})

    def on_train_start(self, *_: Any) -> None:
        self._since = self._batch_ended = time.perf_counter()
        self._batches, self._has_paused = 0, True

    def on_train_epoch_start(self, *_: Any) -> None:
        self._has_paused = True  # for any validation or probe

    def on_save_checkpoint(self, *_: Any) -> None:
        self._has_paused = True

    def on_train_batch_start(self, trainer: Any, *_: Any) -> None:
        if self._has_paused:
            gap_s = time.perf_counter() - self._batch_ended
            self._since += max(gap_s - trainer.datamodule.feed.fetching_s, 0)
        self._has_paused = False

    def on_train_batch_end(self, trainer: Any, module: Any, *arguments: Any) -> None:
        """Rates are over the steps since the last logged one."""
        self._batches += 1
        data, batch_idx = trainer.datamodule, arguments[-1]
        ends_step = (batch_idx + 1) % trainer.accumulate_grad_batches == 0
        if ends_step and is_logged(trainer, trainer.global_step):
            waiting_s, total_s = data.feed.take_waiting_s(), time.perf_counter() - self._since
            rate = self._batches * data.pairs.batch_size / total_s
            module.log_dict({"samples_per_s": rate, "data_wait_share": waiting_s / total_s})
            self._batches, self._since = 0, time.perf_counter()
        self._batch_ended = time.perf_counter()
