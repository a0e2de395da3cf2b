import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency

from batfm.explorer.bias import association, check_bias


def verdict(clusters, **keys):
    return check_bias(pd.Series(clusters), pd.DataFrame(keys), list(keys), "label")[1]


def test_chi_square_is_scipys():
    rng = np.random.default_rng(0)
    first = pd.Series(rng.integers(4, size=900))
    second = pd.Series(np.where(rng.random(900) < 0.1, first, rng.integers(5, size=900)))
    ours, theirs = association("x", first, second), chi2_contingency(pd.crosstab(first, second))
    assert (ours.chi_square, ours.p, ours.degrees_of_freedom) == pytest.approx(theirs[:3])


def test_chance_is_seldom_taken_for_bias_however_sparse_the_table():
    rng = np.random.default_rng(0)
    draws = (rng.integers([8, 12], size=(30, 2)).T for _ in range(40))
    assert (
        sum(verdict(clusters, device=devices).follows_recorder for clusters, devices in draws) <= 1
    )


def test_one_odd_recorder_among_many_is_named():
    devices = np.repeat(np.arange(40), 10)
    clusters = np.where(devices == 7, 30, np.random.default_rng(0).integers(30, size=400))
    found = verdict(clusters, device=devices)
    assert found.follows_recorder and "cluster 30 (7)" in found.details[0]


def test_a_recorder_that_never_moved_cannot_be_told_from_its_site():
    devices = np.repeat([0, 1, 2], 20)
    assert "Recorder and site go together" in " ".join(
        verdict(devices, device=devices, site=devices).details
    )
    assert verdict(devices, site=devices).follows_recorder is None
