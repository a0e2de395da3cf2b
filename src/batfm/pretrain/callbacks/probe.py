"""The callback that scores the encoder on labelled recordings as it trains."""

import io
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from lightning import Callback, Trainer
from pydantic import Field, PositiveInt

from batfm.config.sections import FullPath, Section, validate
from batfm.embedding.embedder import Embedding
from batfm.errors import BadRecording, BatfmError
from batfm.evaluate.comparison import score_probe
from batfm.evaluate.features import Features, baseline_encoders, features_of, probe_embedder
from batfm.evaluate.tasks import probe_set
from batfm.labels.folds import FOLDS
from batfm.manifests.inputs import Inputs, reading_threads
from batfm.manifests.ledger import LEDGER_NAME, Ledger, Results, announce_skipped
from batfm.manifests.manifest import Entry
from batfm.models.encoder import Encoder
from batfm.pretrain.engine.interruption import stop_requested
from batfm.progress import say, track
from batfm.runs.folder import Run
from batfm.spectrogram.grid import AnyGrid
from batfm.spectrogram.source import open_source
from batfm.storage.atomic import PathLike
from batfm.storage.versioned import write_versioned

_TRIED_FILES = 50


class ProbeConfig(Section):
    manifest: FullPath | None = None
    """Labelled recordings. Without them there is no periodic probe."""
    target: str = "label"
    """The manifest key to predict."""
    group_by: str | None = None
    """The key whose values stay on one side of the split. By default `group`, else site-night."""
    every_epochs: PositiveInt = 10
    """The last step is probed too."""
    folds: Annotated[int, Field(ge=1, le=FOLDS)] = 1
    """How many of the five grouped 80/20 splits to pool."""
    baselines: bool = True
    """Score the three baselines too, at the first and last probes."""
    patience: PositiveInt | None = None
    """Stop the run after this many probes in a row with no new best."""


class Probe(Callback):
    """Logs `probe_balanced_accuracy` and its companions at the ends of epochs, and of the run.

    Every rank embeds a share. A probe that fails is reported, and the training goes on.

    Args:
        manifest: Labelled recordings.
        every_epochs: With 1, stock callbacks find the score at every epoch's end.
        out: A folder, under whose `probes` each whole result is written.
        settings: `target`, `group_by`, `folds` and `baselines`, as in the `probe` section.
    """

    def __init__(
        self,
        manifest: PathLike,
        *,
        every_epochs: int = 1,
        out: PathLike | None = None,
        **settings: Any,
    ) -> None:
        given = {"manifest": manifest, "every_epochs": every_epochs, **settings}
        self.config = config = validate(ProbeConfig, given)
        if config.patience:
            raise BatfmError("a Probe has no patience; monitor it with Lightning's EarlyStopping")
        self.probed = probe_set(Inputs(manifest), config.target, config.group_by)
        self.scored_step: int | None = None  # of the latest probe that succeeded
        self._run = Run(Path(out)) if out else None

    def check_grid(self, grid: AnyGrid) -> None:
        entries = self.probed.entries
        for entry in entries[:: len(entries) // _TRIED_FILES + 1]:
            try:
                with open_source(entry, grid) as source:
                    next(source.spectrogram())
                return
            except BadRecording as error:
                cause = f"{entry.path}: {error}"
        raise BatfmError(f"probe.manifest has no recording that this run can use; {cause}")

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        epochs, every = trainer.current_epoch + 1, self.config.every_epochs
        is_last = trainer.global_step >= module.total_steps
        if not (is_last or (trainer.is_last_batch and epochs % every == 0)):
            return
        try:
            encoder, step = module.whole_encoder(), trainer.global_step
            # They do not change, so the probes between the first and the last go without.
            has_baselines = self.config.baselines and (is_last or epochs == every)
            baselines, missing = _baselines(trainer, encoder) if has_baselines else ({}, {})
            found = self._features(trainer, encoder, baselines, may_stop=not is_last)
        except BatfmError as error:
            return say(f"There is no probe at step {trainer.global_step}: {error}")
        metrics = self._score(found, encoder, step, missing) if trainer.is_global_zero else {}
        if metrics := trainer.strategy.broadcast(metrics):
            module.log_dict(metrics, sync_dist=True, reduce_fx="max")
            self.scored_step = step

    def _features(
        self, trainer: Trainer, encoder: Encoder, baselines: dict[str, Encoder], may_stop: bool
    ) -> Features:
        share, failure = self.probed.entries[trainer.global_rank :: trainer.world_size], None
        try:
            embedder = probe_embedder(encoder, baselines, self.probed, uses_cache=False)
            wanted = takewhile(lambda _: not (may_stop and stop_requested()), share)
            results = track(embedder.embed(wanted, reading_threads(share)), "Probing", len(share))
            good = self._readable(results, trainer)
            found = features_of(good, self.probed, encoder.dimensions, baselines)
            if may_stop and stop_requested():
                raise BatfmError("the job was told to stop")
        except BatfmError as error:
            failure = error
        if trainer.strategy.reduce_boolean_decision(failure is not None, all=False):
            raise failure or BatfmError("another rank could not finish its share")
        for array in (*found.sets.values(), found.identities.view(np.int64), found.usable):
            ours = torch.from_numpy(array)
            ours.copy_(trainer.strategy.reduce(ours.to(encoder.device), reduce_op="sum"))
        return found

    def _readable(
        self, results: Results[Embedding], trainer: Trainer
    ) -> Iterator[tuple[Entry, Embedding]]:
        """The others go to a ledger beside the probe's result, one for each rank."""
        ledger, rank = Ledger(io.BytesIO()), trainer.global_rank
        yield from ledger.sift(results)
        if ledger.count and self._run:
            suffix = f".rank-{rank}.{LEDGER_NAME}" if rank else f".{LEDGER_NAME}"
            ledger.save(path := self._run.probe_log(trainer.global_step).with_suffix(suffix))
            announce_skipped(ledger.count, path)
        else:
            for name, cause in ledger:
                say(f"Skipped {name}: {cause}")

    def _score(
        self, found: Features, encoder: Encoder, step: int, missing: dict[str, str]
    ) -> dict[str, float]:
        try:
            result = score_probe(found, self.probed, self.config.folds, encoder.trained_on)
        except BatfmError as error:
            say(f"There is no probe at step {step}: {error}")
            return {}
        if self._run:
            more = {"missing_baselines": missing, "step": step, "model_id": encoder.model_id()}
            write_versioned(self._run.probe_log(step), result | more)
        say(
            f"Probe at step {step}: balanced accuracy {result['balanced_accuracy']:.3f}, "
            f"chance {result['chance']:.3f}; {result['in_training_shards']} of its "
            f"{result['recordings']} recordings are also in the training shards"
        )
        keys = ("accuracy", "balanced_accuracy", "recordings", "in_training_shards")
        metrics = {f"probe_{key}": float(result[key]) for key in keys}
        metrics["probe_knn_balanced_accuracy"] = result["knn"]["balanced_accuracy"]
        if result["recorder"]:
            metrics["probe_recorder_accuracy"] = result["recorder"]["balanced_accuracy"]
        return metrics


def _baselines(trainer: Trainer, encoder: Encoder) -> tuple[dict[str, Encoder], dict[str, str]]:
    found, missing = baseline_encoders(encoder)
    if trainer.strategy.reduce_boolean_decision("imagenet" in missing, all=False):
        found.pop("imagenet", None)
        missing.setdefault("imagenet", "another rank cannot get the ImageNet weights")
    return found, missing
