import numpy as np
import pytest
from helpers import entry, picture_of, read_lines, write_wav
from PIL import Image

import batfm
from batfm.echolocation.patches import cut_patches
from batfm.errors import BadRecording
from batfm.shards.reader import ShardReader
from batfm.spectrogram.grid import Grid, ImageScale, Look
from batfm.spectrogram.images.files import write_image


def with_call(height, width, column, background=40, call=220, seed=0):
    image = np.random.default_rng(seed).normal(background, 4, (height, width))
    image[height // 2 : height // 2 + 8, column : column + 20] = call
    return image.astype(np.uint8)


def test_colour_becomes_grey_and_time_scales_with_height(tmp_path):
    Image.fromarray(with_call(448, 2000, 1200)).convert("RGB").save(tmp_path / "a.jpg")
    assert picture_of(tmp_path / "a.jpg", ImageScale()).shape == (224, 1000)
    patches = cut_patches(entry(tmp_path / "a.jpg"), ImageScale())
    assert patches.columns == pytest.approx([605 - 112], abs=3)


@pytest.mark.parametrize(("background", "call"), [(40, 220), (230, 20)])
def test_a_narrow_image_is_padded_with_its_background(tmp_path, background, call):
    Image.fromarray(with_call(224, 100, 40, background, call)).save(tmp_path / "a.png")
    shards = batfm.shard(tmp_path / "a.png", tmp_path / "shards")
    (patch,) = ShardReader(shards).read(np.arange(shards.samples))
    if call < background:  # shards hold light calls
        background, call = 255 - background, 255 - call
    assert shards.grid == ImageScale(look=Look())
    assert abs(patch[:, :60].astype(int) - background).max() <= 1
    assert patch[115, 112] == call


@pytest.mark.parametrize("suffix", [".npy", ".png"])
def test_deep_images_share_one_range(tmp_path, suffix):
    for name, call in (("loud", 240), ("faint", 140)):
        image, path = with_call(224, 224, 100, call=call), tmp_path / "in" / (name + suffix)
        path.parent.mkdir(exist_ok=True)
        if suffix == ".npy":
            np.save(path, image / 3 - 90)
        else:
            Image.fromarray(image.astype(np.uint16) * 200).save(path)
    shards = batfm.shard(tmp_path / "in", tmp_path / "shards")
    peaks = sorted(ShardReader(shards).read(np.arange(2)).max(axis=(1, 2)))
    assert peaks == pytest.approx([135, 255], abs=4)
    faint = batfm.shard(tmp_path / "in" / f"faint{suffix}", tmp_path / "val", like=shards)
    assert ShardReader(faint).read(np.arange(1)).max() == peaks[0]


def test_batbot_masks_and_waveplots_go_to_the_ledger(tmp_path):
    for kind in ("compressed", "mask", "compressed.waveplot", "masked.origsr"):
        Image.fromarray(with_call(237, 600, 300)).save(tmp_path / f"a.01of01.{kind}.jpg")
    shards = batfm.shard(tmp_path, tmp_path / "shards")
    assert shards.summary["recordings"] == 1
    assert ["batbot" in x["cause"] for x in read_lines(shards.folder / "skipped.jsonl")] == [
        True
    ] * 3


def test_grids_do_not_mix(tmp_path):
    picture = with_call(224, 300, 100)
    write_image(tmp_path / "own.png", picture, Grid(hop_s=0.001))
    Image.fromarray(picture).save(tmp_path / "foreign.png")
    for name, grid in (("own", Grid()), ("own", ImageScale()), ("foreign", Grid())):
        with pytest.raises(BadRecording, match="grid mismatch"):
            picture_of(tmp_path / f"{name}.png", grid)
    with pytest.raises(BadRecording, match="images only"):
        picture_of(write_wav(tmp_path / "a.wav"), ImageScale())


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([{"a": 1}]), "not a readable image"),
        (np.zeros(500), "not an image"),
        (np.zeros((1, 5000), np.uint8), "limit"),
    ],
)
def test_arrays_that_are_no_spectrogram(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(BadRecording, match=cause):
        picture_of(tmp_path / "a.npy", ImageScale())
