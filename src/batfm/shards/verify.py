"""`verify`: check every byte of a shard folder."""

from batfm.parallel import map_recordings
from batfm.progress import track
from batfm.shards.index import ShardSet, damage, file_facts
from batfm.storage.atomic import PathLike


def verify(folder: PathLike, *, workers: int | None = None) -> ShardSet:
    """Raise an error that names each missing, truncated or altered file."""
    shards = ShardSet(folder)
    found = map_recordings(lambda name: file_facts(shards.folder / name), shards.files, workers)
    problems = [
        f"{shards.folder / name} was altered (its checksum differs)"
        for name, facts in track(found, "Verifying", len(shards.files))
        if facts != shards.files[name]
    ]
    # A reader that globs for tars would take these in.
    strays = sorted(p for p in shards.folder.glob("shard-*.tar") if p.name not in shards.files)
    if problems := problems + [f"{path} is not in the index" for path in strays]:
        raise damage(problems)
    return shards
