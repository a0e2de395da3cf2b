"""One safetensors file that holds weights, their settings and a format version."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from batfm.config.sections import Section
from batfm.errors import BatfmError, check_version
from batfm.storage.atomic import atomic_write

S = TypeVar("S", bound=Section)


def write_packed(path: Path, version: int, config: Section, tensors: Mapping[str, Tensor]) -> None:
    about = {"format_version": str(version), "config": config.model_dump_json()}
    with atomic_write(path) as file:
        file.write(save({key: value.cpu().contiguous() for key, value in tensors.items()}, about))


@contextmanager
def read_packed(path: Path, newest: int, kind: type[S]) -> Iterator[tuple[S, dict[str, Tensor]]]:
    """Tensors that turn out not to fit, inside the block too, mean a damaged file."""
    try:
        about = safe_open(path, "pt").metadata()
        check_version(path, int(about["format_version"]), newest)
        yield kind.model_validate_json(about["config"]), load_file(path)
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError):
        raise BatfmError(f"{path}: damaged, or not a batfm {path.stem}") from None
