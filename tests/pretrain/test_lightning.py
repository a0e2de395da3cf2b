"""The module, the data and the callbacks in a user's own Trainer."""

import subprocess
import sys

import lightning
import pytest
import torch
from helpers import read_csv
from lightning.pytorch.callbacks import EarlyStopping, LambdaCallback, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger
from lightning.pytorch.plugins import MixedPrecision
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import batfm
from batfm.pretrain.callbacks.accelerate import compile_step
from batfm.pretrain.engine.graphs import ReplayedLoss

MODEL = {"backbone": "test_resnet", "input_size": 56}


def fit(shards, tmp_path, *callbacks, data=None, ckpt_path=None, **options):
    torch.manual_seed(0)
    module = batfm.MoCo(MODEL, head_hidden_dim=64)
    options = {"logger": False, "enable_checkpointing": None, "accelerator": "cpu"} | options
    trainer = lightning.Trainer(callbacks=list(callbacks), default_root_dir=tmp_path, **options)
    data = batfm.ShardDataModule(shards, **{"batch_size": 16} | (data or {}))
    trainer.fit(module, data, ckpt_path=ckpt_path)
    return trainer, module


def test_ten_steps_are_ten_and_reach_stock_loggers_and_checkpoints(shards, survey, tmp_path):
    loggers = [CSVLogger(tmp_path), TensorBoardLogger(tmp_path, "board")]
    trainer = lightning.Trainer(max_steps=10, logger=loggers, log_every_n_steps=5, devices=1)
    module = batfm.MoCo("resnet18")
    trainer.fit(module, batfm.ShardDataModule(shards, batch_size=4))
    *rows, last = read_csv(tmp_path / "lightning_logs" / "version_0" / "metrics.csv")
    assert trainer.global_step == 10 and int(module.queue.position) == 40
    assert [row["step"] for row in rows] == ["4", "9"] and all(float(row["loss"]) for row in rows)
    assert last["step"] == "9" and 0 < float(last["loss_epoch"]) < 10
    assert len(EventAccumulator(loggers[1].log_dir).Reload().Scalars("contrastive_top1")) == 2

    path = trainer.checkpoint_callback.best_model_path
    again = batfm.MoCo.load_from_checkpoint(path, map_location="cpu", weights_only=True)
    torch.testing.assert_close(again.state_dict(), module.cpu().state_dict())
    assert batfm.load(path).digest() == module.encoder.digest()
    assert batfm.load(path).grid == again.encoder.grid == shards.grid


def test_health_and_the_probe_drive_early_stopping(shards, survey, tmp_path):
    callbacks = batfm.Health(), batfm.Probe(survey, baselines=False)
    stopping = EarlyStopping("probe_balanced_accuracy", min_delta=1, patience=1, mode="max")
    best = ModelCheckpoint(monitor="val_loss")
    options = {"max_epochs": 9, "limit_train_batches": 3, "log_every_n_steps": 3}
    val = {"val_shards": shards, "val_samples": 32}
    trainer, _ = fit(shards, tmp_path, *callbacks, stopping, best, data=val, **options)
    assert trainer.global_step == 6 and best.best_model_score > 0
    logged = ("grad_norm", "ssl_emb_std", "ssl_effective_rank", "samples_per_s", "probe_accuracy")
    assert all(trainer.callback_metrics[key] > 0 for key in logged)


@pytest.mark.parametrize("accumulate", [1, 2])
def test_a_stock_checkpoint_resumes_to_the_same_bits(shards, tmp_path, accumulate):
    saves = ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=3, save_top_k=-1)
    options = {"max_steps": 8, "limit_train_batches": 4, "accumulate_grad_batches": accumulate}
    _, whole = fit(shards, tmp_path, saves, **options)
    for step in (3, 6):
        _, resumed = fit(shards, tmp_path, ckpt_path=tmp_path / f"step={step}.ckpt", **options)
        torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_gradients_that_a_graph_would_replay_train_alike(shards, tmp_path, is_compiled):
    """All but the capture itself, which needs a GPU."""
    calls = []

    def replay(trainer, module):
        module.replayed_loss = ReplayedLoss(module, module.graphs)
        if is_compiled:
            torch.compiler.reset()
            compile_step(module, backend="aot_eager", fullgraph=True)

    hooks = LambdaCallback(on_train_start=replay, on_after_backward=lambda *_: calls.append(1))
    options = {"max_steps": 3, "accumulate_grad_batches": 2, "gradient_clip_val": 1}
    (_, plain), (_, replayed) = (fit(shards, tmp_path, *x, **options) for x in ((), (hooks,)))
    slack = {"rtol": 0, "atol": 0.02} if is_compiled else {}
    torch.testing.assert_close(replayed.state_dict(), plain.state_dict(), **slack)
    assert len(calls) == 6


def test_fp16_logs_and_clips_the_true_gradient(shards, tmp_path):
    norms, clipped = [], []

    def measure(trainer, module, *_):
        gradients = [weight.grad for weight in module.parameters() if weight.grad is not None]
        clipped.append(float(torch.nn.utils.get_total_norm(gradients)))

    half = MixedPrecision("16-mixed", "cpu", torch.amp.GradScaler("cpu", init_scale=256))
    for plugins in ([], [half]):
        options = {"max_steps": 1, "log_every_n_steps": 1, "gradient_clip_val": 0.5}
        hooks = batfm.Health(), LambdaCallback(on_train_batch_end=measure)
        trainer, module = fit(shards, tmp_path, *hooks, plugins=plugins, **options)
        norms.append(float(trainer.callback_metrics["grad_norm"]))
    assert module.encoder.precision == "fp16" and norms[1] == pytest.approx(norms[0], rel=0.1)
    assert norms[0] > 1 and clipped == pytest.approx([0.5, 0.5], rel=0.01)


def test_a_module_of_ones_own_takes_the_data(shards, tmp_path):
    class Mine(lightning.LightningModule):
        def training_step(self, batch):
            shapes.extend(view.shape for view in self.trainer.datamodule.views(batch))

        def configure_optimizers(self):
            return None

    shapes, data = [], batfm.ShardDataModule(shards, batch_size=4)
    lightning.Trainer(max_epochs=1, limit_train_batches=1, barebones=True).fit(Mine(), data)
    assert shapes == [(4, 1, 224, 224)] * 2


def test_a_script_trains_on_two_ranks_and_compiles_with_spawned_workers(shards, tmp_path):
    (script := tmp_path / "script.py").write_text(f"""
import lightning, multiprocessing, torch, batfm
from batfm.pretrain.callbacks.accelerate import compile_step

class Compile(lightning.Callback):
    def on_train_start(self, trainer, module):
        compile_step(module, backend="eager")

if __name__ == "__main__":
    multiprocessing.set_start_method("spawn")
    trainer = lightning.Trainer(max_steps=2, accelerator="cpu", devices=2, callbacks=[Compile()])
    data = batfm.ShardDataModule({str(shards.folder)!r}, batch_size=8, workers=1)
    trainer.fit(module := batfm.MoCo({MODEL}, head_hidden_dim=64), data)
    assert trainer.world_size == 2 and int(module.queue.position) == 16
""")
    subprocess.run([sys.executable, script], cwd=tmp_path, check=True, timeout=300)
    assert batfm.load(next(tmp_path.rglob("*.ckpt"))).origin.step == 2
