"""Each way of drawing a spectrogram reads as plain grey does."""

import numpy as np
import pytest
from figures import calls, decibels, draw, grey
from helpers import entry, picture_of
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from matplotlib import image
from PIL import Image, ImageDraw

from batfm.echolocation.patches import cut_patches
from batfm.errors import BadRecording, BatfmError
from batfm.spectrogram.grid import ImageScale, Look
from batfm.spectrogram.images.colours import colours_of, undo
from batfm.spectrogram.images.form import stated_form
from batfm.spectrogram.images.reading import read_levels

INFERRED = ImageScale(look=Look())
DB = decibels(calls())


def assert_reads_as_grey(path, expected=DB, levels=4):
    def coarse(pixels):
        return np.asarray(Image.fromarray(pixels).resize((100, 32), Image.Resampling.BOX), float)

    difference = abs(coarse(picture_of(path, INFERRED)) - coarse(grey(expected)))
    assert difference.mean() < levels
    assert difference.max() < 10 * levels


@pytest.mark.parametrize(
    "name",
    [
        "gray",
        "gray_r",
        "jet",
        "viridis",
        "magma",
        "inferno",
        "plasma",
        "turbo",
        "hot",
        "bone",
        "cividis",
        "viridis_r",
        "Blues",
    ],
)
def test_colour_maps_are_undone(tmp_path, name):
    image.imsave(tmp_path / "a.png", DB, cmap=name)
    assert_reads_as_grey(tmp_path / "a.png", levels=1)


