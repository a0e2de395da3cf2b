import pytest
import torch
from helpers import assert_same_weights, checkpoint, cli, kill_when, logged_step, tiny

import batfm
from batfm.pretrain.config import load_config
from batfm.pretrain.preflight import open_data
from batfm.pretrain.train import build_module

PERCEPTUAL = (
    *("autoencoder.perceptual=0.1", "autoencoder.perceptual_backbone=test_resnet"),
    "autoencoder.perceptual_init=random",
)


def build(shards, *settings):
    config = load_config("autoencoder", *tiny(shards, "unused"), *settings)
    module = build_module(config, open_data(config, 1))
    module.configure_optimizers()
    return module


def test_it_learns_resumes_exactly_and_is_a_model(shards, survey, tmp_path):
    whole, killed = tmp_path / "whole", tmp_path / "killed"
    settings = (*PERCEPTUAL, "trainer.max_steps=50", "trainer.checkpoint_every_steps=7")
    settings += (f"data.val_shards={shards.folder}",)
    run = batfm.train("autoencoder", *tiny(shards, whole), *settings)
    first, *_, last = run.read_metrics()
    assert last["loss"] < 0.7 * first["loss"] and last["val_loss"] < first["loss"]
    assert last["perceptual_loss"] < first["perceptual_loss"]
    command = ("train", "autoencoder", *tiny(shards, killed), *settings)
    kill_when(lambda: logged_step(killed) >= 10, *command)
    assert "Resuming" in cli(*command).stderr
    assert_same_weights(killed, whole)
    for key, weight in build(shards, *PERCEPTUAL).perceptual_network.state_dict().items():
        assert torch.equal(weight, checkpoint(whole)["state_dict"][f"perceptual_network.{key}"])
    assert batfm.embed(run, survey, tmp_path / "e.parquet").recordings == 60


@pytest.mark.parametrize("settings", [(), PERCEPTUAL])
def test_the_step_compiles_with_no_graph_break(shards, settings):
    torch.compiler.reset()
    module = build(shards, *settings, "trainer.precision=fp32")
    module.compile_step(backend="aot_eager", fullgraph=True)
    module.training_step(module.pairs.batch(0))
    assert 0 < module.latest["loss"] < 5
