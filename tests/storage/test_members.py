import bz2
import gzip
import io
import lzma
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tar_files import contents_of, tar_bytes, write_tar

from batfm.errors import BadRecording, BatfmError
from batfm.manifests.inputs import Inputs, open_input
from batfm.storage import compressed, s3_blocks
from batfm.storage.members import MemberPath, as_member
from batfm.storage.tar_headers import DamagedTar, walk

_PARTS = st.text("ab.é -_@+1", min_size=1, max_size=70)
_NAMES = st.lists(_PARTS, min_size=1, max_size=3).map("/".join)
_FORMATS = st.sampled_from([tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
_COMPRESSORS = {"tar.gz": gzip.compress, "tar.bz2": bz2.compress, "tar.xz": lzma.compress}


def walked(data):
    return walk(lambda start, stop: data[start:stop])


def random_members(count, most_bytes):
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, most_bytes, count)
    return {f"{n}.npy": rng.integers(0, 40, size, "u1").tobytes() for n, size in enumerate(sizes)}


@given(st.lists(st.tuples(_NAMES, st.binary(max_size=1100)), max_size=5), _FORMATS)
def test_the_walk_finds_what_tarfile_does(members, form):
    data = tar_bytes(members, form)
    with tarfile.open(fileobj=io.BytesIO(data)) as tar:
        expected = [(x.name.encode(), x.offset_data, x.size, None) for x in tar]
    assert list(walked(data)) == expected


def test_ustar_prefixes_huge_sizes_and_joined_tars():
    name = "d" * 120 + "/a.png"
    data = tar_bytes({name: b"1"}, tarfile.USTAR_FORMAT) + tar_bytes({"b.png": b"2"})
    assert [member.name.decode() for member in walked(data)] == [name, "b.png"]
    huge = tarfile.TarInfo("night.wav")
    huge.size = 9 << 30
    for form in (tarfile.GNU_FORMAT, tarfile.PAX_FORMAT):
        assert next(walked(huge.tobuf(form))).size == 9 << 30


@given(st.integers(0, 7167), st.binary(min_size=1, max_size=8), _FORMATS)
def test_a_damaged_or_cut_tar_never_ends_quietly(at, noise, form):
    members = {"a.png": b"1" * 600, "é" * 80 + ".png": b"2" * 600, "c.png": b"3" * 2048}
    data = tar_bytes(members, form)
    with pytest.raises(DamagedTar):
        list(walked(data[:at]))
    with suppress(DamagedTar):
        assert len(list(walked(data[:at] + noise + data[at + len(noise) :]))) == 3


def test_an_unfinished_download_of_zeros_is_noticed():
    with pytest.raises(DamagedTar, match="only zeros from byte 1,024"):
        list(walked(tar_bytes({"a.png": b"1"})[:1024] + bytes(1 << 20)))


@given(st.sampled_from(["/a@1+2/b.tar", "s3://b/k.TAR.GZ", "a.tgz"]), st.integers(0, 2**50), _NAMES)
def test_a_members_path_splits_into_what_made_it(tar, number, name):
    member = MemberPath(tar, number, number + 1, name)
    assert as_member(str(member)) == member and as_member(tar) is None


def test_a_large_member_reads_as_a_file_of_its_own(tmp_path):
    data = np.random.default_rng(0).bytes(300_000)
    (entry,) = Inputs(write_tar(tmp_path / "a.tar", {"a.wav": data, "a.cls": b"after"}))
    with open_input(entry.path, whole=False) as file:
        for start, size in ((0, 44), (65_530, 12), (100, 200_000), (299_990, 50), (400_000, 1)):
            file.seek(start)
            assert file.read(size) == data[start : start + size]
    assert contents_of(entry.path, whole=False) == data


@pytest.mark.parametrize("now", [{"b.png": b"22"}, {"a.png": b"1"}, {}])
def test_a_tar_that_was_written_again_gives_no_other_samples_bytes(tmp_path, now):
    (entry,) = Inputs(write_tar(tmp_path / "a.tar", {"a.png": b"11"}))
    write_tar(tmp_path / "a.tar", now)
    with pytest.raises(BadRecording, match="has changed since it was listed"):
        contents_of(entry.path)


@pytest.mark.parametrize("suffix", _COMPRESSORS)
def test_compressed_tars_in_one_stream_or_several(tmp_path, suffix):
    members = random_members(20, 30_000)
    data, compress = tar_bytes(members), _COMPRESSORS[suffix]
    (tmp_path / f"a.{suffix}").write_bytes(compress(data[:70_001]) + compress(data[70_001:]))
    (tmp_path / "misnamed.tar").write_bytes(compress(data) + bytes(1000))
    (tmp_path / f"plain.{suffix}").write_bytes(data)
    inputs = Inputs(tmp_path)
    assert [contents_of(entry.path) for entry in inputs] == [*members.values()] * 3
    assert not inputs.passed_over.count and len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize("suffix", ["tar.gz", "tar.xz"])
@pytest.mark.parametrize("rest", [b"", b"\xff" * 50_000], ids=["cut", "spoilt"])
def test_a_broken_compressed_tar_gives_its_start_and_says_so(tmp_path, suffix, rest):
    members = random_members(100, 40_000)
    stored = _COMPRESSORS[suffix](tar_bytes(members), **({"preset": 0} if "xz" in suffix else {}))
    (tmp_path / f"a.{suffix}").write_bytes(stored[: len(stored) // 2] + rest)
    inputs = Inputs(tmp_path)
    assert 25 < len(inputs) < 60 and f"a.{suffix}: " in inputs.passed_over.first
    assert [contents_of(entry.path) for entry in inputs][:25] == [*members.values()][:25]


def test_gzip_past_the_memory_limit_is_read_at_random_from_restarts(tmp_path, monkeypatch):
    monkeypatch.setattr(compressed, "MOST_HELD_BYTES", 100_000)
    monkeypatch.setattr(compressed, "_MOST_RESTARTS", 10)
    members = random_members(60, 90_000)
    data = tar_bytes(members)
    (tmp_path / "a.tgz").write_bytes(gzip.compress(data, 1))
    (tmp_path / "b.tgz").write_bytes(
        gzip.compress(data[:900_000], 1) + gzip.compress(data[900_000:])
    )
    paths, expected = [entry.path for entry in Inputs(tmp_path)], [*members.values()] * 2
    with ThreadPoolExecutor(4) as pool:
        for order in (np.random.default_rng(0).permutation(120), range(120)):
            found = pool.map(lambda n: contents_of(paths[n], whole=bool(n % 2)), order)
            assert list(found) == [expected[n] for n in order]


def test_xz_past_the_memory_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(compressed, "MOST_HELD_BYTES", 1 << 20)
    (tmp_path / "a.tar.xz").write_bytes(lzma.compress(tar_bytes({"a.npy": bytes(2 << 20)})))
    with pytest.raises(BatfmError, match=r"a\.tar\.xz: .* limit of 1 MB in all; decompress"):
        Inputs(tmp_path)


def test_small_members_on_s3_come_in_blocks_and_outlast_faults(bucket, proxy, monkeypatch):
    monkeypatch.setattr(s3_blocks, "_BLOCK", 100_000)
    members = random_members(200, 3000)
    bucket.put_object(Key="blocks/a.tar", Body=tar_bytes(members))
    bucket.put_object(Key="blocks/b.tgz", Body=gzip.compress(tar_bytes(members)))
    bucket.put_object(Key="blocks/empty.tar")
    proxy.spoil("drop", "503", "cut")
    inputs = Inputs(f"s3://{bucket.name}/blocks")
    assert [contents_of(entry.path) for entry in inputs] == [*members.values()] * 2
    assert len(proxy.body_bytes) < 40 and proxy.faults
    assert inputs.passed_over.first.endswith("empty.tar: the file is empty (0 bytes)")


def test_headers_of_large_members_on_s3_come_without_their_contents(bucket, proxy):
    data = tar_bytes({f"{n}.wav": bytes(3 << 20) for n in range(3)})
    bucket.put_object(Key="large.tar", Body=data)
    inputs = Inputs(f"s3://{bucket.name}/large.tar")
    assert len(inputs) == 3 and sum(proxy.body_bytes) < 100_000
    for entry in [*inputs] * 4:
        with open_input(entry.path, whole=False) as file:
            assert file.read(44) == bytes(44)
    assert sum(proxy.body_bytes) < 1 << 20
    bucket.put_object(Key="large.tar", Body=data + bytes(512))
    with pytest.raises(BadRecording, match="changed while it was being read"):
        contents_of(next(iter(inputs)).path)
