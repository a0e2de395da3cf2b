"""Images whose scale is declared, or is batbot's, go onto the grid as their audio does."""

import json

import numpy as np
import pyarrow.parquet
import pytest
from figures import HIGH_HZ, PIXEL_S, calls, decibels, draw, grey
from helpers import (
    entry,
    hiss,
    picture_of,
    read_csv,
    read_lines,
    tiny,
    with_tones,
    write_lines,
    write_wav,
)
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import image
from PIL import Image
from sounds import add_calls, feeding
from tar_files import write_tar

import batfm
from batfm.echolocation.finder import find_calls
from batfm.errors import BadRecording
from batfm.spectrogram.grid import BATS, SIZE
from batfm.spectrogram.images.regrid import Scale, on_grid
from batfm.spectrogram.source import open_source, read_header

SCALE = {"pixel_s": PIXEL_S, "high_hz": HIGH_HZ}


def declared(path, span_s=None, fields=None, **form):
    line = entry(path, image=form, **fields or {})._replace(span_s=span_s)
    with open_source(line) as source:
        return np.hstack(list(source.spectrogram()))


def assert_has_the_calls(pixels, starts_s=(0.1, 0.2, 0.3)):
    found = find_calls(pixels, BATS)
    assert found.onsets * BATS.hop_s == pytest.approx(starts_s, abs=0.002)
    assert found.peak_hz == pytest.approx([40_000, 70_000, 40_000], abs=1000)


@pytest.mark.parametrize("hop", [16, 128, 256])
@pytest.mark.parametrize("suffix", [".png", ".npy"])
def test_calls_lie_where_and_as_loud_as_in_the_audio(tmp_path, hop, suffix):
    db, path = decibels(calls(), hop), tmp_path / f"a{suffix}"
    np.save(path, db) if suffix == ".npy" else Image.fromarray(grey(db)).save(path)
    pixels = declared(path, pixel_s=hop / 256_000, high_hz=HIGH_HZ)
    assert pixels.shape == (SIZE, 800)
    assert_has_the_calls(pixels)
    from_audio = picture_of(write_wav(tmp_path / "a.wav", calls()))
    assert int(pixels.max()) == pytest.approx(int(from_audio.max()), abs=35)


def test_the_scale_is_that_of_the_plot_within_a_figure(tmp_path):
    path = draw(tmp_path / "a.png", decibels(calls()), "jet", bar=True)
    assert_has_the_calls(declared(path, duration_s=0.4, high_hz=HIGH_HZ))
    line = {"duration_s": 0.4, "sample_rate_hz": 256_000}
    assert_has_the_calls(declared(path, fields=line, high_hz="nyquist"))
    with pytest.raises(BadRecording, match="no time"):
        declared(path, high_hz=HIGH_HZ)
    with pytest.raises(BadRecording, match="needs a sample_rate_hz"):
        declared(path, duration_s=0.4, high_hz="nyquist")


