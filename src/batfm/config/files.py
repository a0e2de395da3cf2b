"""Config files: YAML that may extend another file or a preset, then `key=value` overrides."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from batfm.config.sections import flatten
from batfm.errors import BatfmError, did_you_mean
from batfm.storage.atomic import PathLike
from batfm.storage.text import read_text

_PACKAGE = Path(__file__).parents[1]


_IN_WHEEL = _PACKAGE / "presets"


PRESETS = _IN_WHEEL if _IN_WHEEL.is_dir() else _PACKAGE.parents[1] / "configs"


_NULLS = ("", "~", "null", "Null", "NULL", "None")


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
