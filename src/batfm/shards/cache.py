"""Node-local copies of shards, which a node's ranks and later jobs share."""

import getpass
import os
import tempfile
from pathlib import Path

from batfm.parallel import map_recordings
from batfm.progress import track
from batfm.shards.index import ARRAYS, ShardSet, altered, damage
from batfm.storage.atomic import PathLike, atomic_write, remove_partials
from batfm.storage.checksums import file_facts
from batfm.storage.lock import turn_at
from batfm.storage.paths import is_s3

_COPIES_AT_ONCE = 8
_ATTEMPTS = 3


def open_shards(location: PathLike, cache: PathLike | None = None, copy: bool = False) -> ShardSet:
    """With `copy`, bring everything into the cache. Else only the arrays, and only from S3."""
    shards = ShardSet(location)
    if not copy and not is_s3(location):
        return shards
    if cache is None:
        cache = Path(tempfile.gettempdir(), f"batfm-{getpass.getuser()}")
        cache.mkdir(mode=0o700, exist_ok=True)
    folder = Path(os.path.expanduser(os.path.expandvars(cache)), shards.digest).absolute()

    def fetch(name: str) -> None:
        for _ in range(_ATTEMPTS):
            try:
                with atomic_write(folder / name) as file:
                    if file_facts(shards.path_of(name), file) != shards.files[name]:
                        raise ValueError
                return
            except ValueError:
                continue
        raise damage([altered(shards.path_of(name))])

    def is_cached(name: str) -> bool:
        """Reading checks a tar's samples anyway."""
        path, expected = folder / name, shards.files[name]
        if not path.exists() or path.stat().st_size != expected["size_bytes"]:
            return False
        return name not in ARRAYS or file_facts(path) == expected

    with turn_at(folder):
        remove_partials(folder)
        missing = [name for name in (shards.files if copy else ARRAYS) if not is_cached(name)]
        copies = map_recordings(fetch, missing, _COPIES_AT_ONCE)
        for _ in track(copies, f"Copying to {folder}", len(missing)):
            pass
    shards.folder = folder
    if copy:
        shards.location = str(folder)
    return shards
