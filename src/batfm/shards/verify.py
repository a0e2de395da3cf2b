"""`verify`: check every byte of a shard folder, locally or on S3."""

from batfm.parallel import map_recordings
from batfm.progress import track
from batfm.shards.index import ShardSet, altered, damage, is_own_file
from batfm.storage.atomic import PathLike
from batfm.storage.checksums import file_facts
from batfm.storage.paths import sizes_in


def verify(location: PathLike, *, workers: int | None = None) -> ShardSet:
    """Check every byte of some shards. The error names each missing, truncated or altered file.

    Args:
        location: The folder that `shard` wrote, or its copy on S3.
        workers: Threads. By default one a core.
    """
    shards = ShardSet(location)
    found = map_recordings(lambda name: file_facts(shards.path_of(name)), shards.files, workers)
    problems = [
        altered(shards.path_of(name))
        for name, facts in track(found, "Verifying", len(shards.files))
        if facts != shards.files[name]
    ]
    # A reader that globs for tars would take these in.
    strays = sorted(filter(is_own_file, sizes_in(location).keys() - shards.files.keys()))
    if problems := problems + [f"{shards.path_of(name)} is not in the index" for name in strays]:
        raise damage(problems)
    return shards
