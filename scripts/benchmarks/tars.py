"""Other tools' tars beside stock WebDataset decoding them. docs/tars.md says what each row does."""

import argparse
import gzip
import io
import math
import os
import resource
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import boto3
import numpy as np
import psutil
import soundfile
import webdataset
from benchmarks.measure import Rate, show
from PIL import Image

import batfm
from batfm.echolocation.patches import cut_patches
from batfm.manifests.inputs import Inputs, open_input
from batfm.manifests.manifest import Manifest
from batfm.spectrogram.grid import BATS

_TARS, _DISTINCT = 4, 40
_OWN_SERVER = "BATFM_TEST_S3"  # set by scripts/local-s3


class _Corpus(NamedTuple):
    suffix: str
    pixels: int  # the side of each image
    count: int
    tar_suffix: str = "tar"


# The largest are past what batfm keeps in memory of S3 objects and of compressed tars.
_CORPORA = (
    _Corpus("png", 224, 200),
    _Corpus("png", 100, 4000),
    _Corpus("jpg", 224, 4000),
    _Corpus("png", 224, 4000, "tar.gz"),
    _Corpus("npy", 224, 15_000),
    _Corpus("npy", 224, 15_000, "tar.gz"),
    _Corpus("wav", 0, 200),
)


def tars(options: argparse.Namespace, manifest: Path, work: Path) -> None:
    for corpus in _CORPORA:
        files = _write(work / "tars", corpus, _contents(manifest, corpus))
        megabytes = sum(map(os.path.getsize, files)) / 1e6
        side = f" of {corpus.pixels} pixels" if corpus.pixels else ""
        title = f"{corpus.count} {corpus.suffix}{side}, {megabytes:.0f} MB of {corpus.tar_suffix}"
        _compare(f"{title}, local", files, files, corpus, work)
        if _OWN_SERVER in os.environ:
            with _uploaded(files) as (urls, signed):
                _compare(f"{title}, S3", urls, signed, corpus, work)
        shutil.rmtree(work / "tars")


@contextmanager
def _uploaded(files: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    """Their URLs for batfm, and signed ones, which WebDataset reads through curl."""
    client, bucket = boto3.client("s3"), f"bench-{uuid.uuid4().hex}"
    client.create_bucket(Bucket=bucket)
    keys = [os.path.basename(file) for file in files]
    for file, key in zip(files, keys, strict=True):
        with open(file, "rb") as body:  # in one part, or the server is slow to give ranges
            client.put_object(Bucket=bucket, Key=key, Body=body)
    sign = partial(client.generate_presigned_url, "get_object")
    yield [f"s3://{bucket}/{k}" for k in keys], [sign({"Bucket": bucket, "Key": k}) for k in keys]
    for key in keys:
        client.delete_object(Bucket=bucket, Key=key)
    client.delete_bucket(Bucket=bucket)


def _contents(manifest: Path, corpus: _Corpus) -> list[bytes]:
    entries = islice(Manifest(manifest), _DISTINCT)
    if corpus.suffix == "wav":
        return [Path(entry.path).read_bytes() for entry in entries]
    pulses = (Image.fromarray(cut_patches(entry, BATS).pixels[0]) for entry in entries)
    return [_encoded(np.asarray(x.resize([corpus.pixels] * 2)), corpus.suffix) for x in pulses]


def _encoded(image: np.ndarray, suffix: str) -> bytes:
    file = io.BytesIO()
    if suffix == "npy":
        np.save(file, image)
    else:
        Image.fromarray(image).save(file, "PNG" if suffix == "png" else "JPEG")
    return file.getvalue()


def _write(folder: Path, corpus: _Corpus, contents: list[bytes]) -> list[str]:
    folder.mkdir()
    files = [str(folder / f"train-{n}.{corpus.tar_suffix}") for n in range(_TARS)]
    members = cycle(contents)
    create = partial(gzip.open, compresslevel=1) if "gz" in corpus.tar_suffix else open
    for number, file in enumerate(files):
        with create(file, "wb") as stream, webdataset.TarWriter(stream) as tar:
            for n in range(number, corpus.count, _TARS):
                about = {"label": "MYLU", "site": f"site {n % 9}", "path": f"night/{n // 8}.wav"}
                tar.write({"__key__": f"{n:07d}", corpus.suffix: next(members), "json": about})
    return files


def _compare(title: str, ours: list[str], theirs: list[str], corpus: _Corpus, work: Path) -> None:
    """The contenders take turns, so that a busy moment favours none."""
    suffix, in_order = corpus.suffix, range(corpus.count)
    shuffled = np.random.default_rng(0).permutation(corpus.count).tolist()
    audio = webdataset.handle_extension("wav", lambda data: _samples(io.BytesIO(data)))
    stock = webdataset.WebDataset(theirs, shardshuffle=False).decode(audio, "l8")
    jobs: dict[str, Callable[[], object]] = {
        "stock WebDataset, decoding in order": lambda: sum(len(x[suffix]) for x in stock),
        "batfm, the same decoding": lambda: _decode(ours, suffix, in_order),
        "batfm, the same decoding, shuffled": lambda: _decode(ours, suffix, shuffled),
        "batfm catalog": lambda: batfm.catalog(ours, work / "tars.jsonl", time_expansion=10),
    }
    best = dict.fromkeys(jobs, math.inf)
    for _ in range(2):
        for name, job in jobs.items():
            best[name] = min(best[name], _core_s(job))
    best["batfm shard"] = _core_s(lambda: batfm.shard(ours, work / "tar-shards", time_expansion=10))
    shutil.rmtree(work / "tar-shards")
    peer, *own = ((name, Rate(corpus.count / seconds)) for name, seconds in best.items())
    show(f"{title}: samples a core-second", dict([peer]), dict(own))


def _core_s(work: Callable[[], object]) -> float:
    """Of this process and its children, curl and workers among them, but not of the S3 server."""

    def used_s() -> float:
        usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        ended_s = sum(usage.ru_utime + usage.ru_stime for usage in usages)
        return ended_s + sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())

    before = used_s()
    work()
    return used_s() - before


def _decode(paths: list[str], suffix: str, positions: Iterable[int]) -> None:
    """The peer's work, on one thread, with batfm's listing and reading in place of its own."""
    decode = {"npy": np.load, "wav": _samples}.get(suffix, _pixels)
    for entry in Inputs(paths).take(positions):
        with open_input(entry.path, whole=True) as file:
            decode(file)


def _pixels(file: io.BytesIO) -> np.ndarray:
    return np.asarray(Image.open(file).convert("L"))


def _samples(file: io.BytesIO) -> np.ndarray:
    return soundfile.read(file, dtype="float32")[0]
