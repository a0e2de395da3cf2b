"""The checkpoint file: tensors and plain values only. See docs/formats.md."""

import zipfile
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path
from typing import Any

import torch

from batfm.errors import BatfmError, check_version
from batfm.runs.migrations import RUN_VERSION, migrated
from batfm.storage.atomic import atomic_write

_BACKBONE, _DIGEST = "encoder.backbone.", "backbone_sha256"


def write_checkpoint(path: Path, contents: dict[str, Any]) -> None:
    contents = contents | {_DIGEST: _backbone_digest(contents)}
    with atomic_write(path) as file:
        try:
            torch.save({"format_version": RUN_VERSION, **contents}, file)
        except RuntimeError as error:
            if isinstance(error.__context__, OSError):  # torch hides a full disk behind its own
                raise error.__context__ from None
            raise


def read_checkpoint(path: Path) -> dict[str, Any]:
    with open(path, "rb") as file:
        try:
            if zipfile.ZipFile(file).testzip():  # torch ignores the checksums that it writes
                raise zipfile.BadZipFile
            file.seek(0)
            contents = torch.load(file, map_location="cpu", weights_only=True)
            version, _ = contents["format_version"], contents["config"]
        except Exception:  # the loader raises many types on foreign files
            raise BatfmError(f"{path}: damaged, or not a batfm checkpoint") from None
    check_version(path, version, RUN_VERSION)
    return migrated(contents)


def is_as_trained(contents: dict[str, Any]) -> bool:
    """False if someone has put other weights into the checkpoint. Older ones cannot tell."""
    return _DIGEST not in contents or contents[_DIGEST] == _backbone_digest(contents)


def weights_digest(tensors: Iterable[torch.Tensor]) -> str:
    digest = sha256()
    for tensor in filter(torch.is_tensor, tensors):  # a user's module may store more
        digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _backbone_digest(contents: dict[str, Any]) -> str:
    weights = contents.get("state_dict", {}).items()
    return weights_digest(tensor for key, tensor in weights if key.startswith(_BACKBONE))
