"""Groups: recordings too alike to be on both sides of a split."""

from datetime import date

from batfm.errors import BatfmError, did_you_mean
from batfm.manifests.inputs import is_image
from batfm.manifests.manifest import Entry
from batfm.manifests.pulses import depends_on_shape, image_recording
from batfm.manifests.times import survey_night, time_or_none


def group_of(entry: Entry, key: str | None = None) -> str:
    """The value of `key` if one is named; else `group`; else place and night; else the file."""
    if key == "path":
        return _recording(entry)
    if (value := entry.get(key or "group")) is not None:
        return str(value)
    if key:
        raise BatfmError(
            f"{entry.path} has no {key!r} to group by.{did_you_mean(key, entry.fields)}"
        )
    check_time(entry)
    known = [str(part) for part in (place_of(entry), night_of(entry)) if part is not None]
    return " ".join(known) or _recording(entry)


def states_group(entry: Entry, key: str | None = None) -> bool:
    """Whether the line alone settles the group, so that the file has nothing to add."""
    if key == "path":
        return not (is_image(entry.path) and depends_on_shape(entry))
    if entry.get(key or "group") is not None:
        return True
    return not key and entry.get("site") is not None and entry.get("time") is not None


def check_time(entry: Entry) -> None:
    if entry.get("time") and time_or_none(entry.get("time")) is None:
        raise BatfmError(
            f"{entry.path}: cannot tell the night from the time {entry.get('time')!r}; "
            "write it as 2024-06-30T22:15:00"
        )


def place_of(entry: Entry) -> str | None:
    """The site; else the device; else the position, to about a kilometre."""
    lat, lon = degrees(entry.get("lat")), degrees(entry.get("lon"))
    position = None if lat is None or lon is None else f"{lat:.2f},{lon:.2f}"
    places = entry.get("site"), entry.get("device"), position
    return next((str(place) for place in places if place is not None), None)


def night_of(entry: Entry) -> date | None:
    time = time_or_none(entry.get("time"))
    return time and survey_night(time, degrees(entry.get("lon")))


def _recording(entry: Entry) -> str:
    """The images of one recording are that recording, and so are its staged copies."""
    if is_image(entry.path):
        return image_recording(entry) or entry.path
    return str(entry.get("source_path") or entry.path)


def degrees(value: object) -> float | None:
    return value if isinstance(value, int | float) and abs(value) <= 360 else None
