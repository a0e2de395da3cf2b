"""Config files: YAML that may extend another file or a preset, then `key=value` overrides."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path
from statistics import mean
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    TypeAdapter,
    ValidationError,
)

from batfm.errors import BatfmError, did_you_mean
from batfm.formats.text import read_text
from batfm.storage.atomic import PathLike, local
from batfm.storage.paths import full_path

_PACKAGE = Path(__file__).parents[1]
_IN_WHEEL = _PACKAGE / "presets"
PRESETS = _IN_WHEEL if _IN_WHEEL.is_dir() else _PACKAGE.parents[1] / "configs"
_NULLS = ("", "~", "null", "Null", "NULL", "None")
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


def read_layers(config: PathLike, _chain: tuple[Path, ...] = ()) -> list[dict[str, Any]]:
    """The dotted keys of a file or preset, after those of the files that it extends."""
    path = _find(str(config), _chain[-1].parent if _chain else Path())
    if path.resolve() in _chain:
        raise BatfmError(f"{path}: this config extends itself")
    layer = read_settings(path)
    parent = layer.pop("extends", None)
    return [*(read_layers(str(parent), (*_chain, path.resolve())) if parent else []), layer]


def read_settings(path: Path) -> dict[str, Any]:
    """Dotted keys. Values stay text, so that YAML cannot turn `no` into False or `007` into 7."""
    try:
        node = yaml.compose(read_text(path), yaml.SafeLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        raise BatfmError(f"{where}: not valid YAML ({getattr(error, 'problem', error)})") from None
    if not isinstance(node, yaml.MappingNode):
        raise BatfmError(f"{path}: a config is YAML with `key: value` lines")
    settings: dict[str, Any] = {}
    for key, value, line in _leaves(node, path):
        if key in settings:
            raise BatfmError(f"{path}, line {line}: {key} is set twice")
        settings[key] = value
    return settings


def parse_override(override: str) -> dict[str, Any]:
    key, equals, value = override.partition("=")
    if not equals:
        raise BatfmError(f"{override!r}: a setting is written key=value, as in seed=1")
    return {key.strip(): None if value in _NULLS else value}


def merge_overrides(overrides: Iterable[str | Mapping[str, Any]]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for item in overrides:
        merged |= parse_override(item) if isinstance(item, str) else flatten(item)
    return merged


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
        raise BatfmError(f"{key}={first['input']!r}: {message}" if key else message) from None


def parse_size(size: int | str) -> int:
    with suppress(ValidationError):
        if size_bytes := int(TypeAdapter(ByteSize).validate_python(size)):
            return size_bytes
    raise BatfmError(f"{size!r} is not a size; write it as 2GB or 500MB")


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        is_section = isinstance(value, Mapping)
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

    best = max(known, key=likeness)
    return f" Did you mean {best!r}?" if likeness(best) > 0.5 else " docs/config.md lists them."


def _find(name: str, folder: Path) -> Path:
    presets = {path.stem: path for path in PRESETS.glob("*.yaml")}
    if (folder / name).is_file():
        return folder / name
    if name in presets:
        return presets[name]
    hint = did_you_mean(Path(name).stem, presets) or f" The presets: {', '.join(sorted(presets))}."
    raise BatfmError(f"{name}: no such config file or preset.{hint}")


def _leaves(node: yaml.MappingNode, path: Path, prefix: str = "") -> Iterator[tuple[str, Any, int]]:
    for name, value in node.value:
        key, line = f"{prefix}{name.value}", name.start_mark.line + 1
        items = value.value if isinstance(value, yaml.SequenceNode) else [value]
        if isinstance(value, yaml.MappingNode) and prefix.count(".") < 3:
            yield from _leaves(value, path, f"{key}.")
        elif all(isinstance(item, yaml.ScalarNode) for item in items):
            texts = [None if item.value in _NULLS else item.value for item in items]
            yield key, texts if isinstance(value, yaml.SequenceNode) else texts[0], line
        else:
            raise BatfmError(f"{path}, line {line}: {key} is nested too deeply")
