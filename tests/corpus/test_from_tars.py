"""Every later step gives from tars what it gives from the same files, loose."""

import gzip
from collections import Counter

import numpy as np
import pytest
from anabat import write_pass
from helpers import absolute_lines, cli, folder_bytes, read_lines, upload
from tar_files import contents_of, png, tar_bytes, write_tar

import batfm
from batfm.manifests.groups import group_of
from batfm.manifests.inputs import Inputs
from batfm.shards import build


@pytest.fixture(scope="module")
def tars(whistlers, tmp_path_factory):
    """Of the whistlers, in their order, with keys that start again in each tar."""
    folder, lines = tmp_path_factory.mktemp("tars"), read_lines(whistlers)
    for number, name in enumerate(["a.tar", "b.tar.gz", "c.tar"]):
        members = {}
        for n, line in enumerate(lines[8 * number : 8 * number + 8]):
            members |= {
                f"{n}.wav": (whistlers.parent / line["path"]).read_bytes(),
                f"{n}.json": line,
            }
        data = tar_bytes(members)
        (folder / name).write_bytes(gzip.compress(data, 1) if "gz" in name else data)
    return folder


@pytest.fixture(scope="module")
def listed(tars, tmp_path_factory):
    return batfm.catalog(tars, tmp_path_factory.mktemp("listed") / "all.jsonl").out


@pytest.fixture(scope="module")
def loose(whistlers, tmp_path_factory):
    return batfm.shard(whistlers, tmp_path_factory.mktemp("loose"), shard_size="1MB")


def test_the_command_line_shards_a_pattern(tars, loose, tmp_path):
    pattern = f"{tars}/{{a.tar,b.tar.gz,c.tar}}"
    result = cli("shard", pattern, "--out", tmp_path, "--shard-size", "1MB")
    assert result.returncode == 0, result.stderr
    np.testing.assert_array_equal(np.load(tmp_path / "index.npy")["crc"], loose.index["crc"])


def test_tasks_and_a_resumed_job_give_the_same_bytes(listed, tmp_path, monkeypatch):
    batfm.shard(listed, tmp_path / "whole", shard_size="1MB")
    for task in ("1/2", "0/2"):
        batfm.shard(listed, tmp_path / "tasks", shard_size="1MB", task=task)
    write_part = build.write_part

    def stopping(folder, number, *rest):
        if number == 2:
            raise KeyboardInterrupt
        write_part(folder, number, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(build, "write_part", stopping)
        batfm.shard(listed, tmp_path / "resumed", shard_size="1MB")
    batfm.shard(listed, tmp_path / "resumed", shard_size="1MB")
    whole = folder_bytes(tmp_path / "whole")
    assert folder_bytes(tmp_path / "tasks") == whole == folder_bytes(tmp_path / "resumed")


def test_sample_split_and_embed(listed, whistlers, encoder, tmp_path):
    sampled = batfm.sample(listed, tmp_path / "some.jsonl", count=20)
    batfm.split(sampled.out, tmp_path / "split")
    train, val = (read_lines(tmp_path / "split" / f"{x}.jsonl") for x in ("train", "val"))
    assert len(train) + len(val) == 20 and all(contents_of(line["path"]) for line in val)
    assert not {line["site"] for line in train} & {line["site"] for line in val}
    np.testing.assert_array_equal(encoder.embed(listed), encoder.embed(whistlers))


def test_zero_crossing_members_shard_as_the_loose_files_do(tmp_path):
    names = ["P7122218.09#", "P7122218.40#", "a.zc"]
    files = [write_pass(tmp_path / "loose" / name, 40, seed) for seed, name in enumerate(names)]
    tar = write_tar(tmp_path / "a.tar", {file.name: file.read_bytes() for file in files})
    ours, loose = batfm.shard(tar, tmp_path / "ours"), batfm.shard(files, tmp_path / "theirs")
    assert ours.summary["recordings"] == 3
    np.testing.assert_array_equal(ours.index["crc"], loose.index["crc"])


def test_from_s3_and_staged_from_it(tars, loose, bucket, proxy, tmp_path):
    manifest = batfm.catalog(upload(bucket, tars, "tars"), tmp_path / "m.jsonl").out
    proxy.spoil("drop", "503", "cut")
    from_s3 = batfm.shard(manifest, tmp_path / "shards", shard_size="1MB")
    np.testing.assert_array_equal(from_s3.index["crc"], loose.index["crc"])
    batfm.stage(manifest, tmp_path / "staged", download=False)
    assert len((tmp_path / "staged" / "transfer-rclone.txt").read_text().splitlines()) == 3
    staged = batfm.stage(manifest, tmp_path / "staged").out
    assert folder_bytes(tmp_path / "staged" / "files" / bucket.name / "tars") == folder_bytes(tars)
    for ours, theirs in zip(absolute_lines(staged), read_lines(manifest), strict=True):
        assert contents_of(ours["path"]) == contents_of(theirs["path"])


def test_an_outage_stops_the_listing_and_skips_nothing(tars, bucket, proxy, tmp_path):
    url = upload(bucket, tars, "outage")
    proxy.fault = lambda number, path: "drop" if "c.tar" in path else None
    with pytest.raises(batfm.BatfmError, match="S3 failed 14 times"):
        batfm.catalog(url, tmp_path / "m.jsonl")


def test_pulses_in_several_tars_stay_one_recording_even_when_staged(tmp_path):
    for n in range(2):
        members = {f"night/{name}_pulse{n}.png": png(n) for name in "ab"}
        members |= {"0.png": png(n), "0.json": {"path": f"x/c_pulse{n}.png"}, "1.png": png(n)}
        write_tar(tmp_path / "in" / f"{n}.tar", members)
    listed = batfm.catalog(tmp_path / "in", tmp_path / "m.jsonl").out
    for source in (tmp_path / "in", listed, batfm.stage(tmp_path / "in", tmp_path / "staged").out):
        groups = Counter(group_of(entry) for entry in Inputs(source))
        assert sorted(groups.values()) == [1, 1, 2, 2, 2]
