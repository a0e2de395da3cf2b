"""Join the parts that each shard left into one index, noise bank and ledger."""

import shutil
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from batfm.manifests.ledger import LEDGER_NAME, Ledger
from batfm.shards import index as layout
from batfm.shards.part import part_file
from batfm.shards.tar import npy_header
from batfm.spectrogram.grid import SIZE
from batfm.storage.atomic import atomic_write, write_json
from batfm.storage.checksums import file_facts


def merge_parts(
    folder: Path,
    plan: dict[str, Any],
    parts: list[dict[str, Any]],
    passed_over: list[tuple[str, str]],
) -> None:
    """The summary is written last, and marks the set as finished."""
    totals = {
        key: sum(part[key] for part in parts)
        for key in ("samples", "recordings", "noise_recordings", "noise_patches", "skipped")
    }
    files = {layout.shard_name(number): part["tar"] for number, part in enumerate(parts)}

    def append_parts(kind: str, target: BinaryIO) -> None:
        for number in range(len(parts)):
            with open(part_file(folder, number, kind), "rb") as file:
                shutil.copyfileobj(file, target)

    recordings = totals["recordings"] + totals["noise_recordings"]
    for name, dtype, shape in (
        (layout.INDEX_NAME, layout.SAMPLE, (totals["samples"],)),
        (layout.IDENTITIES_NAME, np.dtype("<u8"), (recordings, 2)),
        (layout.NOISE_NAME, np.dtype("u1"), (totals["noise_patches"], SIZE, SIZE)),
    ):
        with atomic_write(folder / name) as file:
            file.write(npy_header(dtype, shape))
            append_parts(name.removesuffix(".npy"), file)
        files[name] = file_facts(folder / name)

    totals["skipped"] += len(passed_over)
    (folder / LEDGER_NAME).unlink(missing_ok=True)
    if totals["skipped"]:
        with atomic_write(folder / LEDGER_NAME) as file:
            append_parts("skipped", file)
            for path, cause in passed_over:
                Ledger(file).add(path, cause)
    write_json(
        folder / layout.SUMMARY_NAME, {**plan, **totals, "shards": len(parts), "files": files}
    )
