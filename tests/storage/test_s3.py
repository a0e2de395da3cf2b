import base64
import hashlib
import io
import os
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
from helpers import assert_same_weights, folder_bytes, hiss, read_lines, tiny, upload, write_lines

import batfm
from batfm.storage import s3, s3_transfer


def without_paths(manifest):
    return [line | {"path": os.path.basename(line["path"])} for line in read_lines(manifest)]


def test_a_listing_goes_past_one_page_and_stays_in_its_folder(bucket):
    keys = [f"many/{n:04d}.wav" for n in range(1003)]
    with ThreadPoolExecutor(4) as pool:
        put = bucket.meta.client.put_object
        list(pool.map(lambda key: put(Bucket=bucket.name, Key=key), [*keys, "many2/x.wav"]))
    listed = [s3.split_url(url)[1] for url, _ in s3.list_objects(f"s3://{bucket.name}/many")]
    assert listed == keys


def test_a_catalog_reads_headers_only_and_outlasts_faults(archive, survey, proxy, tmp_path):
    expected = without_paths(batfm.catalog(survey.parent, tmp_path / "local.jsonl"))
    assert without_paths(batfm.catalog(archive, tmp_path / "s3.jsonl")) == expected
    assert sum(proxy.body_bytes) < 0.45 * sum(line["size_bytes"] for line in expected)
    proxy.spoil("drop", "503", "cut")
    assert without_paths(batfm.catalog(archive, tmp_path / "s3.jsonl")) == expected
    assert set(proxy.faults) == {"drop", "503", "cut"}


def test_flac_empty_and_missing_objects(bucket, tmp_path):
    flac = io.BytesIO()
    soundfile.write(flac, hiss(2), 256_000, format="FLAC")
    bucket.put_object(Key="odd/a.flac", Body=flac.getvalue())
    bucket.put_object(Key="odd/b.wav")
    urls = [f"s3://{bucket.name}/odd/{name}" for name in ("a.flac", "b.wav", "c.wav")]
    assert [x["duration_s"] for x in read_lines(batfm.catalog(urls, tmp_path / "m.jsonl"))] == [2]
    empty, missing = (line["cause"] for line in read_lines(tmp_path / "m.skipped.jsonl"))
    assert "0 bytes" in empty and "no such object" in missing


def test_shards_straight_from_faulty_s3_hold_the_same_samples(archive, shards, proxy, tmp_path):
    manifest = batfm.catalog(archive, tmp_path / "m.jsonl")
    proxy.spoil("drop", "503", "cut", "flip")
    from_s3 = batfm.shard(manifest, tmp_path / "shards", shard_size="3MB")
    np.testing.assert_array_equal(from_s3.index["crc"], shards.index["crc"])
    assert "flip" in proxy.faults


@pytest.mark.parametrize("step", [batfm.shard, batfm.stage, batfm.spectrograms])
def test_an_outage_stops_the_job_and_a_rerun_loses_nothing(archive, proxy, tmp_path, step):
    manifest = batfm.catalog(archive, tmp_path / "m.jsonl")
    proxy.fault = lambda number, path: "drop" if "00004" in path else None
    with pytest.raises(batfm.BatfmError, match="S3 failed 14 times") as caught:
        step(manifest, tmp_path / "out")
    assert "127.0.0.1" not in str(caught.value)
    proxy.fault = lambda number, path: None
    step(manifest, tmp_path / "out")
    step(manifest, tmp_path / "unbroken")
    assert folder_bytes(tmp_path / "out") == folder_bytes(tmp_path / "unbroken")
    assert not (tmp_path / "out" / "skipped.jsonl").exists()


def test_wrong_credentials_are_not_bad_recordings(archive, proxy, monkeypatch, tmp_path):
    manifest = write_lines(tmp_path / "m.jsonl", [{"path": f"{archive}/sim-0-000000.wav"}])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    with pytest.raises(batfm.BatfmError, match="S3 refused") as caught:
        batfm.stage(manifest, tmp_path / "out")
    assert "wrong-secret" not in str(caught.value)


@pytest.mark.parametrize("mode", ["data.workers=0", "data.workers=2", "data.copy_to_cache=true"])
def test_training_from_faulty_s3_gives_the_local_weights(
    bucket, shards, run, proxy, tmp_path, mode
):
    url = upload(bucket, shards.folder, "shards")
    assert batfm.verify(url).samples == shards.samples
    proxy.spoil("drop", "503", "cut", "flip")
    settings = ("trainer.max_epochs=2", f"data.cache={tmp_path / 'cache'}", mode)
    remote = batfm.train("laptop", *tiny(url, tmp_path / "run"), *settings)
    assert_same_weights(remote, run)
    assert bool(list(tmp_path.rglob("*.tar"))) == ("copy" in mode)
    stored = b"".join(folder_bytes(remote).values())
    assert b"testtest" not in stored and b"127.0.0.1" not in stored


@pytest.mark.parametrize("name", ["SHA256", "CRC32"])
def test_an_encrypted_object_is_checked_by_its_checksum_and_not_its_etag(name):
    digest = hashlib.sha256(b"bat").digest() if name == "SHA256" else zlib.crc32(b"bat").to_bytes(4)
    about = {"ContentLength": 3, "ETag": f'"{"0" * 32}"', "ServerSideEncryption": "aws:kms"}
    assert s3_transfer.compare("", io.BytesIO(b"bat"), about) == "size"
    about[f"Checksum{name}"] = base64.b64encode(digest).decode()
    assert s3_transfer.compare("", io.BytesIO(b"bat"), about) == "checksum"
    assert s3_transfer.compare("", io.BytesIO(b"cat"), about) is None
