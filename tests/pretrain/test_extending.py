"""Callbacks, loggers, methods, backbones and augmentations by class path, and other starts."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import torch
from helpers import assert_same_weights, checkpoint, cli, read_csv, tiny

import batfm
from batfm.pretrain.config import load_config

HERE = Path(__file__).parent


@pytest.fixture(autouse=True)
def extensions(monkeypatch):
    monkeypatch.syspath_prepend(HERE)


def test_a_config_adds_one_of_each(shards, tmp_path):
    shutil.copy(HERE / "extensions.py", tmp_path / "mine.py")
    (tmp_path / "c.yaml").write_text(f"""
extends: laptop
method: mine.Barlow
method_args: {{width: 24}}
model: {{backbone: mine.Small, backbone_args: {{width: 12}}}}
data: {{shards: {shards.folder}, val_shards: {shards.folder}, batch_size: 16, val_samples: 16}}
augment:
  extra:
    - {{class_path: mine.Darken, init_args: {{most: 5e-1}}}}
trainer:
  max_steps: 3
  accumulate_grad_batches: 2
  callbacks:
    - {{class_path: mine.Hooks, init_args: {{path: hooks.json}}}}
    - lightning.pytorch.callbacks.ModelCheckpoint
  loggers:
    - class_path: lightning.pytorch.loggers.CSVLogger
      init_args: {{save_dir: logs, name: "", version: ""}}
