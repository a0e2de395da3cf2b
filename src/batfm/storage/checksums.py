"""Checksums of files, which notice damage and edits. They are no defence against forgery."""

from typing import BinaryIO

from zlib_ng.zlib_ng import crc32

from batfm.storage.atomic import PathLike
from batfm.storage.paths import open_binary


def file_facts(path: PathLike, copy_to: BinaryIO | None = None) -> dict[str, int]:
    """The file's size and CRC-32."""
    size = crc = 0
    with open_binary(path) as file:
        while block := file.read(8 << 20):
            size, crc = size + len(block), crc32(block, crc)
            if copy_to:
                copy_to.write(block)
    return {"size_bytes": size, "crc32": crc}


def facts_of(content: bytes) -> dict[str, int]:
    """What `file_facts` will say of a file that holds it."""
    return {"size_bytes": len(content), "crc32": crc32(content)}
