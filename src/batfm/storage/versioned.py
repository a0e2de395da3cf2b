"""JSON files that carry a format version and a checksum."""

import json
from typing import Any

from batfm.errors import BatfmError, check_version
from batfm.storage.atomic import PathLike
from batfm.storage.paths import open_binary


def read_versioned(path: PathLike, newest: int) -> dict[str, Any]:
    """A JSON object that batfm wrote, with its `format_version` checked."""
    try:
        with open_binary(path, whole=True) as file:
            stored = json.load(file)
        version = stored["format_version"]
    except (ValueError, KeyError, TypeError):
        raise BatfmError(f"{path}: damaged, or not written by batfm") from None
    check_version(path, version, newest)
    return stored
