import numpy as np
import onnxruntime
import pytest
import timm
import torch
from helpers import assert_same_weights, cli, kill_when, logged_step, method_of, tiny

import batfm
from batfm.pretrain.callbacks.accelerate import compile_step
from batfm.pretrain.config import load_config
from batfm.pretrain.methods.bare import BareStep

SMALL = ("model.backbone=test_vit", "model.vit_depth=2")


def test_the_student_is_blind_to_what_is_masked_and_masks_are_blocks(shards):
    module, pairs = method_of("data2vec", shards, *SMALL)
    images, targets, seen = module.prepare(pairs.batch(0))
    assert seen.shape == (16 * 3, 15) and not torch.equal(seen[0], seen[16])
    is_seen = torch.zeros(48, 49).scatter(1, seen, 1).view(48, 7, 7)
    assert (is_seen[:, 1:] * is_seen[:, :-1]).sum() / is_seen[:, 1:].sum() > 0.5  # by chance, 0.3
    images.requires_grad_()
    module.loss_and_metrics(images, targets, seen)["loss"].backward()
    reached = torch.nn.functional.max_pool2d(images.grad.abs(), 8)[:, 0] > 0
    assert torch.equal(reached, is_seen.view(3, 16, 7, 7).amax(0) > 0)


def test_the_step_compiles_with_no_graph_break(shards):
    torch.compiler.reset()
    module, pairs = method_of("data2vec", shards, *SMALL)
    compile_step(module, backend="aot_eager", fullgraph=True)
    BareStep(module)(pairs.batch(0))
    assert 0 < module.latest["loss"] < 3


def test_two_ranks_resume_exactly_and_share_probe_validation_and_export(shards, survey, tmp_path):
    whole, killed = tmp_path / "whole", tmp_path / "killed"
    settings = (
        *(*SMALL, "trainer.devices=2", "trainer.max_steps=40", "trainer.checkpoint_every_steps=7"),
        *(f"data.val_shards={shards.folder}", f"probe.manifest={survey}", "probe.baselines=no"),
    )
    run = batfm.train("data2vec", *tiny(shards, whole), *settings)
    first, *_, last = run.read_metrics()
    assert last["loss"] < 0.9 * first["loss"] and {"val_loss", "probe_accuracy"} <= last.keys()
    command = ("train", "data2vec", *tiny(shards, killed), *settings)
    kill_when(lambda: logged_step(killed) >= 10, *command)
    assert "Resuming" in cli(*command).stderr
    assert_same_weights(killed, whole)

    folder, encoder = batfm.export(run, tmp_path / "model"), batfm.load(run, accelerator="cpu")
    patches = torch.rand(3, 1, 224, 224) * 255
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    (vectors,) = session.run(None, {"patches": patches.numpy()})
    np.testing.assert_allclose(vectors, encoder(patches).detach(), atol=1e-3)
    plain = timm.create_model(f"local-dir:{folder}", pretrained=True)
    torch.testing.assert_close(plain.state_dict(), encoder.backbone.state_dict())


def test_a_backbone_without_tokens_is_refused():
    with pytest.raises(batfm.BatfmError, match="data2vec needs a ViT"):
        load_config("laptop", "method=data2vec")
