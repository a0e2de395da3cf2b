"""Local paths, `s3://` URLs and members of tars, alike. boto3 loads only when a URL is used."""

import io
import os
from typing import BinaryIO

from batfm.storage.atomic import PathLike
from batfm.storage.members import as_member, open_member
from batfm.storage.ranged import open_object
from batfm.storage.tar_bytes import tar_etag

_IN_MEMORY_BYTES = 64 << 20
_LONGEST_STEM = 50  # characters, of up to four bytes each


def is_s3(path: PathLike) -> bool:
    return os.fspath(path).startswith("s3://")


def full_path(path: PathLike) -> str:
    return os.fspath(path) if is_s3(path) else os.path.abspath(os.path.expanduser(path))


def real_path(path: str) -> str:
    if is_s3(path):
        return path
    if member := as_member(path):
        return str(member._replace(tar=os.path.realpath(member.tar)))
    return os.path.realpath(path)


def short_stem(stem: str) -> str:
    """Leaves room for suffixes within a file system's 255 bytes."""
    return stem if len(stem.encode(errors="replace")) <= 200 else stem[:_LONGEST_STEM]


def child(folder: PathLike, name: str) -> str:
    if is_s3(folder):
        return f"{os.fspath(folder).rstrip('/')}/{name}"
    return os.path.join(folder, name)


def open_binary(path: PathLike, whole: bool = False) -> BinaryIO:
    """Open for reading. If the `whole` of a small object is wanted, it comes in one checked GET."""
    if member := as_member(os.fspath(path)):
        return open_member(member, _IN_MEMORY_BYTES if whole else 0)
    if not is_s3(path):
        return open(path, "rb")
    from batfm.storage.s3_transfer import download

    file = io.BytesIO()
    if whole and download(os.fspath(path), file, _IN_MEMORY_BYTES):
        file.seek(0)
        return file
    return open_object(os.fspath(path))


def stamp(path: str) -> str | None:
    """Changes whenever the file does, or a member's tar. None if it cannot be had."""
    member = as_member(path)
    try:
        if member and is_s3(path):
            return tar_etag(member.tar)
        if is_s3(path):
            from batfm.storage.s3 import head

            return str(head(path)["ETag"])
        status = os.stat(member.tar if member else path)
    except (OSError, ValueError):
        return None
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def sizes_in(folder: PathLike) -> dict[str, int]:
    """The size of each file in a folder, by name."""
    if not is_s3(folder):
        return {item.name: item.stat().st_size for item in os.scandir(folder) if item.is_file()}
    from batfm.storage.s3 import list_objects

    prefix = child(folder, "")
    return {url.removeprefix(prefix): size for url, size in list_objects(prefix)}
