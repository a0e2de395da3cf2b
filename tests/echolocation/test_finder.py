import numpy as np
import pytest
from helpers import entry, hiss, picture_of, write_wav
from hypothesis import given
from hypothesis import strategies as st
from sounds import add_sweep

import batfm
from batfm.echolocation.finder import find_calls
from batfm.echolocation.patches import cut_patches
from batfm.spectrogram.grid import BATS


def calls_in(tmp_path, samples):
    return find_calls(picture_of(write_wav(tmp_path / "a.wav", samples)), BATS)


@given(st.integers(10, 100), st.integers(1, 25), st.integers(4, 14), st.integers(0, 99))
def test_each_call_gets_its_times_and_its_band(tmp_path_factory, low_khz, width_khz, ms, seed):
    samples, starts_s = hiss(0.9, seed=seed), [0.1, 0.35, 0.6]
    high_khz = min(low_khz + width_khz, 115)
    for start_s in starts_s:
        add_sweep(samples, start_s, ms / 1000, 1000 * high_khz, 1000 * low_khz, 0.2)
    calls = calls_in(tmp_path_factory.getbasetemp(), samples).outlined()
    assert [call.start_s for call in calls] == pytest.approx(starts_s, abs=0.002)
    for call in calls:
        assert call.end_s - call.start_s == pytest.approx(ms / 1000, abs=0.003)
        # The sweeps fade at both ends, so their outlines lie a little within them.
        slack_hz = 1500 + 200 * width_khz
        assert call.low_hz <= call.peak_hz <= call.high_hz
        assert call.low_hz == pytest.approx(1000 * low_khz, abs=slack_hz)
        assert call.high_hz == pytest.approx(1000 * high_khz, abs=slack_hz)


@pytest.mark.parametrize("harmonic", [0, 0.01])
def test_an_11_khz_bat_has_patches_calls_and_a_pass(tmp_path, harmonic):
    samples, starts_s = hiss(1.6), np.arange(0.1, 1.5, 0.3)
    for start_s in starts_s:
        add_sweep(samples, start_s, 0.012, 13_000, 10_500, 0.2)
        add_sweep(samples, start_s, 0.012, 26_000, 21_000, harmonic)
    calls = calls_in(tmp_path, samples)
    assert calls.onsets * BATS.hop_s == pytest.approx(starts_s, abs=0.003)
    assert calls.peak_hz == pytest.approx(11_750, abs=1000)
    assert len(cut_patches(entry(tmp_path / "a.wav"), BATS).pixels) == len(calls)
    assert batfm.buzzes(tmp_path / "a.wav", tmp_path / "b.csv").passes == 1


def test_low_crickets_and_thumps_are_no_calls(tmp_path):
    cricket, thumps = hiss(2), hiss(2)
    for burst_s in np.arange(0.1, 1.8, 0.4):
        for n in range(4):
            add_sweep(cricket, burst_s + 0.025 * n, 0.012, 11_000, 11_000, 0.2)
        add_sweep(thumps, burst_s, 0.001, 9000, 9000, 0.5)
    assert [len(calls_in(tmp_path, x)) for x in (cricket, thumps)] == [0, 0]


def test_an_echo_is_no_call(tmp_path):
    samples = hiss(1)
    for start_s in (0.2, 0.6):
        add_sweep(samples, start_s, 0.004, 60_000, 40_000, 0.2)
    assert len(calls_in(tmp_path, samples + 0.2 * np.roll(samples, 5000))) == 2
