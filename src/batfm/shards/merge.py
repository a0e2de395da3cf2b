"""Join the parts that each shard left into one index, noise bank and ledger."""

import shutil
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from batfm.manifests.inputs import Inputs
from batfm.manifests.job import Job
from batfm.manifests.ledger import Ledger
from batfm.shards import index as layout
from batfm.shards.part import part_file
from batfm.shards.tar import npy_header
from batfm.spectrogram.grid import SIZE
from batfm.storage.atomic import atomic_write
from batfm.storage.checksums import file_facts
from batfm.storage.versioned import write_versioned


def merge_parts(
    folder: Path,
    plan: dict[str, Any],
    parts: list[dict[str, Any]],
    inputs: Inputs,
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

    used = sum(part_file(folder, n, "identities").stat().st_size for n in range(len(parts))) // 16
    for name, dtype, shape in (
        (layout.INDEX_NAME, layout.SAMPLE, (totals["samples"],)),
        (layout.IDENTITIES_NAME, np.dtype("<u8"), (used, 2)),
        (layout.NOISE_NAME, np.dtype("u1"), (totals["noise_patches"], SIZE, SIZE)),
    ):
        with atomic_write(folder / name) as file:
            file.write(npy_header(dtype, shape))
            append_parts(name.removesuffix(".npy"), file)
        files[name] = file_facts(folder / name)

    with Job.of_folder("shard", inputs, folder) as job:
        for number in range(len(parts)):
            with open(part_file(folder, number, "skipped"), "rb") as file:
                for path, cause in Ledger(file):
                    job.ledger.add(path, cause)
        job.used = used
        job.check_some_used()
    totals["skipped"] = job.skipped
    write_versioned(
        folder / layout.SUMMARY_NAME, {**plan, **totals, "shards": len(parts), "files": files}
    )
