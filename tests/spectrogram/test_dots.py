import numpy as np
import pytest
from anabat import OFF, encoded, header, scatter, sweep, write_dots, write_pass
from helpers import entry, picture_of
from hypothesis import given
from hypothesis import strategies as st

from batfm.echolocation.finder import find_calls
from batfm.echolocation.patches import cut_patches
from batfm.echolocation.strength import band_strengths
from batfm.errors import BadRecording
from batfm.spectrogram.grid import BATS, SIZE, Grid, ImageScale
from batfm.spectrogram.source import open_source


def calls_in(path, grid=BATS):
    return find_calls(picture_of(path, grid), grid).outlined()


@given(st.integers(18_000, 90_000), st.sampled_from([4, 8, 16]), st.sampled_from([1, 1.25]))
def test_calls_lie_at_their_true_times_and_frequencies(tmp_path_factory, hz, ratio, fall):
    starts_s = [0.001, 0.2, 0.35]
    sweeps = [sweep(start_s, fall * hz, hz, 0.008, ratio) for start_s in starts_s]
    path = write_dots(tmp_path_factory.mktemp("dots") / "a.zc", *sweeps, 0.5, ratio=ratio)
    calls = calls_in(path)
    assert [call.start_s for call in calls] == pytest.approx(starts_s, abs=0.002)
    for call, start_s in zip(calls, starts_s, strict=True):
        assert call.end_s == pytest.approx(start_s + 0.008, abs=0.002)
        assert call.low_hz == pytest.approx(hz, abs=1000 + 0.02 * hz)
        assert call.high_hz == pytest.approx(fall * hz, abs=1000 + 0.06 * hz)


def test_another_grid(tmp_path):
    grid = Grid(hop_s=0.001, row_hz=250, low_hz=20_000)
    (call,) = calls_in(write_dots(tmp_path / "a.zc", sweep(0.1, 40_000, 40_000, 0.01), 0.3), grid)
    assert call.start_s == pytest.approx(0.1, abs=0.002)
    assert call.peak_hz == pytest.approx(40_000, abs=300)
    with pytest.raises(BadRecording, match="take images only"):
        picture_of(tmp_path / "a.zc", ImageScale())


@pytest.mark.parametrize("hz", [11_000, 82_000])
def test_a_very_low_call_and_a_horseshoe_bats_long_one(tmp_path, hz):
    length_s = 0.015 if hz < 15_000 else 0.06
    (call,) = calls_in(write_dots(tmp_path / "a.zc", sweep(0.1, hz, hz, length_s), 0.5))
    assert call.peak_hz == pytest.approx(hz, abs=1000)


STRAYS = {
    "hiss": [scatter(0, 9000, 8000, 120_000)],
    "a katydid": [scatter(0, 9000, 12_000, 28_000)],
    "a cricket": [sweep(0.04 * n, 7500, 7400, 0.02) for n in range(20)],
    "rain": [scatter(0.03 * n, 4, 10_000, 80_000, n) for n in range(200)],
    "a whine": [scatter(0, 9000, 24_500, 25_500)],
    "one dot": [0.5],
}


@pytest.mark.parametrize("name", STRAYS)
def test_stray_dots_are_no_calls(tmp_path, name):
    path = write_dots(tmp_path / "a.zc", *STRAYS[name])
    assert not calls_in(path) and not cut_patches(entry(path), BATS).has_calls


def test_strays_leave_no_mark_beside_calls(tmp_path):
    calls = [sweep(start_s, 60_000, 40_000) for start_s in (0.1, 0.3)]
    strays = scatter(0.12, 500, 8000, 30_000), scatter(0.35, 300, 20_000, 90_000)
    clean = picture_of(write_dots(tmp_path / "a.zc", *calls, 0.5))
    assert clean.any()
    assert (picture_of(write_dots(tmp_path / "b.zc", *calls, *strays, 0.5)) == clean).all()


def test_a_zeroed_end_is_no_call(tmp_path):
    path = write_dots(tmp_path / "a.zc", sweep(0.1, 60_000, 40_000), scatter(0.2, 9, 9000, 30_000))
    path.write_bytes(path.read_bytes() + bytes(4096))
    assert len(calls_in(path)) == 1


def test_dots_that_were_switched_off_keep_time_but_are_not_drawn(tmp_path):
    intervals = [100_000, *[100] * 60, 100_000, *[100] * 60, 100_000]
    (tmp_path / "a.zc").write_bytes(header() + encoded(intervals, statuses={1: (OFF, 60)}))
    assert [call.start_s for call in calls_in(tmp_path / "a.zc")] == [
        pytest.approx(0.206, abs=1e-3)
    ]


def test_segments_and_parts_match_the_whole(tmp_path):
    path = write_dots(tmp_path / "a.zc", sweep(5.997, 60_000, 40_000), 12)  # across the border
    whole = picture_of(path)
    assert whole.shape == (SIZE, 24_000) and len(calls_in(path)) == 1
    with open_source(entry(path)) as source:
        (part,) = source.part(5.9, 6.1).spectrogram()
    assert abs(part.astype(int) - whole[:, 11_800:12_200]).max() <= 1


def test_skipping_blank_columns_changes_no_strength(tmp_path):
    with open_source(entry(write_pass(tmp_path / "a.zc", 14))) as source:
        (pixels,) = source.spectrogram()
    every_column = band_strengths(np.ascontiguousarray(pixels), BATS)
    assert min(map(np.max, every_column)) > 1
    np.testing.assert_array_equal(band_strengths(pixels, BATS), every_column)
