import pytest
import torch
from helpers import assert_same_weights, checkpoint, cli, kill_when, logged_step, method_of, tiny

import batfm
from batfm.pretrain.callbacks.accelerate import compile_step
from batfm.pretrain.methods.bare import BareStep

PERCEPTUAL = (
    *("autoencoder.perceptual=0.1", "autoencoder.perceptual_backbone=test_resnet"),
    "autoencoder.perceptual_init=random",
)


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
    untrained, _ = method_of("autoencoder", shards, *PERCEPTUAL)
    for key, weight in untrained.perceptual_network.state_dict().items():
        assert torch.equal(weight, checkpoint(whole)["state_dict"][f"perceptual_network.{key}"])
    assert batfm.embed(run, survey, tmp_path / "e.parquet").recordings == 60


@pytest.mark.parametrize("settings", [(), PERCEPTUAL])
def test_the_step_compiles_with_no_graph_break(shards, settings):
    torch.compiler.reset()
    module, pairs = method_of("autoencoder", shards, *settings)
    compile_step(module, backend="aot_eager", fullgraph=True)
    BareStep(module)(pairs.batch(0))
    assert 0 < module.latest["loss"] < 5
