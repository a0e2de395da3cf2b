import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from batfm import Policy, SpectrogramDualView
from batfm.shards.noise import NoiseBank
from batfm.shards.reader import ShardReader
from batfm.spectrogram.grid import ImageScale

BACKENDS = ["torch", "imgaug"]
OFF = dict.fromkeys(Policy.model_fields.keys() - {"backend", "strength"}, 0)


@pytest.fixture(scope="module")
def patches(shards):
    return torch.from_numpy(ShardReader(shards).read(np.arange(16)))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("grid", [None, ImageScale(), ImageScale(dark_calls=True)])
def test_strength_zero_changes_nothing(shards, patches, backend, grid):
    views = SpectrogramDualView(Policy(backend=backend, strength=0), NoiseBank(shards), grid)
    first, second = views(patches, patches.flip(0))
    torch.testing.assert_close(first[:, 0], patches.float(), atol=0.01, rtol=0)
    torch.testing.assert_close(second[:, 0], patches.flip(0).float(), atol=0.01, rtol=0)


@pytest.mark.parametrize("backend", BACKENDS)
def test_more_strength_changes_more(shards, patches, backend):
    changes = []
    for strength in (0.02, 0.2, 2):
        views = SpectrogramDualView(Policy(backend=backend, strength=strength), NoiseBank(shards))
        changes.append(float((views(patches, seed=0)[0][:, 0] - patches).abs().mean()))
    assert 0 < changes[0] < changes[1] < changes[2]


@pytest.mark.parametrize("change", sorted(OFF.keys() - {"same_recording", "gaussian_noise"}))
def test_each_change_acts_and_the_backends_agree_on_it(shards, patches, change):
    ours, theirs = (
        SpectrogramDualView(
            Policy(**OFF | {change: 0.1 if change == "frequency_scale" else 0.4}, backend=backend),
            NoiseBank(shards),
        )(patches, seed=1)[0]
        for backend in BACKENDS
    )
    effect = (ours[:, 0] - patches).abs().mean()
    assert effect > 0.02
    assert (ours - theirs).abs().mean() < max(0.6, 0.05 * effect)


@pytest.mark.parametrize("backend", BACKENDS)
def test_pixel_noise_has_the_drawn_size(backend):
    grey = torch.full((32, 224, 224), 128, dtype=torch.uint8)
    views = SpectrogramDualView(Policy(**OFF | {"gaussian_noise": 1}, backend=backend))
    first, second = views(grey, seed=0)
    assert first.std((1, 2, 3)).mean() == pytest.approx(4, abs=1)
    assert abs(np.corrcoef(first.flatten(), second.flatten())[0, 1]) < 0.02


@given(st.integers(0, 2**32), st.floats(0, 2))
def test_a_sweep_keeps_its_direction_and_frequency(seed, strength):
    patch = torch.zeros(1, 224, 224, dtype=torch.uint8)
    patch[0, range(140, 180), range(92, 132)] = 255
    policy = Policy(strength=strength, echo=0, reverb=0, gaussian_noise=0, mask=0)
    for view in SpectrogramDualView(policy)(patch, seed=seed):
        rows, columns = np.nonzero(view[0, 0].numpy() > 1)
        assert view.min() >= 0 and view.max() <= 255
        assert rows.min() >= 127 and rows.max() <= 190
        assert np.corrcoef(rows, columns)[0, 1] > 0.9


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("background", "call"), [(100, 200), (220, 120)])
def test_a_call_on_another_tools_grey_background_stands_out_in_every_view(
    backend, background, call
):
    patches = torch.full((32, 224, 224), background, dtype=torch.uint8)
    patches[:, 150:156] = call
    bank = np.full((1, 224, 224), 160, np.uint8)
    still = dict.fromkeys(["time_shift", "time_stretch", "frequency_scale"], 0)
    policy = Policy(backend=backend, mask=0, top_cut=0, echo=0, **still)
    views = SpectrogramDualView(policy, bank, ImageScale(dark_calls=call < background))
    rows = views(patches, seed=0)[0][:, 0].mean(2)
    assert (rows[:, 10:140] - background).abs().max() < 15
    assert (rows[:, 153] - background).abs().min() > 8


def test_each_view_draws_its_own_background():
    bank = np.arange(50, dtype=np.uint8)[:, None, None] * np.ones((224, 224), np.uint8)
    views = SpectrogramDualView(Policy(**OFF | {"noise_mix": 1}), bank)
    first, second = views(torch.zeros(40, 224, 224, dtype=torch.uint8), seed=0)
    assert abs(np.corrcoef(first[:, 0, 9, 9], second[:, 0, 9, 9])[0, 1]) < 0.4


def test_ranks_make_the_views_that_one_process_makes(shards, patches):
    views = SpectrogramDualView(Policy(), NoiseBank(shards))
    halves = [
        views(half, seed=3, rank=n, world_size=2)[1] for n, half in enumerate(patches.chunk(2))
    ]
    assert torch.equal(torch.cat(halves), views(patches, seed=3)[1])
