"""Manifest keys from the side members of a WebDataset sample, which another tool wrote."""

import codecs
from typing import Any

from batfm.manifests.json_values import parse_json
from batfm.manifests.kinds import is_image, is_recording

SIDE_SUFFIXES = ("json", "cls", "txt")
AUDIO_START_BYTES = 256
_LEAST_EXPANSION = 8
_NO_LABEL: tuple[object, ...] = (None, "", [])


def side_fields(suffix: str, contents: bytes) -> dict[str, Any]:
    """What one side member says. Raises `BatfmError` if it cannot be understood."""
    contents = contents.removeprefix(codecs.BOM_UTF8)
    if suffix != "json":
        return {suffix: contents.decode(errors="replace").strip()}
    value = parse_json(contents)
    return value if isinstance(value, dict) else {"json": value}


def member_fields(said: dict[str, Any], name: str, start: bytes) -> dict[str, Any]:
    """The keys of the member called `name`, whose contents begin with `start`, but for `path`."""
    fields = dict(said)
    if not fields.get("source_path") and (source := _source(said, name)):
        fields["source_path"] = source
    for key in ("path", "manifest_version"):
        fields.pop(key, None)
    if not isinstance(fields.get("image", {}), dict):  # a manifest's `image` describes the form
        fields["image_name"] = fields.pop("image")
    if fields.get("label") in _NO_LABEL and fields.get("cls") not in _NO_LABEL:
        fields["label"] = fields["cls"]
    if fields.get("label") not in _NO_LABEL and not fields.get("label_source"):
        fields["label_source"] = "auto"  # nothing says that a person gave it
    for key in ("sample_rate_hz", "time_expansion", "duration_s"):
        if key in fields and not (type(fields[key]) in (int, float) and fields[key] > 0):
            del fields[key]
    if not is_image(name):
        # They may date from before the audio was cut or resampled, so its own header wins, unless
        # the rate shows that it is time-expanded.
        fields.pop("duration_s", None)
        if not 0 < _header_rate_hz(start) <= fields.get("sample_rate_hz", 0) / _LEAST_EXPANSION:
            fields.pop("sample_rate_hz", None)
    return fields


def _source(said: dict[str, Any], name: str) -> str | None:
    """The recording that any key names, else `path`. The member's own name says nothing."""
    own = ("", name, name.rpartition("/")[2])
    texts = {key: text for key, text in said.items() if type(text) is str and text not in own}
    path = texts.pop("path", None)
    return next(filter(is_recording, texts.values()), path)


def _header_rate_hz(start: bytes) -> int:
    """Of a WAV or FLAC file. 0 if it is not among these bytes."""
    if start.startswith(b"fLaC"):
        return int.from_bytes(start[18:21]) >> 4
    return int.from_bytes(start.partition(b"fmt ")[2][8:12], "little")
