"""What version 0.1.0 stored. `released/run-1` is a run that it trained on simulated bats."""

import shutil
from pathlib import Path

import pytest
import torch
from helpers import checkpoint, tiny

import batfm

PATCH = torch.arange(224 * 224.0).remainder(251).view(1, 1, 224, 224)


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(Path(__file__).parent / "released" / "run-1", tmp_path / "run")


def first_values(model):
    return batfm.load(model, accelerator="cpu")(PATCH)[0, :5].tolist()


def test_models_give_the_embeddings_that_they_gave(old):
    assert first_values(old) == pytest.approx([2.0946, 4.4517, 15.2517, 1.5967, -0.0003], abs=1e-3)
    assert first_values("random:test_resnet") == pytest.approx([0.4236, 0, 0.0033, 0, 0], abs=1e-3)


def test_a_run_has_its_report_and_status(old):
    assert "22.7%" in batfm.report(old, old / "report.html").read_text()
    assert batfm.status(old)[0].state == "finished"


def test_the_same_command_goes_on_with_the_defaults_that_the_run_began_with(old, shards, survey):
    stored = checkpoint(old)  # the fixtures lie elsewhere on each machine
    stored["shards"]["data.shards"] = shards.digest
    stored["config"]["probe"]["manifest"] = str(survey)
    torch.save(stored, old / "checkpoints" / "last.ckpt")
    settings = (
        *(*tiny(shards, old), f"probe.manifest={survey}", "model.backbone=test_efficientnet"),
        *("optimizer.name=sgd", "moco.head_hidden_dim=8", "moco.head_dim=8"),
    )
    for steps in (3, 4):  # the second time, from the new format
        batfm.train("laptop", *settings, f"trainer.max_steps={steps}")
        now = checkpoint(old)
        assert (now["global_step"], now["format_version"]) == (steps, 2)
        assert now["config"]["moco"]["temperature"] == 0.2
        assert now["config"]["model"]["front_end"] == "plain"
    with pytest.raises(batfm.BatfmError, match=r"model\.front_end"):
        batfm.train("laptop", *settings, "trainer.max_steps=5", "model.front_end=call")
