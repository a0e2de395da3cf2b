"""JSON files that batfm reads back. Each carries its format version and a checksum."""

import json
from pathlib import Path
from typing import Any

from zlib_ng.zlib_ng import crc32

from batfm.errors import BatfmError, check_version
from batfm.storage.atomic import PathLike, write_json
from batfm.storage.paths import open_binary

_CHECKSUM = "checksum"


def write_versioned(path: Path, contents: dict[str, Any]) -> None:
    """`contents` holds its `format_version`."""
    write_json(path, contents | {_CHECKSUM: _checksum(json.loads(json.dumps(contents)))})


def read_versioned(path: PathLike, newest: int) -> dict[str, Any]:
    """The contents without their checksum. Files of 0.3.0 and before have none."""
    try:
        with open_binary(path, whole=True) as file:
            stored = json.load(file)
        check_version(path, stored["format_version"], newest)
        is_whole = _CHECKSUM not in stored or stored.pop(_CHECKSUM) == _checksum(stored)
    except (ValueError, KeyError, TypeError, RecursionError):
        raise BatfmError(f"{path}: damaged, or not written by batfm") from None
    if not is_whole:
        raise BatfmError(f"{path}: damaged, or it has changed since batfm wrote it")
    return stored


def _checksum(contents: dict[str, Any]) -> str:
    """Of the values, so that line endings and indentation may change."""
    return f"{crc32(json.dumps(contents, sort_keys=True).encode()):08x}"
