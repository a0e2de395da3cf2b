"""Config files: YAML that may extend another file or a preset, then `key=value` overrides."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from batfm.config.sections import ARGUMENTS_SUFFIX, flatten
from batfm.errors import BatfmError, did_you_mean
from batfm.storage.atomic import PathLike
from batfm.storage.text import read_text

_PACKAGE = Path(__file__).parents[1]
_IN_WHEEL = _PACKAGE / "presets"
PRESETS = _IN_WHEEL if _IN_WHEEL.is_dir() else _PACKAGE.parents[1] / "configs"
_MAX_BYTES = 200_000  # also of its text with every alias written out
_NULLS = ("", "~", "null", "Null", "NULL", "None")


class _ArgumentLoader(yaml.SafeLoader):
    """For the arguments of a class, whose types only YAML can tell. PyYAML takes 1e-3 for text."""


_ArgumentLoader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
)


class Layer(NamedTuple):
    path: Path
    settings: dict[str, Any]  # by dotted key


def read_layers(config: PathLike) -> list[Layer]:
    """A file or preset, after the files that it extends."""
    layers: list[Layer] = []
    name, folder = str(config), Path()
    while name:
        path = _find(name, folder)
        if any(path.samefile(layer.path) for layer in layers):
            raise BatfmError(f"{path}: this config extends itself")
        settings = read_settings(path)
        name, folder = str(settings.pop("extends", None) or ""), path.resolve().parent
        layers.insert(0, Layer(path, settings))
    return layers


def read_settings(path: Path) -> dict[str, Any]:
    """Dotted keys. Values stay text, so that YAML cannot turn `no` into False or `007` into 7."""
    if path.stat().st_size > _MAX_BYTES:
        raise BatfmError(f"{path}: larger than a config's limit of 200 kB")
    try:
        node = yaml.compose(read_text(path), _ArgumentLoader)
    except RecursionError:
        raise BatfmError(f"{path}: nested too deeply for a config") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        raise BatfmError(f"{where}: not valid YAML ({getattr(error, 'problem', error)})") from None
    if not isinstance(node, yaml.MappingNode):
        raise BatfmError(f"{path}: a config is YAML with `key: value` lines")
    _check_expanded_size(node, path)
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


def parse_structure(value: Any) -> Any:
    """A list or mapping that an override gives as text, as in `[a, b]`. Other values pass."""
    if not (isinstance(value, str) and value.startswith(("[", "{"))):
        return value
    try:
        return yaml.load(value, _ArgumentLoader)
    except (yaml.YAMLError, RecursionError):
        raise ValueError("not a valid YAML list or mapping") from None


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


def _check_expanded_size(top: yaml.Node, path: Path) -> None:
    """A few aliases of aliases stand for millions of keys, and one that holds itself for no end."""
    nodes, size = [top], 0
    while nodes:
        node = nodes.pop()
        if (size := size + 1 + len(node.value)) > _MAX_BYTES:
            raise BatfmError(f"{path}: its aliases expand past a config's limit of 200 kB")
        if isinstance(node, yaml.CollectionNode):
            is_mapping = isinstance(node, yaml.MappingNode)
            nodes += chain.from_iterable(node.value) if is_mapping else node.value


def _leaves(node: yaml.MappingNode, path: Path, prefix: str = "") -> Iterator[tuple[str, Any, int]]:
    for name, value in node.value:
        line = name.start_mark.line + 1
        if not isinstance(name, yaml.ScalarNode):
            raise BatfmError(f"{path}, line {line}: a key must be a plain word")
        key = f"{prefix}{name.value}"
        items = value.value if isinstance(value, yaml.SequenceNode) else [value]
        has_mappings = any(isinstance(item, yaml.MappingNode) for item in items)
        if has_mappings and (key.endswith(ARGUMENTS_SUFFIX) or items[0] is not value):
            yield key, _constructed(value, f"{path}, line {line}"), line
        elif isinstance(value, yaml.MappingNode) and prefix.count(".") < 3:
            yield from _leaves(value, path, f"{key}.")
        elif all(isinstance(item, yaml.ScalarNode) for item in items):
            texts = [None if item.value in _NULLS else item.value for item in items]
            yield key, texts if isinstance(value, yaml.SequenceNode) else texts[0], line
        else:
            raise BatfmError(f"{path}, line {line}: {key} is nested too deeply")


def _constructed(node: yaml.Node, where: str) -> Any:
    try:
        return _ArgumentLoader("").construct_document(node)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise BatfmError(f"{where}: not valid YAML ({getattr(error, 'problem', error)})") from None
