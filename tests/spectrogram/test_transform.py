import numpy as np
import pytest
from helpers import entry, hiss, picture_of, with_tones, write_wav

from batfm.echolocation.patches import MAX_PATCHES, cut_patches
from batfm.spectrogram.grid import Grid


def row_of(hz):
    return 223 - (hz - 8000) // 500


@pytest.mark.parametrize("rate", [192_000, 250_000, 312_500, 384_002, 441_000, 500_000])
def test_a_pixel_means_the_same_at_every_rate(tmp_path, rate):
    samples = hiss(4, rate, level=0.002 * (rate / 256_000) ** 0.5)  # the same noise a hertz
    samples = with_tones(samples, [3.9], 60_000, length_s=0.01, rate=rate, level=0.02)
    picture = picture_of(write_wav(tmp_path / "a.wav", samples, rate=rate))
    assert picture.shape == (224, 8000)
    rows, columns = np.nonzero(picture > picture.max() - 12)
    assert np.median(rows) == row_of(60_000)
    assert abs(columns.mean() - 3.905 * 2000) < 1
    expected_db = 10 * np.log10(0.02**2 / 4 / 0.002**2 * 512 / 1.5 / np.log(2))
    assert picture[row_of(60_000), 7805:7815].mean() * 60 / 255 == pytest.approx(expected_db, abs=1)
    assert not picture[: max(row_of(rate // 2), 0)].any()


@pytest.mark.parametrize("filler", [0.0, 0.01])
def test_digital_silence_does_not_saturate_the_picture(tmp_path, filler):
    sound = with_tones(hiss(0.5), [0.25]) + filler
    plain = picture_of(write_wav(tmp_path / "a.wav", sound))
    padded = picture_of(write_wav(tmp_path / "b.wav", np.r_[sound, np.full(512_000, filler)]))
    assert abs(padded[:, :990].astype(int) - plain[:, :990]).mean() < 1
    assert not padded[:, 1010:].any()


@pytest.mark.parametrize("duty", [0.6, 0.9])
def test_a_horseshoe_bat_does_not_erase_itself(tmp_path, duty):
    samples = with_tones(hiss(2), np.arange(0, 1.95, 0.06), 82_000, 0.06 * duty, level=0.02)
    picture = picture_of(write_wav(tmp_path / "a.wav", samples))
    assert np.median(picture[row_of(82_000)]) > 150


def test_a_recorders_steady_whine_is_erased(tmp_path):
    samples = with_tones(hiss(2), [0], 50_000, 2, level=0.01)
    assert np.median(picture_of(write_wav(tmp_path / "a.wav", samples))[row_of(50_000)]) < 5


def test_patches_are_on_calls_and_backgrounds_are_not(tmp_path):
    starts_s = [0.02, 0.5, 1.3]
    patches = cut_patches(
        entry(write_wav(tmp_path / "a.wav", with_tones(hiss(2), starts_s))), Grid()
    )
    assert patches.has_calls and patches.pixels.shape == (3, 224, 224)
    assert sorted(patches.columns) == pytest.approx([0, 896, 2496], abs=3)
    assert len(patches.quiet) == 2 and max(patch.max() for patch in patches.quiet) < 70


@pytest.mark.parametrize("seconds", [0.00001, 0.001, 0.05, 9])
def test_noise_of_any_length_gets_one_patch_and_no_call(tmp_path, seconds):
    patches = cut_patches(entry(write_wav(tmp_path / "a.wav", hiss(seconds))), Grid())
    assert patches.pixels.shape == (1, 224, 224) and not patches.has_calls


@pytest.mark.parametrize("seconds", [0.001, 0.01])
def test_a_clip_that_is_all_call_shows_it(tmp_path, seconds):
    samples = with_tones(hiss(0.02), [0], length_s=0.02)[512:][: round(seconds * 256_000)]
    assert picture_of(write_wav(tmp_path / "a.wav", samples))[row_of(40_000)].min() > 80


def test_a_long_recording_keeps_its_strongest_patches_from_anywhere(tmp_path):
    samples = with_tones(hiss(30, 96_000), np.arange(0.05, 29.9, 0.1), 30_000, rate=96_000)
    samples = with_tones(samples, [27.5], 20_000, rate=96_000, level=0.4)
    patches = cut_patches(entry(write_wav(tmp_path / "a.wav", samples, rate=96_000)), Grid(), 200)
    assert len(patches.pixels) == MAX_PATCHES
    assert patches.columns[0] == pytest.approx(27.504 * 2000 - 112, abs=3)