""")
    assert (done := cli("train", "c.yaml", cwd=tmp_path)).returncode == 0, done.stderr
    seen = json.loads((tmp_path / "hooks.json").read_text())
    assert seen[:7] == [*(["backward", n // 2] for n in range(6)), ["validation", 3]]
    assert ["checkpoint", 3] in seen
    run = batfm.Run(tmp_path / "runs" / "c")
    stock = [float(row["loss"]) for row in read_csv(tmp_path / "logs/metrics.csv") if row["loss"]]
    assert stock == [row["loss"] for row in run.read_metrics()] and len(stock) == 2
    assert checkpoint(run)["state_dict"]["head.weight"].shape[0] == 24
    assert checkpoint(run)["state_dict"]["encoder.backbone.0.weight"].shape[0] == 12
    assert run.read_facts()["query_dimensions"] == 24 and len(list(tmp_path.rglob("*.ckpt"))) == 2


def test_an_extra_augmentation_acts_and_resumes_exactly(shards, tmp_path):
    extra = "augment.extra=[{class_path: extensions.Darken, init_args: {most: 0.9}}]"
    frozen = "optimizer.warmup_steps=0", "trainer.checkpoint_every_steps=2", "trainer.max_steps=4"
    stops = "trainer.callbacks={class_path: extensions.StopAt, init_args: {step: 2}}"
    plain = batfm.train("laptop", *tiny(shards, tmp_path / "plain"), *frozen)
    whole = batfm.train("laptop", *tiny(shards, tmp_path / "whole"), *frozen, extra)
    for more, step in (([stops], 2), ([], 4)):
        parts = batfm.train("laptop", *tiny(shards, tmp_path / "parts"), *frozen, extra, *more)
        assert checkpoint(parts)["global_step"] == step
    assert_same_weights(parts, whole)
    assert plain.read_metrics()[0]["loss"] != whole.read_metrics()[0]["loss"]


def test_a_copied_run_or_model_imports_nothing(shards, survey, tmp_path, monkeypatch):
    own = "model.backbone=extensions.Small", "method=extensions.Barlow", "method_args={width: 8}"
    run = batfm.train("laptop", *tiny(shards, tmp_path / "run"), *own, "trainer.max_steps=1")
    monkeypatch.setenv("BATFM_TRUST", "other.Net, extensions.Small")
    export, head = batfm.export(run, tmp_path / "model"), batfm.fit(run, survey, tmp_path / "head")
    assert batfm.load(export).digest() == batfm.load(run).digest()

    monkeypatch.delenv("BATFM_TRUST")
    monkeypatch.delitem(sys.modules, "extensions")
    (bare := tmp_path / "bare.yaml").write_text(f"out: {run.folder}\ndata.shards: {shards.folder}")
    for use in (
        lambda: batfm.load(run),
        lambda: batfm.load(export),
        lambda: batfm.predict(head, survey, tmp_path / "p.csv"),
        lambda: batfm.train("laptop", *tiny(shards, tmp_path / "next"), f"model.init={export}"),
    ):
        with pytest.raises(batfm.BatfmError, match=r"BATFM_TRUST=extensions\.Small"):
            use()
    with pytest.raises(batfm.BatfmError, match=r"differ from it: method \(extensions\.Barlow"):
        batfm.train(bare)
    assert "extensions" not in sys.modules


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("model.backbone_args={checkpoint_path: x.pth}", "for a backbone that a class path names"),
        ("method=byol", "must be moco, simclr"),
        ("method=nowhere.Mine", "cannot import nowhere.Mine"),
        ("method=extensions.Small", "not a subclass of Method"),
        ("trainer.callbacks=extensions.Dump", "cannot build extensions.Dump.*folder"),
        ("trainer.loggers=[{init_args: {}}]", "class_path"),
        ("trainer.loggers=[{", "not a valid YAML list"),
    ],
)
def test_a_bad_class_path_is_named_before_a_run_starts(shards, tmp_path, setting, cause):
    with pytest.raises(batfm.BatfmError, match=cause):
        batfm.train("laptop", *tiny(shards, tmp_path), setting)
    assert not (tmp_path / "run.json").exists()


@pytest.mark.parametrize("method", ["simclr", "dino", "vicreg"])
def test_lightlys_methods_learn_and_validation_changes_nothing(shards, tmp_path, method):
    settings = f"method={method}", "trainer.max_steps=60", "trainer.log_every_steps=2"
    val = f"data.val_shards={shards.folder}", "data.val_samples=32"
    run = batfm.train("laptop", *tiny(shards, tmp_path / "val"), *settings, *val)
    assert_same_weights(run, batfm.train("laptop", *tiny(shards, tmp_path / "plain"), *settings))
    losses = [row["loss"] for row in run.read_metrics()]
    assert sum(losses[-5:]) < 0.95 * sum(losses[:5]) and run.read_metrics()[-1]["val_loss"] > 0
    assert batfm.diagnose(run).verdict != "collapse"


def test_a_run_starts_from_any_model_and_a_mismatch_is_named(run, survey, shards, tmp_path):
    other = batfm.shard(batfm.simulate(tmp_path / "sim", 20, seed=5, duration_s=1), tmp_path / "s")
    still = "optimizer.lr=1e-12", "trainer.max_steps=1"
    for n, model in enumerate([run.folder, run.checkpoint, batfm.export(run, tmp_path / "model")]):
        new = batfm.train("laptop", *tiny(other, tmp_path / str(n)), *still, f"model.init={model}")
        ours, theirs = (dict(batfm.load(x).named_parameters()) for x in (new, run))
        torch.testing.assert_close(ours, theirs)
    again = batfm.train(tmp_path / "0" / "config.yaml", "trainer.max_steps=2")
    assert len(batfm.load(again).trained_on) == 60 + 20

    fine = batfm.shard(survey, tmp_path / "fine", grid="hop_s=0.001")
    for data, change, cause in (
        (shards, "model.window=48", r"front end.*set model\.window=64$"),
        (fine, "seed=0", "grid mismatch: the model has"),
    ):
        with pytest.raises(batfm.BatfmError, match=cause):
            batfm.train("laptop", *tiny(data, tmp_path / "no"), change, f"model.init={run.folder}")


def test_arguments_keep_their_types_through_a_slurm_jobs_json():
    spec = "trainer.callbacks=[{class_path: a.B, init_args: {x: 1e-3, y: [1, b], z: {k: true}}}]"
    settings = load_config("laptop", spec)
    assert type(settings).model_validate_json(settings.model_dump_json()) == settings
    assert settings.trainer.callbacks[0].init_args == {"x": 0.001, "y": [1, "b"], "z": {"k": True}}
