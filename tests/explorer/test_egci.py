import numpy as np
import pytest
from benchmarks.exploring import direct_egci
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

import batfm


def test_the_reference_values():
    noise = np.random.default_rng(0).normal(size=200_000)
    assert batfm.egci(noise) == pytest.approx((0.9999, 0.0002), abs=1e-4)
    assert batfm.egci(np.sin(0.3 * np.arange(200_000))) == pytest.approx((0.125, 0.123), abs=1e-3)


@given(st.integers(2, 300), st.integers(600, 70_000), st.floats(-0.99, 0.99), st.integers(0, 99))
def test_it_equals_a_direct_svd(lag, length, pole, seed):
    samples = lfilter([1], [1, pole], np.random.default_rng(seed).normal(size=length)) + 3
    samples = samples.astype(np.float32)
    assert batfm.egci(samples, lag) == pytest.approx(direct_egci(samples, lag), abs=1e-9)


def test_silence_and_a_scrap_have_none():
    assert np.isnan([batfm.egci(np.zeros(9000)), batfm.egci(np.arange(300))]).all()
