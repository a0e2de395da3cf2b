"""What needs CUDA. `scripts/gpu-check` runs these and the GPU benchmark."""

import os
import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
from helpers import checkpoint, first_steps, kill_when, logged_step, tiny

import batfm
from batfm.runs.folder import Run
from batfm.shards.noise import NoiseBank
from batfm.shards.reader import ShardReader

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
SETTINGS = ("trainer.accelerator=cuda", "data.workers=1")
LOGGED = ("trainer.precision=fp32", "trainer.log_every_steps=1")
COMPARED = 12  # steps of the preset's own schedule
# NCCL refuses two ranks on one GPU, and gloo takes CUDA tensors too.
ON_GLOO = """import sys, batfm, torch.distributed as d
join = d.init_process_group
d.init_process_group = lambda _, **more: join("gloo", **more)
batfm.train("laptop", *sys.argv[1:])"""


@pytest.fixture(autouse=True)
def full_precision(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")  # for the ranks


def curve(run, key="loss"):
    return [row[key] for row in Run(run).read_metrics()]


def train(shards, out, *more):
    settings = (*tiny(shards, out), *SETTINGS, *LOGGED, "trainer.max_steps=12")
    return batfm.train("laptop", *settings, *more).folder


def start(shards, out, *more):
    first_steps(COMPARED, *tiny(shards, out), *SETTINGS, *more)
    return out


def test_a_gpu_makes_the_views_that_a_cpu_makes(shards):
    patches = torch.from_numpy(ShardReader(shards).read(np.arange(16)))
    views = batfm.SpectrogramDualView(batfm.Policy(), NoiseBank(shards))
    gaps = (views(patches.cuda(), seed=0)[0].cpu() - views(patches, seed=0)[0]).abs()
    assert (gaps > 0.05).float().mean() < 1e-3  # rounding to whole levels may differ


@pytest.mark.parametrize(
    "extra",
    [[], ["optimizer.name=sgd", "model.front_end=plain"], ["trainer.compile=true"]],
    ids=["adamw", "sgd", "compiled"],
)
def test_graphs_train_as_a_cpu_does(shards, tmp_path, extra, capsys):
    graphed = start(shards, tmp_path / "gpu", *extra)
    assert "without" not in capsys.readouterr().err
    plain = start(shards, tmp_path / "cpu", *extra, "trainer.compile=no", "trainer.accelerator=cpu")
    assert curve(graphed) == pytest.approx(curve(plain), abs=0.03)
    assert curve(graphed, "grad_norm") == pytest.approx(curve(plain, "grad_norm"), rel=0.15)
    ours, theirs = (checkpoint(run)["state_dict"] for run in (graphed, plain))
    assert torch.equal(ours["queue.recordings"].cpu(), theirs["queue.recordings"])
    torch.testing.assert_close(ours["queue.keys"].cpu(), theirs["queue.keys"], atol=0.03, rtol=0)


def test_a_run_moves_between_gpu_and_cpu(survey, shards, tmp_path):
    more = (f"probe.manifest={survey}", f"data.val_shards={shards.folder}", "probe.every_epochs=1")
    for steps, accelerator in ((20, "cuda"), (22, "cpu"), (30, "cuda")):
        place = (f"trainer.max_steps={steps}", f"trainer.accelerator={accelerator}")
        assert logged_step(train(shards, tmp_path, *more, *place)) == steps
    on_gpu, on_cpu = (
        batfm.load(tmp_path, accelerator=accelerator, precision="fp32").embed(survey)
        for accelerator in ("cuda", "cpu")
    )
    np.testing.assert_allclose(on_gpu, on_cpu, atol=0.02 * abs(on_cpu).max())


def test_a_backbone_that_waits_on_the_host_trains_without_graphs(
    shards, tmp_path, monkeypatch, capsys
):
    forward = timm.models.ResNet.forward_features
    monkeypatch.setattr(
        timm.models.ResNet, "forward_features", lambda net, x: forward(net, x + 0 * x.max().item())
    )
    assert logged_step(train(shards, tmp_path)) == 12
    assert "without CUDA graphs" in capsys.readouterr().err


def test_two_ranks_with_graphs_train_as_two_on_a_cpu(shards, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    where = ["--master-addr=127.0.0.1", "--master-port=29618", "--no-python", sys.executable]
    code = ON_GLOO if torch.cuda.device_count() == 1 else ON_GLOO.replace('"gloo"', "_")
    command = [*torchrun, *where, "-c", code, *tiny(shards, tmp_path / "gpu"), *SETTINGS, *LOGGED]
    subprocess.run(command, check=True, timeout=200, env=os.environ | {"OMP_NUM_THREADS": "1"})
    on_cpu = ("train", "laptop", *tiny(shards, plain := tmp_path / "cpu"), *LOGGED)
    kill_when(lambda: logged_step(plain) >= COMPARED, *on_cpu, "trainer.devices=2")
    assert curve(tmp_path / "gpu")[:COMPARED] == pytest.approx(curve(plain)[:COMPARED], abs=0.03)


def test_the_doctor_times_a_gpu(shards, tmp_path, monkeypatch):
    monkeypatch.setattr("batfm.pretrain.doctor._STAGE_S", 0.2)
    found = batfm.doctor("laptop", *tiny(shards, tmp_path), "trainer.accelerator=cuda")
    assert found.device == torch.cuda.get_device_name() and found.rates["transfer"] > 0


@pytest.mark.parametrize(
    "method",
    [
        ("method=autoencoder", "autoencoder.perceptual=0.1", "autoencoder.perceptual_init=random"),
        ("method=data2vec", "model.backbone=test_vit", "model.vit_patch=8", "model.vit_depth=2"),
    ],
    ids=["autoencoder", "data2vec"],
)
def test_the_other_methods_learn_under_graphs(shards, tmp_path, method, capsys):
    losses = curve(train(shards, tmp_path, *method, "trainer.max_steps=40"))
    assert losses[-1] < losses[0] and "without" not in capsys.readouterr().err
