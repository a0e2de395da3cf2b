"""Classes that a config names by their import path, as in `LightningCLI`.

Importing runs code. So a path is imported only from the user's own config or word, and never from
the stored settings of a model or a run.
"""

import os
import pkgutil
import re
import sys
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field

from batfm.config.files import parse_structure
from batfm.config.sections import Section
from batfm.errors import BatfmError

T = TypeVar("T")

CLASS_PATH = r"^\w+(\.\w+)+$"
Arguments = Annotated[dict[str, Any], BeforeValidator(lambda x: parse_structure(x) or {})]


class ClassSpec(Section):
    class_path: Annotated[str, Field(pattern=CLASS_PATH)]
    init_args: Arguments = Field(default_factory=dict)

    def build(self, base: type[T]) -> T:
        return instantiate(self.class_path, base, **self.init_args)


def _as_specs(value: Any) -> Any:
    """A bare class path stands for one with no arguments, and one item for a list of it."""
    items = parse_structure(value) or []
    items = items if isinstance(items, list | tuple) else [items]
    return [{"class_path": item} if isinstance(item, str) else item for item in items]


ClassSpecs = Annotated[tuple[ClassSpec, ...], BeforeValidator(_as_specs)]


def is_class_path(name: object) -> bool:
    """A class's name has a capital, which tells `nets.Small` from timm's `resnet18.a1_in1k`."""
    is_dotted = isinstance(name, str) and re.fullmatch(CLASS_PATH, name)
    return bool(is_dotted) and str(name).rpartition(".")[2][0].isupper()


def import_class(path: str, base: type[T]) -> type[T]:
    """Modules are looked for in the working directory too, as under `python -m`."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        found = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise BatfmError(f"cannot import {path}: {error}") from None
    if not (isinstance(found, type) and issubclass(found, base)):
        raise BatfmError(f"{path} is not a subclass of {base.__name__}")
    return found


def instantiate(path: str, base: type[T], /, *arguments: Any, **keywords: Any) -> T:
    kind = import_class(path, base)
    try:
        return kind(*arguments, **keywords)
    except (TypeError, ValueError, ImportError) as error:
        raise BatfmError(f"cannot build {path}: {error}") from error
