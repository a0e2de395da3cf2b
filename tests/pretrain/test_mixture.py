import numpy as np
import pytest
from helpers import checkpoint, method_of, tiny
from hypothesis import given
from hypothesis import strategies as st

import batfm
from batfm.pretrain.data.mixture import Mixture
from batfm.shards.noise import NoiseBank
from batfm.shards.reader import ShardReader


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    folder = tmp_path_factory.mktemp("other")
    return batfm.shard(batfm.simulate(folder, 20, seed=5, duration_s=1), folder / "shards")


@given(st.lists(st.floats(0.001, 1000), min_size=1, max_size=6), st.integers(6, 300))
def test_every_folder_has_about_its_share_of_a_batch(shards, weights, size):
    counts = np.array(Mixture([shards] * len(weights), weights, False).counts(size))
    assert counts.sum() == size and counts.min() >= 1
    assert abs(counts - size * np.array(weights) / sum(weights)).max() < len(weights)


def test_a_batch_holds_each_folders_own_patches_by_weight(shards, other):
    both = f"data.shards=[{shards.folder}, {other.folder}]", "data.weights=[1, 3]"
    _, pairs = method_of("laptop", shards, *both, "model.front_end=plain")
    rows = np.array([pairs.samples_at(n)[0] for n in range(other.samples // 12)])
    is_other = rows >= shards.samples
    assert (is_other.sum(1) == 12).all() and len(set(rows.flat)) == rows.size
    batch, partners = pairs.batch(0), pairs.samples_at(0)[1]
    for patches, own in ((batch.first, rows[0]), (batch.second, partners)):
        expected = ShardReader(other).read(own[is_other[0]] - shards.samples)
        assert np.array_equal(patches[is_other[0]], expected)
    assert np.array_equal(batch.recordings >= 60, is_other[0])
    first, second, joined = NoiseBank(shards), NoiseBank(other), NoiseBank(shards, other)
    expected = np.concatenate([bank[np.arange(len(bank))] for bank in (first, second)])
    assert len(second) and np.array_equal(joined[np.arange(len(joined))], expected)


def test_a_run_on_two_folders(shards, other, survey, tmp_path):
    settings = *tiny(shards, tmp_path / "run"), "trainer.max_steps=2"
    run = batfm.train("laptop", *settings, {"data.shards": [shards, other]})
    assert run.read_facts()["samples"] == shards.samples + other.samples
    assert len(batfm.load(run).trained_on) == 60 + 20
    assert checkpoint(batfm.train(run.config, "trainer.max_steps=3"))["global_step"] == 3
    fine = batfm.shard(survey, tmp_path / "fine", grid="hop_s=0.001")
    for change, cause in (
        ({"data.shards": [other, shards]}, "other shards"),
        ({"data.shards": [shards, fine]}, "grid mismatch"),
        ({"data.weights": [1, 2, 3]}, "one number for each folder"),
    ):
        with pytest.raises(batfm.BatfmError, match=cause):
            batfm.train(run.config, change)