@pytest.mark.parametrize("name", ["parula", "parula_2014", "matlab_jet"])
def test_matlabs_maps_of_64_colours_are_undone(tmp_path, name):
    Image.fromarray(colours_of(name).astype(np.uint8)[2::4][grey(DB) // 4]).save(tmp_path / "a.png")
    assert_reads_as_grey(tmp_path / "a.png", levels=1)


@pytest.mark.parametrize(
    "style",
    [
        {},
        {"axes": False},
        {"axes": False, "transparent": True, "colours": "viridis"},
        {"transparent": True},
        {"colours": "gray_r"},
        {"colours": "jet", "bar": True},
        {"colours": "magma", "bar": True, "bbox_inches": "tight", "dpi": 200},
        {"bbox_inches": "tight", "pad_inches": 0},
        {"axes": False, "bbox_inches": "tight"},
        {"colours": "viridis", "paper": "black"},
        {"colours": "viridis", "format": "jpg"},
    ],
    ids=str,
)
def test_the_plot_is_found_in_a_figure(tmp_path, style):
    assert_reads_as_grey(draw(tmp_path / f"a.{style.get('format', 'png')}", DB, **style))


@pytest.mark.parametrize("axes", [True, False])
def test_a_plot_keeps_its_height_where_its_top_or_bottom_is_blank(tmp_path, axes):
    filtered = DB.copy()
    filtered[-30:] = DB.min()
    expected = np.vstack([np.full_like(DB[:64], DB.min()), filtered])
    assert_reads_as_grey(draw(tmp_path / "a.png", filtered, axes=axes, top=1.25), expected, 8)


@pytest.mark.parametrize("is_dark", [False, True])
def test_silence_and_a_filter_are_no_margins(tmp_path, is_dark):
    db = DB.copy()
    db[-20:] = db[:, :30] = DB.min()
    Image.fromarray(~grey(db) if is_dark else grey(db)).save(tmp_path / "a.png")
    assert_reads_as_grey(tmp_path / "a.png", db, 1)


@pytest.mark.parametrize("is_dark", [False, True])
@pytest.mark.parametrize("level", [0, 0.001, 0.1])
def test_polarity_is_found_however_faint_the_calls(is_dark, level):
    pixels = grey(decibels(calls(level=level)))
    reading = read_levels(~pixels if is_dark else pixels, Look())
    assert np.array_equal(reading.levels, pixels)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_orientation_is_honoured(tmp_path, orientation):
    turns = Image.Transpose
    stored = [None, turns.FLIP_LEFT_RIGHT, turns.ROTATE_180, turns.FLIP_TOP_BOTTOM]
    stored += [turns.TRANSPOSE, turns.ROTATE_90, turns.TRANSVERSE, turns.ROTATE_270]
    db = DB[:, 100:]  # so that its calls are not where a mirror would put them
    (exif := Image.Exif())[274], picture = orientation, Image.fromarray(grey(db))
    picture = picture.transpose(stored[orientation - 1]) if orientation > 1 else picture
    picture.save(tmp_path / "a.jpg", exif=exif, quality=95)
    assert_reads_as_grey(tmp_path / "a.jpg", db, 1)


@pytest.mark.parametrize(("values", "decade"), [("power", 10), ("amplitude", 20)])
def test_linear_values_become_decibels(values, decade):
    db = 10 * np.log10(np.random.default_rng(0).exponential(size=(224, 600))).astype(np.float32)
    db[100:104, 200:220] = 40
    reading = read_levels(10 ** (db / decade), Look())
    assert reading.values == values
    assert reading.levels == pytest.approx(db, abs=0.01)


@pytest.mark.parametrize("form", ["plain", "margins", "exif", "jet"])
def test_each_form_gives_a_patch_on_each_of_two_calls(tmp_path, form):
    pixels = np.random.default_rng(0).choice(np.uint8([32, 40, 48]), (224, 800))
    picture, path, saving = Image.fromarray(pixels), tmp_path / "a.png", {}
    for start in (250, 550):
        ImageDraw.Draw(picture).line([start, 60, start + 5, 130, start + 14, 150], 250, 4)
    if form == "margins":
        (figure := Image.new("L", (1032, 291), 255)).paste(picture, (129, 35))
        ImageDraw.Draw(picture := figure).text((104, 30), "120", 0)
    elif form == "exif":
        (exif := Image.Exif())[274] = 6
        picture, path, saving = picture.rotate(90, expand=True), tmp_path / "a.jpg", {"exif": exif}
    elif form == "jet":
        picture.putpalette(colours_of("matlab_jet").astype(np.uint8).tobytes())
    picture.save(path, **saving)
    assert sorted(cut_patches(entry(path), INFERRED).columns) == pytest.approx([145, 445], abs=6)


def test_each_inference_can_be_overridden():
    figure = np.full((300, 900), 255, np.uint8)
    figure[20:276, 50:850] = plot = grey(DB)
    assert np.array_equal(read_levels(figure, Look()).levels, plot)
    assert read_levels(figure, Look(plot="whole")).levels.shape == figure.shape
    assert np.array_equal(
        read_levels(figure, Look(plot="60:30:99:90")).levels, figure[30:90, 60:99]
    )
    assert np.array_equal(read_levels(figure, Look(calls="dark")).levels, ~plot)
    assert np.array_equal(read_levels(figure, Look(top="low")).levels, plot[::-1])
    jet = Image.fromarray(colours_of("jet").astype(np.uint8)[plot])
    reading = read_levels(np.asarray(jet.convert("RGBA")), Look(colours="grey", calls="light"))
    assert np.array_equal(reading.levels, jet.convert("L"))
    with pytest.raises(BadRecording, match="does not lie within its 900×300"):
        read_levels(figure, Look(plot="0:0:901:300"))


def test_a_model_that_states_no_look_gets_its_images_as_they_are_stored(tmp_path):
    draw(tmp_path / "a.png", DB, "gray_r")
    stored = Image.open(tmp_path / "a.png").convert("L").resize((679, 224), Image.BILINEAR)
    assert np.array_equal(picture_of(tmp_path / "a.png", ImageScale(dark_calls=True)), stored)


@given(
    st.sampled_from([(), (4,)])
    .flatmap(
        lambda channels: st.tuples(st.integers(1, 70), st.integers(1, 70), *map(st.just, channels))
    )
    .flatmap(lambda shape: arrays(np.uint8, shape, elements=st.sampled_from([0, 90, 128, 255])))
)
def test_any_pixels_are_read(pixels):
    reading = read_levels(pixels, Look())
    assert reading.levels.dtype == np.uint8
    assert reading.levels.shape == (reading.box.cut(pixels) if reading.box else pixels).shape[:2]


@given(*(st.integers(1, 120) for _ in range(4)), st.sampled_from([0, 255]))
def test_margins_of_any_width_are_cut(left, top, right, bottom, paper):
    plot = grey(DB[:, :400]) // 2 + 60
    figure = np.pad(plot, ((top, bottom), (left, right)), constant_values=paper)
    assert np.array_equal(read_levels(figure, Look()).levels, plot)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("colour=jet", "Did you mean 'colours'"),
        ("colours=virdis", "viridis"),
        ("pixel_s=0.001", "needs high_hz"),
        ("high_hz=125", "high_hz"),
        ("pixel_s=0.001,duration_s=2,high_hz=125000", "keep one"),
        ("recording=(", "not a regular expression"),
        ("jet", "jet"),
    ],
)
def test_a_wrong_declaration_is_refused_with_its_cause(text, cause):
    with pytest.raises(BatfmError, match=cause):
        stated_form(text)


def test_a_declaration_reads_as_people_type_it():
    typed = stated_form(r"colors=Viridis, high_hz=1.25e5, plot=10:20:30:40,recording=^\d{2,3}")
    assert typed == {
        "colours": "viridis",
        "high_hz": 125_000,
        "plot": "10:20:30:40",
        "recording": r"^\d{2,3}",
    }


@pytest.mark.parametrize("dpi", [100, 200, 300])
def test_the_plot_is_where_matplotlib_put_it_and_keeps_none_of_its_frame(tmp_path, dpi):
    pixels = np.asarray(Image.open(draw(tmp_path / "a.png", DB, "gray_r", dpi=dpi)))
    true = np.array([1.25, 0.12 * 3.3, 9, 0.89 * 3.3]) * dpi
    levels, box, *_ = read_levels(pixels, Look())
    assert box[:4] == pytest.approx(tuple(true), abs=1.1)
    edges = levels[0], levels[-1], levels[:, 0], levels[:, -1]
    assert max(edge.mean() for edge in edges) < levels.mean() + 5


def test_a_call_that_was_blended_with_its_background_keeps_its_level():
    background, call = colours_of("jet")[[40, 232]]
    blend = Image.new("RGBA", (1, 1), tuple(np.rint((background + call) / 2).astype(int)))
    assert undo(np.asarray(blend), "jet")[0, 0] == pytest.approx(136, abs=16)
