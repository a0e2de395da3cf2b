"""Download objects, and check copies against what S3 knows of them."""

import base64
import hashlib
import re
from collections.abc import Iterator
from typing import Any, BinaryIO, Literal, TypeAlias

from zlib_ng.zlib_ng import crc32

from batfm.errors import Unreachable
from batfm.storage import s3

Check: TypeAlias = Literal["md5", "multipart md5", "checksum", "size"]
_BLOCK = 1 << 17
_USUAL_PART_BYTES = 8 << 20


def download(url: str, file: BinaryIO, limit_bytes: int | None = None) -> Check | None:
    """Fill a readable, seekable `file`. Returns how it was checked, or None if over the limit."""

    def get(client: Any, where: dict[str, str]) -> Check | None:
        reply = client.get_object(**where)
        if limit_bytes is not None and reply["ContentLength"] > limit_bytes:
            reply["Body"].close()
            return None
        if file.tell():
            file.seek(0)
            file.truncate()
        while block := reply["Body"].read(_BLOCK):
            file.write(block)
        if check := compare(url, file, reply):
            return check
        file.seek(0, 2)
        raise s3.Corrupted

    return s3.request(url, get)


def compare(url: str, file: BinaryIO, about: dict[str, Any]) -> Check | None:
    """The strongest check that the object's headers allow, if `file` passes it; else None."""
    size = file.seek(0, 2)
    if size != about["ContentLength"]:
        return None
    etag = re.fullmatch(r'"?([0-9a-f]{32})(?:-(\d+))?"?', about.get("ETag", "").lower())
    is_encrypted = "kms" in about.get("ServerSideEncryption", "") or "SSECustomerAlgorithm" in about
    if etag and not is_encrypted:  # under KMS or a customer's key, an ETag is no MD5
        if not etag[2]:
            return "md5" if _md5s(file, [size]).hex() == etag[1] else None
        for sizes in _part_sizes(url, size, int(etag[2])):
            if sizes is None:
                break
            if hashlib.md5(_md5s(file, sizes), usedforsecurity=False).hexdigest() == etag[1]:
                return "multipart md5"
        else:
            return None
    for name in ("SHA256", "SHA1", "CRC32"):
        stored = about.get(f"Checksum{name}", "-")
        if "-" not in stored and about.get("ChecksumType") != "COMPOSITE":
            return "checksum" if _digest(file, name) == base64.b64decode(stored) else None
    return "size"


def _part_sizes(url: str, size: int, count: int) -> Iterator[list[int] | None]:
    """Ways that the upload may have been cut, the cheapest to learn first. None: S3 won't say."""

    def even(part_bytes: int) -> Iterator[list[int]]:
        if part_bytes and -(-size // part_bytes) == count:
            yield [part_bytes] * count

    def ask(number: int) -> int:
        # Some servers answer HEAD with the size of the whole object, so start a GET.
        reply = s3.request(url, lambda client, where: client.get_object(**where, PartNumber=number))
        reply["Body"].close()
        return reply["ContentLength"]

    if count == 1:
        yield [size]
        return
    yield from even(_USUAL_PART_BYTES)
    try:
        yield from even(first := ask(1))
        sizes = [first, *map(ask, range(2, count + 1))] if first < size else []
    except Unreachable:
        s3.head(url)  # raises again if S3 is down, and passes if it only lacks part numbers
        sizes = []
    yield sizes if sum(sizes) == size else None


def _md5s(file: BinaryIO, sizes: list[int]) -> bytes:
    file.seek(0)
    digests = b""
    for left in sizes:
        digest = hashlib.md5(usedforsecurity=False)
        while block := file.read(min(left, _BLOCK)):
            digest.update(block)
            left -= len(block)
        digests += digest.digest()
    return digests


def _digest(file: BinaryIO, name: str) -> bytes:
    file.seek(0)
    if name != "CRC32":
        return hashlib.file_digest(file, name.lower()).digest()  # type: ignore[call-overload]
    crc = 0
    while block := file.read(_BLOCK):
        crc = crc32(block, crc)
    return crc.to_bytes(4, "big")
