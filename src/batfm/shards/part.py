"""Build one shard, with its share of the index, the noise bank and the ledger."""

import json
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from zlib_ng.zlib_ng import crc32

from batfm.echolocation.patches import Patches
from batfm.errors import BadRecording
from batfm.manifests.ledger import Ledger
from batfm.manifests.manifest import Entry
from batfm.shards.index import SAMPLE, shard_name
from batfm.shards.tar import TarWriter
from batfm.storage.atomic import atomic_write, write_json
from batfm.storage.parts import PARTS_FOLDER
from batfm.taxa.codes import is_noise

_SAMPLE_KEYS = ("path", "label", "site", "device", "group", "time")


def part_file(folder: Path, number: int, kind: str) -> Path:
    return folder / PARTS_FOLDER / f"{number:06d}.{kind}"


def finished_part(folder: Path, number: int) -> dict[str, Any]:
    """The receipt of `write_part`. Empty unless it ran to its end and the tar is still there."""
    receipt, tar = part_file(folder, number, "json"), folder / shard_name(number)
    if not (receipt.exists() and tar.exists()):
        return {}
    facts = json.loads(receipt.read_bytes())
    return facts if tar.stat().st_size == facts["tar"]["size_bytes"] else {}


def write_part(
    folder: Path,
    number: int,
    recordings: Iterable[tuple[int, Entry, Patches | BadRecording]],
    noise_quota: int,
) -> None:
    """Recordings come in random order, so the first `noise_quota` backgrounds are a fair draw."""
    counts = dict.fromkeys(("samples", "recordings", "noise_recordings", "noise_patches"), 0)
    with ExitStack() as stack:
        index, identities, noise, skipped = (
            stack.enter_context(atomic_write(part_file(folder, number, kind)))
            for kind in ("index", "identities", "noise", "skipped")
        )
        tar = TarWriter(stack.enter_context(atomic_write(folder / shard_name(number))))
        ledger = Ledger(skipped)
        for position, entry, patches in recordings:
            if isinstance(patches, BadRecording):
                ledger.add(entry.path, patches)
                continue
            identities.write(np.array(patches.identity, "<u8").tobytes())
            backgrounds = patches.quiet
            if is_noise(entry.get("label")):
                backgrounds = [*patches.pixels[:4], *backgrounds]
                counts["noise_recordings"] += 1
            else:
                index.write(_add_samples(tar, number, position, entry, patches).tobytes())
                counts["samples"] += len(patches.pixels)
                counts["recordings"] += 1
            for patch in backgrounds[: noise_quota - counts["noise_patches"]]:
                noise.write(patch.tobytes())
                counts["noise_patches"] += 1
        facts = {**counts, "skipped": ledger.count, "first": ledger.first, "tar": tar.finish()}
    write_json(part_file(folder, number, "json"), facts)


def _add_samples(
    tar: TarWriter, number: int, position: int, entry: Entry, patches: Patches
) -> np.ndarray:
    shared = {key: entry.get(key) for key in _SAMPLE_KEYS if entry.get(key) is not None}
    rows = np.empty(len(patches.pixels), SAMPLE)
    for n, (patch, column) in enumerate(zip(patches.pixels, patches.columns, strict=True)):
        fields = {**shared, "recording": position, "patch": n, "column": column}
        offset = tar.add(f"{position:09d}_{n:03d}", patch, fields)
        rows[n] = offset, number, crc32(patch), position, n, len(rows)
    return rows
