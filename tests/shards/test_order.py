import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from batfm.shards.order import WINDOW, WINDOW_BLOCKS, sample_order

totals = st.integers(1, 3 * WINDOW) | st.sampled_from([256, WINDOW, WINDOW + 1, 2 * WINDOW])


@given(totals, st.integers(0, 99), st.integers(0, 99), st.integers(1, 5000))
def test_an_epoch_is_a_permutation_however_it_is_cut(total, seed, epoch, size):
    whole = sample_order(total, seed, epoch, 0, total)
    assert np.array_equal(np.sort(whole), np.arange(total))
    starts = range(0, total, size)
    pieces = [sample_order(total, seed, epoch, at, min(at + size, total)) for at in starts]
    assert np.array_equal(np.concatenate(pieces), whole)


def test_the_dropped_tail_differs_with_epoch_and_seed():
    tails = [sample_order(20_000, s, e, 19_968, 20_000) for s, e in ((0, 0), (0, 1), (1, 0))]
    assert len(np.unique(tails)) > 90


def test_a_window_of_a_huge_index_is_a_few_long_runs():
    window = np.sort(sample_order(20_000_000, 0, 3, 1000 * WINDOW, 1001 * WINDOW))
    assert np.count_nonzero(np.diff(window) != 1) <= WINDOW_BLOCKS
