from pathlib import Path

import pytest

from batfm.config.files import PRESETS
from batfm.config.sections import dotted_keys
from batfm.errors import BatfmError
from batfm.pretrain.config import TrainConfig, load_config


def from_text(tmp_path, text, *overrides):
    (tmp_path / "mine.yaml").write_text(text)
    return load_config(tmp_path / "mine.yaml", *overrides)


def test_the_presets_cover_the_four_backbones():
    backbones = {load_config(path.stem).model.backbone for path in PRESETS.glob("*.yaml")}
    assert backbones > {"resnet18", "mobilenetv2_100", "mobilenetv3_large_100", "efficientnet_b0"}


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("data.batchsize", "data.batch_size"),
        ("trainer.max_epoch", "trainer.max_epochs"),
        ("trainner.devices", "trainer.devices"),
        ("batch_size", "data.batch_size"),
        ("trainer.lr", "optimizer.lr"),
        ("Seed", "seed"),
    ],
)
def test_a_mistyped_key_suggests_the_right_one(tmp_path, typed, meant):
    with pytest.raises(BatfmError, match=f"Did you mean '{meant}'"):
        load_config("laptop", f"{typed}=1")
    with pytest.raises(BatfmError, match=f"Did you mean '{meant}'"):
        from_text(tmp_path, typed.replace(".", ":\n  ") + ": 1")


def test_layers_and_values_that_yaml_would_misread(tmp_path):
    text = "extends: nabat\nout: 007\noptimizer:\n  lr: 1e-3\nprobe.target: no\naugment:\n"
    config = from_text(tmp_path, text, "seed=3", {"data": {"workers": 2}})
    assert (config.out.name, config.optimizer.lr, config.probe.target) == ("007", 0.001, "no")
    assert (config.seed, config.data.workers, config.optimizer.name) == (3, 2, "sgd")


def test_setting_one_limit_drops_the_inherited_other():
    assert load_config("nabat", "trainer.max_steps=5000").total_steps(3) == 5000
    assert load_config("laptop", "trainer.max_epochs=9000").total_steps(3) == 27_000
    assert load_config("laptop", "trainer.max_epochs=2", "trainer.max_steps=9").total_steps(3) == 6


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("seed: 1\nseed: 2", "line 2: seed is set twice"),
        ("data:\n\tworkers: 1", "line 2: not valid YAML"),
        ("data:\n  batch_size: many", "data.batch_size='many'"),
        ("extends: mine.yaml", "extends itself"),
        ("extends: labtop", "Did you mean 'laptop'"),
        ("seed: [1, 2]", "seed=.*integer"),
    ],
)
def test_bad_files(tmp_path, text, cause):
    with pytest.raises(BatfmError, match=cause):
        from_text(tmp_path, text)


def test_the_manual_lists_every_key():
    manual = (Path(__file__).parents[2] / "docs" / "config.md").read_text()
    assert [key for key in dotted_keys(TrainConfig) if f"`{key}`" not in manual] == []


def nested_aliases(opening, closing):
    """Under 4 kB, which stand for billions of values."""
    lines = ["a0: &a0 {}"]
    for n in range(1, 12):
        items = (f"{opening.format(k)}*a{n - 1}" for k in range(20))
        lines.append(f"a{n}: &a{n} {closing[0]}{', '.join(items)}{closing[1]}")
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("seed: " + "[" * 2000 + "]" * 2000, "nested too deeply"),
        ("seed: " + "{a: " * 2000 + "1" + "}" * 2000, "nested too deeply"),
        (nested_aliases("k{}: ", "{}"), "aliases expand"),
        (nested_aliases("", "[]") + "\n? *a11\n: 1", "aliases expand"),
        ("data: &a {a: *a, b: *a}", "aliases expand"),
        ("? [a, b]\n: 1", "plain word"),
        ("seed: 1\n" + "#" * 300_000, "limit of 200 kB"),
        ("defaults: 1", "unknown config key 'defaults'"),
    ],
    ids=range(8),
)
def test_a_file_past_the_limits_gets_one_line(tmp_path, text, cause):
    with pytest.raises(BatfmError, match=cause):
        from_text(tmp_path, text)


def test_an_alias_still_shares_a_value(tmp_path):
    config = from_text(tmp_path, "augment: {gain: &swing 0.2, contrast: *swing}")
    assert config.augment.contrast == 0.2


@pytest.mark.parametrize(
    "key",
    [
        *("moco.head_hidden_dim", "moco.head_dim", "moco.queue_size", "autoencoder.latent_dim"),
        *("data2vec.masks", "data2vec.decoder_layers", "model.vit_depth", "trainer.devices"),
    ],
)
def test_a_size_that_no_machine_holds_is_refused(key):
    with pytest.raises(BatfmError, match=f"{key}=.*less than or equal"):
        load_config("laptop", f"{key}=1000000000")


def test_sizes_that_are_too_large_together_are_refused():
    with pytest.raises(BatfmError, match=r"^moco: queue_size × head_dim"):
        load_config("laptop", "moco.queue_size=1000000", "moco.head_dim=4096")
