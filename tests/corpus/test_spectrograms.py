import numpy as np
from helpers import absolute_lines, hiss, picture_of, write_wav

import batfm


def test_images_give_the_shards_that_their_audio_gives(survey, shards, tmp_path):
    images = batfm.spectrograms(survey, tmp_path / "images")
    from_images = batfm.shard(images, tmp_path / "shards", shard_size="3MB")
    assert from_images.grid == shards.grid
    np.testing.assert_array_equal(from_images.index["crc"], shards.index["crc"])


def test_equal_names_stay_apart_and_long_files_come_in_parts(tmp_path):
    write_wav(tmp_path / "in" / "1" / "a.wav")
    long = write_wav(tmp_path / "in" / "2" / "a.wav", hiss(70, 96_000), rate=96_000)
    _, *parts = absolute_lines(batfm.spectrograms(tmp_path / "in", tmp_path / "out").out)
    assert [(x["offset_s"], x["duration_s"]) for x in parts] == [(0, 60), (60, 10)]
    whole = np.concatenate([picture_of(part["path"]) for part in parts], axis=1)
    np.testing.assert_array_equal(whole, picture_of(long))
