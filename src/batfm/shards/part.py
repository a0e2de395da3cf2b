"""Build one shard, with its share of the index, the noise bank and the ledger."""

import json
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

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


class Cut(NamedTuple):
    position: int  # among the inputs
    entry: Entry
    patches: Patches | BadRecording


class _Sample(NamedTuple):
    position: int
    entry: Entry
    score: float
    column: int
    pixels: np.ndarray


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
    folder: Path, number: int, bundles: Iterable[tuple[int, list[Cut]]], noise_quota: int
) -> None:
    """Each bundle comes with the number of its recording.

    They come in random order, so the first `noise_quota` backgrounds are a fair draw.
    """
    counts = dict.fromkeys(("samples", "recordings", "noise_recordings", "noise_patches"), 0)
    with ExitStack() as stack:
        index, identities, noise, skipped = (
            stack.enter_context(atomic_write(part_file(folder, number, kind)))
            for kind in ("index", "identities", "noise", "skipped")
        )
        tar = TarWriter(stack.enter_context(atomic_write(folder / shard_name(number))))
        ledger = Ledger(skipped)
        for recording, cuts in bundles:
            samples, is_noisy = list[_Sample](), False
            for position, entry, patches in cuts:
                if isinstance(patches, BadRecording):
                    ledger.add(entry.path, patches)
                    continue
                identities.write(np.array(patches.identity, "<u8").tobytes())
                backgrounds = patches.quiet
                if is_noise(entry.get("label")):
                    backgrounds, is_noisy = [*patches.pixels[:4], *backgrounds], True
                else:
                    each = zip(patches.scores, patches.columns, patches.pixels, strict=True)
                    samples += [_Sample(position, entry, *patch) for patch in each]
                for patch in backgrounds[: noise_quota - counts["noise_patches"]]:
                    noise.write(patch.tobytes())
                    counts["noise_patches"] += 1
            index.write(_add_samples(tar, number, recording, samples).tobytes())
            counts["samples"] += len(samples)
            if (samples or is_noisy) and cuts[0].position == recording:  # its first bundle
                counts["recordings" if samples else "noise_recordings"] += 1
        facts = {**counts, "skipped": ledger.count, "first": ledger.first, "tar": tar.finish()}
    write_json(part_file(folder, number, "json"), facts)


def _add_samples(tar: TarWriter, number: int, recording: int, samples: list[_Sample]) -> np.ndarray:
    rows = np.empty(len(samples), SAMPLE)
    for n, sample in enumerate(sorted(samples, key=lambda sample: -sample.score)):
        known = {key: value for key in _SAMPLE_KEYS if (value := sample.entry.get(key)) is not None}
        fields = {**known, "recording": recording, "patch": n, "column": sample.column}
        offset = tar.add(f"{sample.position:09d}_{n:03d}", sample.pixels, fields)
        rows[n] = offset, number, crc32(sample.pixels), recording, n, len(rows)
    return rows
