import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from helpers import absolute_lines, entry, hiss, read_lines, tiny, write_lines, write_wav
from PIL import Image

import batfm
from batfm.echolocation.patches import cut_patches


def test_a_row_a_recording_is_the_weighted_mean_of_its_patches(run, survey, tmp_path):
    quiet = write_wav(tmp_path / "quiet.wav", hiss(0.01))
    lines = [*absolute_lines(survey)[:9], {"path": "missing.wav"}, {"path": quiet.name}]
    done = batfm.embed(
        run, write_lines(tmp_path / "m.jsonl", lines), tmp_path / "e.parquet", precision="fp32"
    )
    table = pq.read_table(done.out).to_pydict()
    assert table["path"] == [line["path"] for line in lines if line["path"] != "missing.wav"]
    assert [x["cause"] for x in read_lines(tmp_path / "e.skipped.jsonl")] == ["no such file"]
    encoder = batfm.load(run, precision="fp32")
    for path, vector in zip(table["path"], table["embedding"], strict=True):
        patches = cut_patches(entry(tmp_path / path), encoder.grid)
        each = encoder.cpu()(torch.from_numpy(patches.pixels)[:, None]).detach()
        mean = np.average(each, axis=0, weights=np.square(patches.scores))
        np.testing.assert_allclose(vector, mean / np.linalg.norm(mean), atol=1e-4)


def test_a_model_trained_on_images_takes_images_and_refuses_audio(survey, tmp_path):
    (images := tmp_path / "images").mkdir()
    for n in range(16):
        pixels = np.random.default_rng(n).integers(0, 60, (100, 90), np.uint8)
        pixels[40 + n : 45 + n, 35:55] = 255  # a call
        Image.fromarray(pixels).save(images / f"{n}.png")
    shards = batfm.shard(images, tmp_path / "shards")
    run = batfm.train("laptop", *tiny(shards, tmp_path / "run"), "trainer.max_steps=2")
    assert batfm.embed(run, images, tmp_path / "a.parquet").recordings == 16
    with pytest.raises(batfm.BatfmError, match="this is audio"):
        batfm.embed(run, survey, tmp_path / "b.parquet")
    assert not (tmp_path / "b.parquet").exists()
