"""The callbacks that score the encoder as it trains."""

import io
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from lightning import Callback, Trainer

from batfm.embedding.embedder import Embedding
from batfm.errors import BatfmError
from batfm.evaluate.features import Features, baseline_encoders, features_of, probe_embedder
from batfm.evaluate.probe import score_probe
from batfm.evaluate.tasks import ProbeSet
from batfm.manifests.inputs import reading_threads
from batfm.manifests.ledger import LEDGER_NAME, Ledger, Results, announce_skipped
from batfm.manifests.manifest import Entry
from batfm.models.encoder import Encoder
from batfm.pretrain.callbacks.schedule import Every
from batfm.pretrain.config import ProbeConfig
from batfm.pretrain.data.pairs import Pairs
from batfm.pretrain.engine.interruption import stop_requested
from batfm.pretrain.engine.ranks import Ranks
from batfm.pretrain.methods.method import Method
from batfm.progress import say, track
from batfm.runs.folder import Run
from batfm.storage.versioned import write_versioned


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
        if self.ranks.rank == 0:
            steps = min(math.ceil(self.samples / self.pairs.batch_size), self.pairs.steps_per_epoch)
            batches = track(map(self.pairs.batch, range(steps)), "Validating", steps)
            metrics = module.validate(self.pairs, batches)
            if math.isfinite(metrics["loss"]):
                self.row |= {f"val_{key}": value for key, value in metrics.items()}
        self.ranks.any()


@dataclass(eq=False)
class Probe(Callback):
    """Every rank embeds a share. A probe that fails is reported, and the training goes on."""

    row: dict[str, float]
    due: Every
    probed: ProbeSet
    config: ProbeConfig
    run: Run
    ranks: Ranks

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        if not self.due(module):
            return
        try:
            baselines, missing = self._baselines(module)
            found = self._features(module, baselines)
            if self.ranks.rank == 0:
                trained_on = module.encoder.trained_on
                result = score_probe(found, self.probed, self.config.folds, trained_on)
                self._log(module.step, result | {"missing_baselines": missing})
        except BatfmError as error:
            say(f"There is no probe at step {module.step}: {error}")

    def _baselines(self, module: Method) -> tuple[dict[str, Encoder], dict[str, str]]:
        """They do not change, so the probes in between go without."""
        if not self.config.baselines or self.due.steps < module.step < module.total_steps:
            return {}, {}
        found, missing = baseline_encoders(module.encoder)
        if self.ranks.any("imagenet" in missing):
            found.pop("imagenet", None)
            missing.setdefault("imagenet", "another rank cannot get the ImageNet weights")
        return found, missing

    def _features(self, module: Method, baselines: dict[str, Encoder]) -> Features:
        ranks, failure = self.ranks, None
        share = self.probed.entries[ranks.rank :: ranks.world_size]

        def should_stop() -> bool:
            return stop_requested() and module.step < module.total_steps

        try:
            embedder = probe_embedder(module.encoder, baselines, self.probed, uses_cache=False)
            wanted = takewhile(lambda _: not should_stop(), share)
            results = track(embedder.embed(wanted, reading_threads(share)), "Probing", len(share))
            good = self._readable(results, module.step)
            found = features_of(good, self.probed, module.encoder.dimensions, baselines)
            if should_stop():
                raise BatfmError("the job was told to stop")
        except BatfmError as error:
            failure = error
        if ranks.any(failure is not None):
            raise failure or BatfmError("another rank could not finish its share")
        for array in (*found.sets.values(), found.identities, found.usable):
            ranks.sum(array)
        return found

    def _readable(
        self, results: Results[Embedding], step: int
    ) -> Iterator[tuple[Entry, Embedding]]:
        """The others go to a ledger beside the probe's log, one for each rank."""
        ledger, rank = Ledger(io.BytesIO()), self.ranks.rank
        yield from ledger.sift(results)
        if ledger.count:
            suffix = f".rank-{rank}.{LEDGER_NAME}" if rank else f".{LEDGER_NAME}"
            ledger.save(path := self.run.probe_log(step).with_suffix(suffix))
            announce_skipped(ledger.count, path)

    def _log(self, step: int, result: dict[str, Any]) -> None:
        write_versioned(self.run.probe_log(step), {**result, "step": step})
        for key in ("accuracy", "balanced_accuracy", "recordings", "in_training_shards"):
            self.row[f"probe_{key}"] = result[key]
        self.row["probe_knn_balanced_accuracy"] = result["knn"]["balanced_accuracy"]
        if result["recorder"]:
            self.row["probe_recorder_accuracy"] = result["recorder"]["balanced_accuracy"]
        say(
            f"Probe at step {step}: balanced accuracy {result['balanced_accuracy']:.3f}, "
            f"chance {result['chance']:.3f}; {result['in_training_shards']} of its "
            f"{result['recordings']} recordings are also in the training shards"
        )
