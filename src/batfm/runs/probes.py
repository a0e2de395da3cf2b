"""`probe.json`, which `probe` writes after a run. See docs/formats.md."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from batfm.errors import BatfmError
from batfm.storage.atomic import PathLike
from batfm.storage.outputs import WORK_SUFFIX
from batfm.storage.versioned import read_versioned

PROBE_VERSION = 1
PROBE_NAME = "probe.json"
_NEEDED = {"model", "target", "split_id", "folds", "recordings", "balanced_accuracy"}

Result: TypeAlias = dict[str, Any]
Probes: TypeAlias = PathLike | Result | Iterable[PathLike | Result]


def later_probes(named: Probes, searched: Iterable[PathLike] = ()) -> list[Result]:
    """The `named` ones in their order, then those under the `searched` folders, newest first."""
    results, seen = [], set[Path]()

    def add(files: list[Path]) -> None:
        for file in sorted(files, key=lambda file: -file.stat().st_mtime_ns):
            if file.resolve() not in seen:
                seen.add(file.resolve())
                results.append(_read(file))

    for item in [named] if isinstance(named, str | os.PathLike | Mapping) else named:
        if isinstance(item, Mapping):
            results.append(dict(item))
        elif files := _files_under(item):
            add(files)
        else:
            raise BatfmError(f"{os.fspath(item)}: holds no {PROBE_NAME}; `batfm probe` writes one")
    add([file for folder in searched for file in _files_under(folder)])
    return results


def holds_probes(path: PathLike) -> bool:
    return bool(_files_under(path))


def models_of(result: Result) -> dict[str, Result]:
    """The scores of each model in it, by name."""
    return {result.get("model", "encoder"): result, **result.get("others", {})}


def _files_under(path: PathLike) -> list[Path]:
    if os.path.isfile(path):
        return [Path(path)]
    folders = (here for here, _, names in os.walk(path) if PROBE_NAME in names)
    return [Path(folder, PROBE_NAME) for folder in folders if WORK_SUFFIX not in folder]


def _read(file: Path) -> Result:
    if not (result := read_versioned(file, PROBE_VERSION)).keys() >= _NEEDED:
        raise BatfmError(f"{file}: not a result of `batfm probe`")
    return result
