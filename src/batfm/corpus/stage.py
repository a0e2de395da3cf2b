"""`stage`: verified local copies of a manifest's recordings."""

import filecmp
import json
import os
import re
import shlex
import shutil
from collections import Counter
from hashlib import blake2b
from pathlib import Path

from batfm.errors import BadRecording
from batfm.manifests.array_job import build_manifest
from batfm.manifests.inputs import InputPaths, Inputs, is_media
from batfm.manifests.ledger import LEDGER_NAME, NothingUsable
from batfm.manifests.manifest import Entry
from batfm.manifests.outcome import Outcome
from batfm.progress import say
from batfm.storage.atomic import PathLike, atomic_write, local
from batfm.storage.paths import is_s3

_ABSENT, _DIFFERENT = "not in place yet", "the copy in place differs from the original"
_LISTS = ("transfer-rclone.txt", "transfer-globus.txt")


def stage(
    source: InputPaths,
    out: PathLike,
    *,
    download: bool = True,
    task: str | None = None,
    workers: int | None = None,
) -> Outcome | None:
    """Copy each recording under `out`, and write `out/manifest.jsonl` for the verified copies.

    A file that is already in place is verified and not copied. Without `download`, nothing is
    copied, and what is missing or different goes on transfer lists for rclone and Globus.
    """
    folder = local(out)
    inputs, top = Inputs(source, exclude=folder), folder.absolute()

    def place(entry: Entry) -> list[Entry]:
        target = top / staged_name(entry.path)
        try:
            check = _verify(entry.path, target) if target.is_file() else None
            if not check and not download:
                raise BadRecording(_DIFFERENT if target.exists() else _ABSENT)
            check = check or _copy(entry.path, target)
        except OSError as error:
            if error.filename != entry.path:
                raise
            raise BadRecording(error.strerror) from None
        found = {"size_bytes": target.stat().st_size, "verified": check}
        return [Entry(str(target), {"source_path": entry.path} | entry.fields | found)]

    try:
        outcome = build_manifest(
            inputs,
            folder,
            place,
            title="Staging" if download else "Verifying",
            settings=["stage", download],
            task=task,
            workers=inputs.threads(workers),
        )
    except NothingUsable:
        if not _write_lists(top):
            raise
        return Outcome(folder / _LISTS[0], 0, len(inputs))
    if outcome:
        _write_lists(top)
    return outcome


def staged_name(path: str) -> str:
    """`files/BUCKET/KEY`, unless a file system would refuse or misread that key."""
    name = path.removeprefix("s3://") if is_s3(path) else "_local/" + path.lstrip("/")
    *folders, last = parts = name.split("/")
    is_odd = any(part in ("", ".", "..") or len(os.fsencode(part)) > 255 for part in parts)
    if is_odd or re.search(r"[\\\0-\x1f]", name) or any(map(is_media, folders)):
        digest = blake2b(os.fsencode(path), digest_size=12).hexdigest()
        return f"renamed/{digest}/" + re.sub(r"[^\w.#-]|^\.+$|^$", "_", last[-60:])
    return f"files/{name}"


def _verify(path: str, target: Path) -> str | None:
    if not is_s3(path):
        return "bytes" if filecmp.cmp(path, target, shallow=False) else None
    from batfm.storage import s3, s3_transfer

    with open(target, "rb") as file:
        return s3_transfer.compare(path, file, s3.head(path))


def _copy(path: str, target: Path) -> str | None:
    with atomic_write(target, durable=False) as file:
        if is_s3(path):
            from batfm.storage.s3_transfer import download

            return download(path, file)
        with open(path, "rb") as original:
            shutil.copyfileobj(original, file)
    if check := _verify(path, target):
        return check
    target.unlink()
    raise BadRecording("it changed while it was being copied")


def _write_lists(folder: Path) -> int:
    """List the objects that the ledger says are still to come, and return their number."""
    counts: Counter[str] = Counter()
    ledger = folder / LEDGER_NAME
    with (
        atomic_write(folder / _LISTS[0]) as rclone,
        atomic_write(folder / _LISTS[1]) as globus,
        open(ledger if ledger.exists() else os.devnull, "rb") as lines,
    ):
        for line in map(json.loads, lines):
            if line["cause"] in (_ABSENT, _DIFFERENT):
                name, key = staged_name(line["path"]), line["path"].removeprefix("s3://")
                is_listed = name == f"files/{key}"
                counts["listed" if is_listed else "unlisted"] += 1
                if is_listed:
                    rclone.write(f"{key}\n".encode())
                    globus.write(f"{shlex.join([f'/{key}', str(folder / name)])}\n".encode())
    if counts["listed"]:
        say(f"{counts['listed']} files are still to come: see {folder / 'transfer-*.txt'}")
    else:
        for name in _LISTS:
            (folder / name).unlink()
    if counts["unlisted"]:
        say(f"{counts['unlisted']} local or oddly named files need a run without --no-download")
    return counts.total()
