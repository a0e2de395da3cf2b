"""Groups: recordings too alike to be on both sides of a split."""

from batfm.errors import BatfmError, did_you_mean
from batfm.formats.manifest import Entry
from batfm.formats.times import survey_night, time_or_none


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
    lat, lon = degrees(entry.get("lat")), degrees(entry.get("lon"))
    place = entry.get("site")
    if place is None:
        place = entry.get("device")
    if place is None and lat is not None and lon is not None:
        place = f"{lat:.2f},{lon:.2f}"
    night = None
    if stamp := entry.get("time"):
        time = time_or_none(stamp)
        if time is None:
            raise BatfmError(
                f"{entry.path}: cannot tell the night from the time {stamp!r}; "
                "write it as 2024-06-30T22:15:00"
            )
        night = survey_night(time, lon)
    known = [str(part) for part in (place, night) if part is not None]
    return " ".join(known) or _recording(entry)


def _recording(entry: Entry) -> str:
    """Pictures made from one recording name it in `source_path`."""
    return str(entry.get("source_path") or entry.path)


def degrees(value: object) -> float | None:
    return value if isinstance(value, int | float) and abs(value) <= 360 else None
