"""Typed sections of settings, built from dotted keys."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path
from statistics import mean
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    TypeAdapter,
    ValidationError,
)

from batfm.errors import BatfmError
from batfm.storage.atomic import local
from batfm.storage.paths import full_path

ARGUMENTS_SUFFIX = "_args"  # of a key whose value is a class's arguments, and no section

FullPath = Annotated[
    Path,
    BeforeValidator(lambda x: os.fspath(x) if isinstance(x, os.PathLike) else x),
    AfterValidator(lambda path: Path(full_path(local(path)))),
]
Location = Annotated[  # a path or an `s3://` URL
    str, BeforeValidator(lambda x: full_path(x) if isinstance(x, str | os.PathLike) else x)
]


class Section(BaseModel):
    """Settings whose unknown keys are errors."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


S = TypeVar("S", bound=Section)


def build(model: type[S], settings: Mapping[str, Any]) -> S:
    """Check dotted `settings` against `model`, which also converts text to each key's type."""
    known = list(dotted_keys(model))
    for key, value in settings.items():
        is_empty_section = value is None and any(name.startswith(f"{key}.") for name in known)
        if key not in known and not is_empty_section:
            raise BatfmError(f"unknown config key {key!r}.{_suggest(key, known)}")
    return validate(model, nest({key: value for key, value in settings.items() if key in known}))


def validate(model: type[S], values: Mapping[str, Any]) -> S:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        key, message = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        where = key if isinstance(first["input"], dict) else f"{key}={first['input']!r}"
        raise BatfmError(f"{where}: {message}" if key else message) from None


def parse_size(size: int | str) -> int:
    with suppress(ValidationError):
        if size_bytes := int(TypeAdapter(ByteSize).validate_python(size)):
            return size_bytes
    raise BatfmError(f"{size!r} is not a size; write it as 2GB or 500MB")


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        is_section = isinstance(value, Mapping) and not str(key).endswith(ARGUMENTS_SUFFIX)
        flat |= flatten(value, f"{prefix}{key}.") if is_section else {f"{prefix}{key}": value}
    return flat


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        *sections, leaf = key.split(".")
        target = nested
        for section in sections:
            target = target.setdefault(section, {})
        target[leaf] = value
    return nested


def dotted_keys(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in model.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from dotted_keys(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name


def _suggest(key: str, known: list[str]) -> str:
    """Weigh the last word most: `lr` and `trainer.lr` both mean `optimizer.lr`."""

    def likeness(name: str) -> float:
        pairs = [(key, name), *2 * [(key.split(".")[-1], name.split(".")[-1])]]
        return mean(SequenceMatcher(None, a.lower(), b).ratio() for a, b in pairs)

    key = key[:100]  # the comparison takes the square of its length
    best = max(known, key=likeness)
    return f" Did you mean {best!r}?" if likeness(best) > 0.5 else " docs/config.md lists them."