@pytest.mark.parametrize(
    ("axis", "to_axis", "to_hz"),
    [
        ("log", np.log, np.exp),
        ("mel", np.log, np.exp),  # as it is above 1 kHz
        ("htk", lambda hz: np.log10(1 + hz / 700), lambda mel: 700 * (10**mel - 1)),
    ],
)
def test_other_frequency_axes(tmp_path, axis, to_axis, to_hz):
    edges = np.linspace(to_axis(120_000), to_axis(10_000), 401)
    rows = 255 - (to_hz((edges[1:] + edges[:-1]) / 2) // 500).astype(int)
    Image.fromarray(grey(decibels(calls()))[rows]).save(path := tmp_path / "a.png")
    pixels = declared(path, pixel_s=PIXEL_S, low_hz=10_000, high_hz=120_000, axis=axis)
    assert_has_the_calls(pixels)


def test_a_part_of_an_image_is_cut_by_its_times(tmp_path):
    Image.fromarray(grey(decibels(calls()))).save(path := tmp_path / "a.png")
    assert np.array_equal(declared(path, (0.1, 0.25), **SCALE), declared(path, **SCALE)[:, 200:500])


@given(
    st.integers(1, 300),
    st.integers(1, 300),
    st.sampled_from([1e-5, 6.4e-5, 5e-4, 0.003, 0.05]),
    st.sampled_from([(0, 20_000), (5000, 100_000), (30_000, 250_000)]),
)
def test_any_scale_gives_the_grids_columns_and_nothing_outside_its_band(rows, width, step, band):
    levels = np.random.default_rng(0).integers(0, 256, (rows, width), np.uint8)
    pixels = np.hstack(list(on_grid(levels, Scale(step, *band), BATS)))
    assert pixels.shape == (SIZE, max(round(width * step / BATS.hop_s), 1))
    hz = BATS.hz_of(np.arange(SIZE))
    assert not pixels[(hz < band[0]) | (hz > band[1])].any()


def test_a_model_of_declared_images_takes_audio(tmp_path):
    (tmp_path / "in").mkdir()
    for n in range(8):
        Image.fromarray(grey(decibels(calls(n)))).save(tmp_path / "in" / f"{n}.png")
    shards = batfm.shard(tmp_path / "in", tmp_path / "shards", images=SCALE)
    assert shards.grid == BATS
    run = batfm.train("laptop", *tiny(shards, tmp_path / "run"), "trainer.max_steps=1")
    listed = batfm.catalog(tmp_path / "in" / "0.png", tmp_path / "m.jsonl", images=SCALE).out
    assert read_lines(listed)[0]["duration_s"] == 0.4
    same = write_wav(tmp_path / "a.wav", calls())
    other = write_wav(tmp_path / "b.wav", with_tones(hiss(0.4), [0.1, 0.3], 25_000))
    drawn, *audio = batfm.load(run).embed([listed, same, other])
    to_same, to_other = (np.linalg.norm(drawn - vector) for vector in audio)
    assert to_same < to_other / 2


def test_a_changed_declaration_is_not_served_from_the_cache(encoder, tmp_path):
    Image.fromarray(grey(decibels(calls()))).save(tmp_path / "a.png")
    tables = []
    for high_hz in (HIGH_HZ, HIGH_HZ / 2):
        line = {"path": "a.png", "image": SCALE | {"high_hz": high_hz}}
        out = batfm.embed(
            encoder, write_lines(tmp_path / "m.jsonl", [line]), tmp_path / "e.parquet"
        )
        tables.append(pyarrow.parquet.read_table(out.out)["embedding"].to_pylist())
    assert tables[0] != tables[1]


def as_batbot(folder, samples, pieces_s):
    """Its 237 rows and 0.064 ms pixels: the whole, the pieces side by side, and the metadata."""
    folder.mkdir(exist_ok=True)
    rows_hz = np.arange(246, 9, -1) * 250_000 / 512
    columns = round(len(samples) / 256_000 / 64e-6)
    picture = Image.fromarray(grey(decibels(samples, 16))[255 - (rows_hz // 500).astype(int)])
    whole = np.asarray(picture.resize((columns, 237)))
    pieces = [whole[:, round(start / 64e-6) : round(end / 64e-6)] for start, end in pieces_s]
    Image.fromarray(whole).save(folder / "a.01of01.jpg", quality=90)
    Image.fromarray(np.hstack(pieces)).save(folder / "a.01of01.compressed.jpg", quality=90)
    metadata = {
        "duration.ms": len(samples) / 256,
        "frequencies": {"pixels.hz": rows_hz.round().tolist()},
        "size": {"uncompressed": {"width.px": columns + 1}},
        "segments": [{"segment start.ms": 1e3 * a, "segment end.ms": 1e3 * b} for a, b in pieces_s],
    }
    (folder / "a.metadata.json").write_text(json.dumps(metadata))
    return folder / "a.01of01.jpg", folder / "a.01of01.compressed.jpg"


PIECES_S = [(0.096, 0.112), (0.192, 0.2112), (0.2944, 0.3136)]


def test_batbots_metadata_puts_calls_back_where_they_were(tmp_path):
    for path in as_batbot(tmp_path, calls(), PIECES_S):
        assert_has_the_calls(picture_of(path))
        assert read_header(entry(path)).duration_s == pytest.approx(0.4, abs=0.001)


def test_batbots_metadata_is_found_in_a_tar(tmp_path):
    _, compressed = as_batbot(tmp_path, calls(), PIECES_S)
    members = {file.name: file.read_bytes() for file in (compressed, tmp_path / "a.metadata.json")}
    (line,) = read_lines(
        batfm.catalog(write_tar(tmp_path / "a.tar", members), tmp_path / "m.jsonl")
    )
    assert line["duration_s"] == pytest.approx(0.4, abs=0.001)


def test_without_metadata_batbots_calls_are_whole_and_apart(tmp_path):
    whole, compressed = as_batbot(tmp_path, calls(), PIECES_S)
    (tmp_path / "a.metadata.json").unlink()
    assert_has_the_calls(picture_of(whole))
    assert_has_the_calls(picture_of(compressed), [0.104, 0.224, 0.3408])
    assert not read_header(entry(compressed)).duration_s


@pytest.mark.parametrize("text", ["{", "[]", '{"frequencies": {"pixels.hz": [1]}}'])
def test_damaged_batbot_metadata_is_named(tmp_path, text):
    _, compressed = as_batbot(tmp_path, calls(), PIECES_S)
    (tmp_path / "a.metadata.json").write_text(text)
    with pytest.raises(BadRecording, match=r"a\.metadata\.json is not batbot's"):
        picture_of(compressed)


def test_arrays_that_are_upside_down_stop_the_job_until_their_top_is_stated(tmp_path):
    samples = hiss(0.4)
    add_calls(samples, 0.05, 0.35)
    np.save(tmp_path / "upright.npy", decibels(samples))
    np.save(tmp_path / "stft.npy", decibels(samples)[::-1])
    with pytest.raises(batfm.BatfmError, match=r"sweep upward in 1 of 1 images.*top=low"):
        batfm.shard(tmp_path / "stft.npy", tmp_path / "a", images=SCALE)
    stated = batfm.shard(tmp_path / "stft.npy", tmp_path / "a", images=SCALE | {"top": "low"})
    assert (
        stated.digest == batfm.shard(tmp_path / "upright.npy", tmp_path / "b", images=SCALE).digest
    )


def test_buzzes_are_found_in_images_that_are_fine_enough_and_have_times(tmp_path):
    samples, end_s = feeding()
    *_, untimed = as_batbot(tmp_path, calls(), PIECES_S)
    (tmp_path / "a.metadata.json").unlink()
    for name, hop in (("fine", 128), ("coarse", 1024)):
        image.imsave(tmp_path / f"{name}.png", decibels(samples)[:, :: hop // 128], cmap="magma")
    scale = {"duration_s": 1.5, "high_hz": HIGH_HZ}
    lines = [{"path": f"{name}.png", "image": scale} for name in ("fine", "coarse")]
    manifest = write_lines(tmp_path / "m.jsonl", [*lines, {"path": untimed.name}])
    (found,) = read_csv(batfm.buzzes(manifest, tmp_path / "b.csv").out)
    assert (found["path"], float(found["end_s"])) == ("fine.png", pytest.approx(end_s, abs=0.01))
    coarse, unknown = (line["cause"] for line in read_lines(tmp_path / "b.skipped.jsonl"))
    assert "columns of 4 ms" in coarse and "times in this image are unknown" in unknown


def test_a_folder_gives_one_of_batbots_pictures_of_each_recording(tmp_path):
    whole, compressed = as_batbot(tmp_path / "in", calls(), PIECES_S)
    alone = tmp_path / "in" / "b.01of01.compressed.jpg"
    alone.write_bytes(compressed.read_bytes())
    listed = read_lines(batfm.catalog(tmp_path / "in", tmp_path / "m.jsonl").out)
    assert [line["path"] for line in listed] == [f"in/{whole.name}", f"in/{alone.name}"]
    assert [x["path"] for x in read_lines(tmp_path / "m.skipped.jsonl")] == [str(compressed)]
