"""Download objects, and check copies against what S3 knows of them."""

import base64
import hashlib
import io
import re
from collections.abc import Iterator
from typing import Any, BinaryIO, Literal, TypeAlias

from awscrt.checksums import crc32, crc32c, crc64nvme

from batfm.errors import Unreachable
from batfm.storage import s3

Check: TypeAlias = Literal["md5", "multipart md5", "checksum", "size"]
_BLOCK = 1 << 17
_USUAL_PART_BYTES = 8 << 20
_HASHES = ("SHA512", "SHA256", "SHA1", "MD5")
_CRCS = {"CRC64NVME": (crc64nvme, 8), "CRC32C": (crc32c, 4), "CRC32": (crc32, 4)}


def download(url: str, file: BinaryIO, limit_bytes: int | None = None) -> Check | None:
    """Fill a readable, seekable `file`. Returns how it was checked, or None if over the limit."""

    def get(client: Any, where: dict[str, str]) -> Check | None:
        reply = client.get_object(**where, ChecksumMode="ENABLED")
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
    # Each has an algorithm, a digest and a number of parts, which is 0 for the whole object.
    candidates: list[tuple[Check, str, bytes, int]] = []
    if etag and not is_encrypted:  # under KMS or a customer's key, an ETag is no MD5
        check: Check = "multipart md5" if etag[2] else "md5"
        candidates.append((check, "MD5", bytes.fromhex(etag[1]), int(etag[2] or 0)))
    for name in (*_HASHES, *_CRCS):
        if stored := about.get(f"Checksum{name}"):
            digest, _, parts = stored.partition("-")
            if not parts and about.get("ChecksumType") == "COMPOSITE":
                continue  # the number of parts is not known
            candidates.append(("checksum", name, base64.b64decode(digest), int(parts or 0)))
    for check, name, expected, count in candidates:
        if not count:
            file.seek(0)
            return check if _digest(file, name, size) == expected else None
        for sizes in _part_sizes(url, size, count):
            if sizes is None:
                break
            if _digest_of_parts(file, name, sizes) == expected:
                return check
        else:
            return None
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


def _digest_of_parts(file: BinaryIO, name: str, sizes: list[int]) -> bytes:
    """S3's digest of a multipart upload is the digest of its parts' digests."""
    file.seek(0)
    digests = b"".join(_digest(file, name, size) for size in sizes)
    return _digest(io.BytesIO(digests), name, len(digests))


def _digest(file: BinaryIO, name: str, size: int) -> bytes:
    """Of the next `size` bytes."""
    blocks = (file.read(min(_BLOCK, size - done)) for done in range(0, size, _BLOCK))
    if name in _CRCS:
        update, width_bytes = _CRCS[name]
        crc = 0
        for block in blocks:
            crc = update(block, crc)
        return crc.to_bytes(width_bytes, "big")
    digest = hashlib.new(name.lower(), usedforsecurity=False)
    for block in blocks:
        digest.update(block)
    return digest.digest()
