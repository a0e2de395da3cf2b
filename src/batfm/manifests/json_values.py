"""JSON as people's scripts write it: a manifest's line, or the `.json` of a sample in a tar."""

import math
from contextlib import suppress
from itertools import chain
from typing import Any

import orjson
from pydantic_core import from_json

from batfm.errors import BatfmError

_MAX_DEPTH = 100  # of lists and objects within each other


def parse_json(text: bytes) -> Any:
    """NaN and Infinity, which Python's `json` writes, are missing values."""
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        value = _with_missing_values(text, error)
    if len(text) > 2 * _MAX_DEPTH and _is_too_deep(text, value):
        raise BatfmError(f"nested deeper than the limit of {_MAX_DEPTH} levels")
    return value


def _with_missing_values(text: bytes, error: orjson.JSONDecodeError) -> Any:
    if b"NaN" in text or b"Infinity" in text:
        with suppress(ValueError, OverflowError):
            return _without_nan(from_json(text, allow_inf_nan=True))
    raise BatfmError(f"not valid JSON ({error.msg})") from None


def _without_nan(value: Any) -> Any:
    """An object loses the key. A list keeps the place, as None."""
    if type(value) is dict:
        return {key: _without_nan(item) for key, item in value.items() if not _is_nan(item)}
    if type(value) is list:
        return [_without_nan(item) for item in value]
    if type(value) is int and not -(2**63) <= value < 2**64:
        return float(value)  # as orjson reads it, and can write it
    return None if _is_nan(value) else value


def _is_nan(value: Any) -> bool:
    return type(value) is float and not math.isfinite(value)


def _is_too_deep(text: bytes, top: Any) -> bool:
    if text.count(b"[") + text.count(b"{") <= _MAX_DEPTH:
        return False
    level: list[Any] = [[top]]
    for _ in range(_MAX_DEPTH + 1):
        values = chain.from_iterable(x.values() if type(x) is dict else x for x in level)
        if not (level := [value for value in values if type(value) in (dict, list)]):
            return False
    return True
