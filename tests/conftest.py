import os

import pytest
from helpers import tiny
from hypothesis import settings

import batfm

os.environ["HF_HUB_OFFLINE"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def survey(tmp_path_factory):
    """The manifest of 60 short simulated recordings."""
    return batfm.simulate(tmp_path_factory.mktemp("survey"), 60, duration_s=0.5).out


@pytest.fixture(scope="session")
def shards(survey, tmp_path_factory):
    return batfm.shard(survey, tmp_path_factory.mktemp("shards"), shard_size="3MB")


@pytest.fixture(scope="session")
def run(survey, shards, tmp_path_factory):
    """A finished run of two epochs, with a validation loss and a probe after each."""
    return batfm.train(
        "laptop",
        *tiny(shards, tmp_path_factory.mktemp("run")),
        f"data.val_shards={shards.folder}",
        f"probe.manifest={survey}",
        *("probe.target=call_type", "probe.every_epochs=1", "trainer.max_epochs=2"),
    )
