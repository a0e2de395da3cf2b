"""What a user says of their images: the `--images` option, or the `image` key of a manifest."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any, Literal, Self, TypeAlias

import orjson
from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator, model_validator

from batfm.config.files import parse_override
from batfm.config.sections import validate
from batfm.errors import BadRecording, BatfmError, did_you_mean
from batfm.manifests.manifest import Entry
from batfm.spectrogram.grid import AnyGrid, ImageScale, Look
from batfm.spectrogram.images.colours import known_name

Images: TypeAlias = str | Mapping[str, Any] | None


class Form(Look):
    """With `high_hz` and a time, the images have a scale and go onto the physical grid."""

    pixel_s: Annotated[float, Field(ge=1e-6, le=1)] | None = None
    """From one column of the plot to the next."""
    duration_s: PositiveFloat | None = None
    """Of the whole plot. With neither, the manifest line's `duration_s` is taken."""
    low_hz: NonNegativeFloat = 0
    """At the plot's lower edge."""
    high_hz: Annotated[float, Field(ge=500)] | Literal["nyquist"] | None = None
    """At its upper edge. `nyquist` is half of the manifest line's `sample_rate_hz`."""
    axis: Literal["linear", "log", "mel", "htk"] = "linear"
    """`mel` is librosa's scale, and `htk` torchaudio's."""
    range_db: Annotated[float, Field(ge=10, le=400)] | None = None
    """From level 0 to 255 of an 8-bit image. By default, judged from the spread of its noise."""
    recording: str = "auto"
    """`file`, `folder`, or a regular expression for the part of a name that its pulses share."""
    expect_calls: bool = True
    """Without it, `shard` goes on though it finds calls in almost no image."""

    @field_validator("colours")
    @classmethod
    def _is_a_colour_map(cls, name: str) -> str:
        return known_name(name)

    @field_validator("recording")
    @classmethod
    def _is_a_rule(cls, rule: str) -> str:
        try:
            return re.compile(rule).pattern
        except re.error as error:
            raise ValueError(f"not a regular expression ({error})") from None

    @model_validator(mode="after")
    def _has_a_whole_scale(self) -> Self:
        if self.pixel_s and self.duration_s:
            raise ValueError("pixel_s and duration_s both give the time scale; keep one")
        if not self.high_hz and (self.pixel_s or self.duration_s or self.low_hz):
            raise ValueError("a scale needs high_hz too: the frequency at the top of the plot")
        if isinstance(self.high_hz, float) and self.high_hz <= self.low_hz:
            raise ValueError("high_hz must be above low_hz")
        if self.axis == "log" and not self.low_hz:
            raise ValueError("axis=log needs a low_hz above 0")
        return self


def stated_form(images: Images) -> dict[str, Any]:
    """The keys that the user set, checked: from `colours=jet,high_hz=125000` or a mapping."""
    if isinstance(images, str):
        parts = re.split(r",\s*(?=\w+\s*=)", images)  # a regular expression may hold commas
        images = dict(parse_override(part.strip()).popitem() for part in parts if part)
    try:
        return _checked(images or {}).model_dump(exclude_unset=True)
    except BatfmError as error:
        raise BatfmError(f"--images: {error}") from None


def form_of(entry: Entry, grid: AnyGrid | None) -> Form:
    """The line's word, over the look that shards or a model of unscaled images keep."""
    look = grid.look if isinstance(grid, ImageScale) else None
    try:
        return _merged(look, orjson.dumps(entry.get("image") or {}))
    except BatfmError as error:
        raise BadRecording(f"its `image` key: {error}") from None


@lru_cache(maxsize=64)
def _merged(look: Look | None, stated: bytes) -> Form:
    if not isinstance(values := orjson.loads(stated), dict):
        raise BatfmError('expected an object such as {"colours": "jet"}')
    given = {key: value for key, value in values.items() if value is not None}
    return _checked((look.model_dump() if look else {}) | given)


def _checked(values: Mapping[str, Any]) -> Form:
    values = {"colours" if key == "colors" else key: value for key, value in values.items()}
    if unknown := [key for key in values if key not in Form.model_fields]:
        hint = did_you_mean(unknown[0], Form.model_fields) or " docs/images.md lists them."
        raise BatfmError(f"unknown key {unknown[0]!r}.{hint}")
    return validate(Form, values)
