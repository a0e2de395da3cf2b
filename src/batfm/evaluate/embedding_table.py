"""Another tool's embeddings: which of a table's columns hold the vectors, and which the names."""

import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from batfm.errors import BatfmError
from batfm.evaluate.name_matching import NameMatcher
from batfm.tables.columns import numbers, read_columns
from batfm.tables.reading import column_key

_TRIED_ROWS = 200
_NAME = re.compile(r"(.*_)?(path|file|filename|name|recording|id|key)s?(_name|_id)?")
_VECTOR = re.compile(r"emb|feat|vec|repr|^x$|^z$")
_NO_FEATURE = re.compile(
    r"(.*_)?(index|idx|unnamed.*|id|label|class|target|species|genus|y|fold|split|group|site|lat|"
    r"lon|latitude|longitude|offset|window|segment|chunk|channel|time|date|year)s?(_id|_\d+)?|"
    r"(start|end|begin|stop)(_time)?(_s|_ms|_sec)?|"
)
_BRACKETS = r"np\.float\d+|tensor|array|dtype=\w+|[][(){}\"]"


class EmbeddingTable(NamedTuple):
    names: list[str]  # of the recording in each row
    vectors: np.ndarray  # (rows, dimensions) float32, with NaN where a cell was empty
    columns: str  # which were taken, in words


def read_embeddings(
    path: Path, matcher: NameMatcher, other_keys: Collection[str]
) -> EmbeddingTable:
    """Columns named as the manifest's `other_keys` are never features, since one is the label."""
    table = read_columns(path)
    if not table.num_rows:
        raise BatfmError(f"{path}: the table has no rows")
    features = _list_column(path, table) or _numbered(table)
    at = _name_column(path, table, features, matcher)
    features = [n for n in features or _named(table, other_keys) if n != at]
    titles = table.column_names
    if not features:
        raise BatfmError(
            f"{path}: found no embedding; it needs a column of lists, or columns of numbers"
        )
    if _holds_lists(table[features[0]]):
        vectors = _lists(path, titles[features[0]], table[features[0]])
    else:
        vectors = np.stack([_numbers(path, titles[n], table[n]) for n in features]).T
    names = _texts(table[at])
    is_blank = np.isnan(vectors).all(1) & np.array([not name for name in names])
    shown = [titles[n] for n in features]
    listed = ", ".join(shown) if len(shown) <= 30 else f"{shown[0]} to {shown[-1]}"
    return EmbeddingTable(
        [name for name, blank in zip(names, is_blank, strict=True) if not blank],
        vectors[~is_blank],
        f"{vectors.shape[1]} values a row from {listed}; names from {titles[at] or 'the index'}",
    )


def _list_column(path: Path, table: pa.Table) -> list[int]:
    titles = table.column_names
    found = [n for n, column in enumerate(table.columns) if _holds_lists(column)]
    found = [n for n in found if _VECTOR.search(titles[n].lower())] or [
        n for n in found if not _NO_FEATURE.fullmatch(column_key(titles[n]))
    ]
    if len(found) > 1:
        rivals = " and ".join(titles[n] for n in found)
        raise BatfmError(f"{path}: {rivals} could each be the embedding; keep only one")
    return found


def _holds_lists(column: Any) -> bool:
    if pa.types.is_nested(column.type):
        return hasattr(column.type, "value_type") and not _is_text(column.type.value_type)
    cells = column[:3].to_pylist() if _is_text(column.type) else []
    number = r"[-+]?\d+\.\d*(e[-+]?\d+)?"
    bare = (re.sub(_BRACKETS, "", cell[:200]) for cell in cells if cell)
    return any(re.match(rf"\s*{number}[,;\s]+{number}", cell) for cell in bare)


def _numbered(table: pa.Table) -> list[int]:
    """The largest set of columns such as `embedding_0`, `embedding_1`, or plain `0`, `1`."""
    families = defaultdict(list)
    for n, title in enumerate(table.column_names):
        key = column_key(title)
        if (match := re.fullmatch(r"(\D*)\d+", key)) and not _NO_FEATURE.fullmatch(key):
            families[match[1]].append(n)
    stem = max(families, key=lambda x: (bool(_VECTOR.search(x)), len(families[x])), default="")
    found = families[stem]
    while found and not _is_numeric(table[found[0]]) and not stem:  # names under no header
        found = found[1:]
    is_the_bulk = len(found) > 1 and (
        _VECTOR.search(stem) or 2 * len(found) > table.num_columns - 6
    )
    return found if is_the_bulk else []


def _named(table: pa.Table, other_keys: Collection[str]) -> list[int]:
    """Such as call parameters: every column of numbers, but for labels, times and the like."""
    others, keys = set(map(column_key, other_keys)), map(column_key, table.column_names)
    wanted = (n for n, key in enumerate(keys) if not (key in others or _NO_FEATURE.fullmatch(key)))
    return [n for n in wanted if _is_numeric(table[n])]


def _name_column(path: Path, table: pa.Table, features: list[int], matcher: NameMatcher) -> int:
    """The one that names the most recordings, whatever its title."""
    rows = np.unique(np.linspace(0, table.num_rows - 1, _TRIED_ROWS).astype(int))
    merits = []
    for n in sorted(set(range(table.num_columns)) - set(features)):
        is_titled = bool(_NAME.fullmatch(column_key(table.column_names[n])))
        if not _holds_lists(table[n]) and (is_titled or not _is_numeric(table[n])):
            names = set(_texts(table[n].take(rows)))
            merits.append((sum(map(matcher.knows, names)), is_titled, sum(map(len, names)), n))
    if not merits:
        raise BatfmError(f"{path}: found no column that names the recordings; add one called path")
    return max(merits)[-1]


def _lists(path: Path, title: str, column: Any) -> np.ndarray:
    column = column.combine_chunks()
    if _is_text(column.type):
        if pc.any(pc.match_substring(column, "...")).as_py():
            raise BatfmError(
                f"{path}: the vectors in {title!r} were cut short with '...' when it was saved; "
                "save each as a list, with .tolist()"
            )
        spaced = pc.replace_substring_regex(column, _BRACKETS, "")
        spaced = pc.replace_substring(pc.replace_substring(spaced, ",", " "), ";", " ")
        spaced = pc.utf8_trim_whitespace(spaced)
        column = pc.ascii_split_whitespace(pc.if_else(pc.equal(spaced, ""), None, spaced))
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    if len(widths := np.unique(lengths[lengths > 0])) != 1:
        raise BatfmError(f"{path}: the vectors in {title!r} must have one length, not {widths[:5]}")
    vectors = np.full((len(column), widths[0]), np.nan, np.float32)
    vectors[lengths > 0] = _numbers(path, title, pc.list_flatten(column)).reshape(-1, widths[0])
    return vectors


def _numbers(path: Path, title: str, column: Any) -> np.ndarray:
    try:
        return numbers(column)
    except pa.ArrowException as error:
        raise BatfmError(f"{path}: the column {title!r} must hold numbers ({error})") from None


def _is_numeric(column: Any) -> bool:
    with suppress(pa.ArrowException):
        return bool(np.isfinite(numbers(column[:_TRIED_ROWS])).any())
    return False


def _is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def _texts(column: Any) -> list[str]:
    cells = (x.decode(errors="replace") if type(x) is bytes else x for x in column.to_pylist())
    return ["" if cell is None else str(cell).strip().strip('"') for cell in cells]
