"""`shard`: recordings or images → WebDataset tars, their index and the noise bank."""

import math
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from pydantic import ByteSize, TypeAdapter, ValidationError

from batfm.errors import BadRecording, BatfmError
from batfm.formats.inputs import Inputs, Source
from batfm.formats.manifest import Entry
from batfm.formats.run import read_versioned
from batfm.formats.species import is_noise
from batfm.parallel import map_recordings
from batfm.progress import Bar, say
from batfm.shards import index as layout
from batfm.shards.index import SHARDS_VERSION, SUMMARY_NAME, ShardSet
from batfm.shards.merge import merge_parts
from batfm.shards.part import PARTS_FOLDER, finished_part, write_part
from batfm.spectrogram.grid import AnyGrid
from batfm.spectrogram.patches import PATCHES_PER_SEGMENT, Patches, cut_patches
from batfm.spectrogram.pictures import infer_grid
from batfm.storage.atomic import PathLike, write_json
from batfm.storage.ledger import LEDGER_NAME, announce_skipped, nothing_usable
from batfm.storage.lock import sole_writer

NOISE_PATCHES = 10_000
_TAR_BYTES_A_SAMPLE = layout.PATCH_BYTES + 2048
_PILOT_RECORDINGS = 16
_PLAN = f"{PARTS_FOLDER}/plan.json"


def shard(
    source: Source,
    out: PathLike,
    *,
    shard_size: int | str = "2GB",
    patches: int = PATCHES_PER_SEGMENT,
    noise_patches: int = NOISE_PATCHES,
    seed: int = 0,
    time_expansion: float | None = None,
    like: PathLike | None = None,
    overwrite: bool = False,
    workers: int | None = None,
) -> ShardSet:
    """Pack up to `patches` patches from each ten seconds of each recording.

    The same call again finishes a job that was stopped, to the same bytes. `like` names
    shards whose grid to use, so that 16-bit and float images get the same range.
    """
    if patches < 1 or noise_patches < 0 or seed < 0:
        raise BatfmError("shard needs at least one patch a recording, and no negative number")
    folder = Path(out)
    inputs = Inputs(source, exclude=folder)
    grid = ShardSet(like).grid if like else infer_grid(inputs, workers)
    plan: dict[str, Any] = {
        "format_version": SHARDS_VERSION,
        "input": _fingerprint(inputs),
        "grid": grid.model_dump(),
        "shard_size": parse_size(shard_size),
        "patches": patches,
        "noise_patches_limit": noise_patches,
        "seed": seed,
        "time_expansion": time_expansion,
    }
    with sole_writer(folder):
        if overwrite:
            _clear(folder)
        _check_same_job(folder, plan)
        if not (folder / SUMMARY_NAME).exists():
            write_json(folder / _PLAN, plan)
            parts = _write_parts(folder, inputs, grid, plan, workers)
            if not any(part["samples"] for part in parts):
                _clear(folder)
                raise _no_samples(parts)
            merge_parts(folder, plan, parts, inputs.passed_over)
        shutil.rmtree(folder / PARTS_FOLDER, ignore_errors=True)
    shards = ShardSet(folder)
    announce_skipped(shards.summary["skipped"], folder / LEDGER_NAME)
    return shards


def parse_size(size: int | str) -> int:
    with suppress(ValidationError):
        if size_bytes := int(TypeAdapter(ByteSize).validate_python(size)):
            return size_bytes
    raise BatfmError(f"{size!r} is not a size; write it as 2GB or 500MB")


def _write_parts(
    folder: Path, inputs: Inputs, grid: AnyGrid, plan: dict[str, Any], workers: int | None
) -> list[dict[str, Any]]:
    order = np.random.default_rng(plan["seed"]).permutation(len(inputs))
    cut_early: dict[int, Patches | BadRecording] = {}

    def cut(item: tuple[int, Entry]) -> Patches | BadRecording:
        position, entry = item
        if position in cut_early:
            return cut_early.pop(position)
        patches = cut_patches(entry, grid, plan["patches"], plan["time_expansion"])
        if patches.pixels.min() == patches.pixels.max():
            raise BadRecording("its spectrogram is blank: digital silence, or too short to show")
        return patches

    def cut_all(positions: np.ndarray) -> Iterator[tuple[int, Entry, Patches | BadRecording]]:
        items = zip(map(int, positions), inputs.take(positions), strict=True)
        return ((*item, patches) for item, patches in map_recordings(cut, items, workers))

    samples = 0  # in a few recordings, from which to size the shards
    for position, entry, patches in cut_all(order[:_PILOT_RECORDINGS]):
        cut_early[position] = patches
        if isinstance(patches, Patches) and not is_noise(entry.get("label")):
            samples += len(patches.pixels)
    expected_bytes = len(inputs) * max(samples / len(cut_early), 1) * _TAR_BYTES_A_SAMPLE
    count = min(math.ceil(expected_bytes / plan["shard_size"]), len(inputs))

    parts = [finished_part(folder, number) for number in range(count)]
    done = sum(len(order[number::count]) for number in range(count) if parts[number])
    if done:
        say(f"Resuming: {sum(map(bool, parts))} of {count} shards are already built")
    with Bar("Sharding", len(inputs), done) as bar:
        return [
            part
            or write_part(
                folder,
                number,
                bar.count(cut_all(order[number::count])),
                len(range(number, plan["noise_patches_limit"], count)),
            )
            for number, part in enumerate(parts)
        ]


def _no_samples(parts: list[dict[str, Any]]) -> BatfmError:
    if any(part["noise_recordings"] for part in parts):
        return BatfmError("every usable recording is labelled noise, which leaves none to train on")
    return nothing_usable(sum(part["skipped"] for part in parts), parts[0]["first"])


def _fingerprint(inputs: Inputs) -> str:
    digest = blake2b(digest_size=16)
    for entry in inputs:
        size = os.path.getsize(entry.path) if os.path.isfile(entry.path) else None
        fields = {**entry.fields, "path": None}
        digest.update(os.fsencode(entry.path) + orjson.dumps([size, fields]))
    return digest.hexdigest()


def _check_same_job(folder: Path, plan: dict[str, Any]) -> None:
    found = [path for path in (folder / SUMMARY_NAME, folder / _PLAN) if path.exists()]
    if not found and (strays := _own_files(folder)):
        raise BatfmError(
            f"{strays[0]} is in the way; choose an empty folder, or pass --overwrite to replace it"
        )
    stored = read_versioned(found[0], SHARDS_VERSION) if found else plan
    if changed := [key for key in plan if stored.get(key) != plan[key]]:
        raise BatfmError(
            f"{folder} holds shards made with a different {' and '.join(changed)}; "
            "choose another folder, or pass --overwrite to replace them"
        )


def _own_files(folder: Path) -> list[Path]:
    arrays = (layout.INDEX_NAME, layout.NOISE_NAME, layout.IDENTITIES_NAME)
    return [
        path
        for path in sorted(folder.iterdir())
        if path.name in arrays or re.fullmatch(r"shard-\d{6,}\.tar", path.name)
    ]


def _clear(folder: Path) -> None:
    (folder / SUMMARY_NAME).unlink(missing_ok=True)
    shutil.rmtree(folder / PARTS_FOLDER, ignore_errors=True)
    for path in _own_files(folder):
        path.unlink()
