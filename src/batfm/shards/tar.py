"""Write samples as a plain WebDataset tar whose bytes depend on nothing but the samples."""

import io
import tarfile
from typing import Any, BinaryIO

import numpy as np
import orjson
from zlib_ng.zlib_ng import crc32

from batfm.spectrogram.grid import SIZE


def npy_header(dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    header = io.BytesIO()
    layout = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, layout)
    return header.getvalue()


_PATCH_HEADER = npy_header(np.dtype(np.uint8), (SIZE, SIZE))


class TarWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._size = self._crc = 0

    def add(self, key: str, patch: np.ndarray, fields: dict[str, Any]) -> int:
        """Returns the offset of the pixels. `key` must hold no dot, which would end it early."""
        offset = self._size + tarfile.BLOCKSIZE + len(_PATCH_HEADER)
        self._member(f"{key}.npy", _PATCH_HEADER + patch.tobytes())
        self._member(f"{key}.json", orjson.dumps(fields))
        return offset

    def finish(self) -> dict[str, int]:
        self._write(bytes(2 * tarfile.BLOCKSIZE))
        return {"size_bytes": self._size, "crc32": self._crc}

    def _member(self, name: str, data: bytes) -> None:
        info = tarfile.TarInfo(name)
        info.size = len(data)
        self._write(info.tobuf(tarfile.USTAR_FORMAT) + data + bytes(-len(data) % tarfile.BLOCKSIZE))

    def _write(self, data: bytes) -> None:
        self._file.write(data)
        self._size += len(data)
        self._crc = crc32(data, self._crc)
