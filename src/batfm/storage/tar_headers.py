"""Walk the headers of a GNU, PAX or ustar tar without reading the files between them.

`tarfile` takes several times as long a member, keeps every header in memory, and takes a damaged or
missing header for the end of the archive. The tests hold this walk to its results.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from zlib_ng.zlib_ng import adler32

from batfm.storage.ranged import ReadRange

HEADER_BYTES = 512
_ZSTANDARD = b"\x28\xb5\x2f\xfd"
_MOST_PADDING_BYTES = 32 << 10  # writers pad a tar to a multiple of 10 kB
_MOST_EXTENSION_BYTES = 16 << 20
_ZEROS = bytes(HEADER_BYTES)
_PAX_RECORD = re.compile(rb"(\d{1,9}) ([^=]{1,1000})=")
_EXTENSIONS, _PAX, _LONG_NAME, _WITHOUT_DATA = b"xXgLK", b"xX", ord("L"), b"123456"
_FILES, _FOLDER, _LINKS = b"07\0", ord("5"), b"12"
_ADLER_MODULUS = 65521


class Member(NamedTuple):
    name: bytes
    offset: int  # of its contents, which follow its header
    size: int
    problem: str | None = None  # why it cannot be read


class DamagedTar(Exception):
    """Nothing more can be read. The members so far stand."""


def walk(read: ReadRange) -> Iterator[Member]:
    """Every member but the folders. Tars that `cat` has joined are read to the end.

    If the tar is damaged, the last member's contents may not all be there.
    """
    position = padding = 0
    extended: dict[bytes, bytes] = {}
    while len(header := read(position, position + HEADER_BYTES)) == HEADER_BYTES:
        start = position + HEADER_BYTES
        if header == _ZEROS:
            position, padding = start, padding + HEADER_BYTES
            if padding > _MOST_PADDING_BYTES:
                raise DamagedTar(
                    f"the tar holds only zeros from byte {position - padding:,}, as after an "
                    "unfinished download; whatever followed is not read"
                )
            continue
        padding, kind = 0, header[156]
        try:
            name, size = parse_header(header)
            if kind in _EXTENSIONS:
                extended |= _extension(kind, read, start, size)
            elif kind in _WITHOUT_DATA:
                size = 0
            elif b"size" in extended:
                size = _decimal(extended[b"size"])
        except ValueError:
            raise _bad_header(header, position) from None
        if kind not in _EXTENSIONS:
            name = extended.get(b"path", name)
            if kind != _FOLDER and not name.endswith(b"/"):
                yield Member(name, start, size, _problem(kind, extended))
            extended = {}
        position = start + size + -size % HEADER_BYTES
    if not position:
        raise _bad_header(header, position)
    if not padding:
        raise DamagedTar("the tar is cut short; whatever followed is lost")


def parse_header(header: bytes) -> tuple[bytes, int]:
    """The name and size, which an earlier header may override. ValueError if it is no header."""
    stored = header[148:156]
    # Adler-32's lower half is one more than the sum of the bytes, and far quicker than `sum`.
    total = (adler32(header) & 0xFFFF) - 1 - sum(stored) + 8 * ord(" ")
    if (total - _number(stored)) % _ADLER_MODULUS:
        raise ValueError("wrong checksum")
    name = header[:100].partition(b"\0")[0]
    if header[345] and header[257:263] == b"ustar\0":
        name = header[345:500].partition(b"\0")[0] + b"/" + name
    return name, _number(header[124:136])


def _number(field: bytes) -> int:
    if field[0] == 0x80:  # GNU's form for 8 GB and more
        return int.from_bytes(field[1:])
    if (number := int(field.partition(b"\0")[0].strip() or b"0", 8)) < 0:
        raise ValueError("a negative number")
    return number


def _decimal(text: bytes) -> int:
    if not text.isdigit() or len(text) > 18:
        raise ValueError("not a size")
    return int(text)


def _extension(kind: int, read: ReadRange, start: int, size: int) -> dict[bytes, bytes]:
    """What a header of this kind says of the next member, under PAX's keys."""
    if size > _MOST_EXTENSION_BYTES:
        raise ValueError("too long for a header")
    data = read(start, start + size)
    if kind == _LONG_NAME:
        return {b"path": data.partition(b"\0")[0]}
    records, position = {}, 0
    while kind in _PAX and (record := _PAX_RECORD.match(data, position)):
        if (position := position + int(record[1])) <= record.end():
            raise ValueError("a record shorter than its key")
        records[record[2]] = data[record.end() : position - 1]
    return records


def _problem(kind: int, extended: dict[bytes, bytes]) -> str | None:
    if kind in _LINKS:
        return "a link, which is not followed; make the tar with --dereference --hard-dereference"
    if kind not in _FILES or b"GNU.sparse.size" in extended or b"GNU.sparse.major" in extended:
        return "a sparse or special file, which is not read"
    return None


def _bad_header(header: bytes, position: int) -> DamagedTar:
    if position:
        return DamagedTar(f"the tar is damaged at byte {position:,}; what follows is not read")
    if header.startswith(_ZSTANDARD):
        return DamagedTar("a Zstandard tar is not read; decompress it with unzstd")
    return DamagedTar("not a tar file" if header else "the file is empty (0 bytes)")
