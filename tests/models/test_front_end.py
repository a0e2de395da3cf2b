import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from batfm.models.front_end import CallFrontEnd
from batfm.spectrogram.grid import Grid, ImageScale

FRONT_END = CallFrontEnd(64, (112, 64), Grid())


def hiss(seed):
    power = np.random.default_rng(seed).exponential(size=(224, 224)) / np.log(2)
    return np.clip(10 * np.log10(power) * 4.25, 0, 255).astype(np.uint8)


def with_sweep(patch, column, level):
    patch = patch.copy()
    for n in range(10):
        patch[120 + 4 * n : 126 + 4 * n, column + n : column + n + 3] = level
    return patch


def shown(patch, front_end=FRONT_END):
    return front_end(torch.from_numpy(patch)[None, None])[0, 0]


@given(st.integers(0, 210), st.integers(70, 255), st.integers(0, 99))
def test_a_call_is_found_anywhere_and_the_loader_crops_alike(column, level, seed):
    patch = with_sweep(hiss(seed), column, level)
    crop = FRONT_END.crop(patch[None])[0]
    assert (crop == level).sum() == (patch == level).sum()
    assert torch.equal(shown(crop), shown(patch))


def test_noise_and_loudness_barely_reach_the_network():
    clean = shown(with_sweep(np.zeros((224, 224), np.uint8), 107, 200))
    for level in (150, 250):
        noisy = shown(with_sweep(hiss(level), 107, level))
        assert 0.9 < noisy.max() / clean.max() < 1.1
        assert np.corrcoef(noisy.flatten(), clean.flatten())[0, 1] > 0.97


@pytest.mark.parametrize(("background", "call"), [(0, 20), (100, 200), (230, 190)])
def test_another_tools_levels_do_not_matter(background, call):
    front_end = CallFrontEnd(64, (112, 64), ImageScale(dark_calls=call < background))
    patch = with_sweep(np.full((224, 224), background, np.uint8), 30, call)
    clean = shown(with_sweep(np.zeros((224, 224), np.uint8), 30, 200))
    assert np.corrcoef(shown(patch, front_end).flatten(), clean.flatten())[0, 1] > 0.99


def test_a_blank_patch_shows_nothing():
    assert not shown(np.zeros((224, 224), np.uint8)).any()
