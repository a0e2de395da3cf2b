import os
import shutil

import numpy as np
import pytest
import timm
import torch
import torchvision
from helpers import absolute_lines, cli, write_lines
from safetensors.torch import save_file

import batfm
from batfm.errors import BatfmError
from batfm.models.backbones import build_backbone, features
from batfm.models.encoder import ModelConfig
from batfm.models.loading import as_published, baseline


@pytest.mark.parametrize(
    "name",
    [
        *("resnet18", "mobilenetv2_100", "mobilenetv3_large_100", "efficientnet_b0"),
        *("vit_tiny_patch16_224", "test_convnext", "mambaout_femto", "torchvision/resnet18"),
        *("mobilenet_v3_small", "shufflenet_v2_x0_5", "regnet_x_400mf", "swin_t", "vit_b_32"),
    ],
)
def test_backbones_take_one_channel_and_give_a_vector(name):
    encoder = baseline(ModelConfig(backbone=name)).train()
    vectors = encoder(torch.rand(2, 1, 224, 224) * 255)
    assert vectors.shape == (2, encoder.dimensions) and 32 <= encoder.dimensions <= 2048
    assert vectors.requires_grad and not torch.equal(*vectors)


def test_pooling_over_time_tells_frequencies_apart_and_global_pooling_does_not():
    patches = torch.full((2, 1, 224, 224), 16.0)
    patches[0, 0, 80:84, 100:120] = patches[1, 0, 144:148, 100:120] = 255
    gaps = {}
    for pooling in ("time", "global"):
        vectors = baseline(
            as_published("test_resnet", "random").model_copy(update={"pooling": pooling})
        )(patches)
        gaps[pooling] = (vectors[0] - vectors[1]).norm() / vectors[0].norm()
    assert gaps["time"] > 0.3 > 10 * gaps["global"]


@pytest.mark.parametrize("name", ["test_resnet", "torchvision/resnet18"])
def test_a_local_rgb_file_sees_grey_as_the_rgb_network_does(tmp_path, name):
    if name == "test_resnet":
        rgb, path = timm.create_model(name).eval(), tmp_path / "w.safetensors"
        save_file(rgb.state_dict(), path)
        reference = rgb.forward_features
    else:
        rgb, path = torchvision.models.resnet18().eval(), tmp_path / "w.pth"
        torch.save(rgb.state_dict(), path)
        reference = torch.nn.Sequential(*list(rgb.children())[:-2])
    grey = torch.randn(1, 1, 64, 64)
    found = features(build_backbone(name, str(path)).eval(), grey)
    torch.testing.assert_close(found, reference(grey.repeat(1, 3, 1, 1)), atol=1e-4, rtol=1e-3)
    with pytest.raises(BatfmError, match="does not hold mobilenetv2_050 weights"):
        build_backbone("mobilenetv2_050", str(path))


def test_a_run_can_start_from_a_checkpoint(run):
    backbone = build_backbone("test_resnet", str(run.checkpoint))
    torch.testing.assert_close(backbone.state_dict(), batfm.load(run).cpu().backbone.state_dict())


def test_an_offline_imagenet_start_says_what_to_do():
    with pytest.raises(BatfmError, match=r"set model\.init to a weights file"):
        build_backbone("test_resnet", "imagenet")


def test_an_unreachable_hub_is_not_retried(survey, tmp_path, monkeypatch):
    monkeypatch.delenv("HF_HUB_OFFLINE")
    monkeypatch.setenv("HF_ENDPOINT", "http://127.0.0.1:9")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    errors = cli("embed", "imagenet:test_resnet", survey, "--out", tmp_path / "e.parquet").stderr
    assert "cannot get ImageNet weights" in errors and "Retry" not in errors


def test_a_mistyped_backbone_is_suggested():
    with pytest.raises(BatfmError, match="Did you mean 'resnet18'"):
        batfm.load("random:resnet-18")


def test_a_checkpoint_never_runs_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"format_version": 1, "x": Payload()}, tmp_path / "bad.ckpt")
    with pytest.raises(BatfmError, match=r"bad\.ckpt"):
        batfm.load(tmp_path / "bad.ckpt")
    assert not (tmp_path / "ran").exists()


def test_a_flipped_bit_in_a_checkpoint_is_noticed(run, tmp_path):
    content = bytearray(run.checkpoint.read_bytes())
    weights = batfm.load(run).cpu().backbone.bn1.weight.detach().numpy().tobytes()
    content[content.index(weights)] ^= 1
    (tmp_path / "a.ckpt").write_bytes(content)
    with pytest.raises(BatfmError, match="damaged"):
        batfm.load(tmp_path / "a.ckpt")


def test_a_row_does_not_depend_on_its_neighbours(run, survey, tmp_path):
    paths = [line["path"] for line in absolute_lines(survey)[:9]]
    together = batfm.load(run).embed([*paths, tmp_path / "missing.wav"])
    np.testing.assert_array_equal(batfm.load(run.checkpoint).embed(paths[5]), together[5:6])
    assert np.isfinite(together[:9]).all() and np.isnan(together[9]).all()


def test_rows_are_in_the_order_of_mixed_inputs(encoder, survey, tmp_path):
    a, b, c, d = (line["path"] for line in absolute_lines(survey)[:4])
    (tmp_path / "folder").mkdir()
    shutil.copy(b, tmp_path / "folder")
    mixed = [a, tmp_path / "folder", write_lines(tmp_path / "m.jsonl", [{"path": c}]), d]
    np.testing.assert_array_equal(encoder.embed(mixed), encoder.embed([a, b, c, d]))
