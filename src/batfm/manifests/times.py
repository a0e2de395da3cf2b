"""Timestamps as recorders, file names and people write them, and the survey night."""

import re
from datetime import date, datetime, timedelta

from dateutil import parser

_IN_NAME = re.compile(r"(?<!\d)((?:19|20)\d{6})[_\-T$ ]?(\d{6})(?!\d)")
_NO_DATE = datetime(1, 1, 1)


def parse_time(text: str) -> datetime:
    """Raises ValueError for text that is no date, or could be either of two dates."""
    text = text.strip()
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        pass
    text = re.sub(r"^(\d{4}):(\d\d):", r"\1-\2-", text)
    text = re.sub(r"^(\d{8})_", r"\1T", text)
    text = re.sub(r"(UTC|GMT) ?(?=[+-])", "", text)  # dateutil reads UTC+1 as POSIX does: −01:00
    try:
        month_first = parser.parse(text, default=_NO_DATE)
        day_first = parser.parse(text, default=_NO_DATE, dayfirst=not re.match(r"\d{4}", text))
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is not a date; write it as 2024-06-30 22:15:00") from None
    if month_first.year == 1:
        raise ValueError(f"{text!r} has no year; write it as 2024-06-30 22:15:00")
    if month_first != day_first:
        raise ValueError(f"{text!r} could be day first or month first; write the year first")
    return month_first


def time_or_none(value: object) -> datetime | None:
    try:
        return parse_time(str(value)) if value else None
    except ValueError:
        return None


def time_in_name(name: str) -> datetime | None:
    match = _IN_NAME.search(name)
    return time_or_none("T".join(match.groups())) if match else None


def survey_night(time: datetime, lon: float | None) -> date:
    """The date on which the night began. A night runs from noon to noon, local time.

    A UTC stamp, AudioMoth's default, is moved to solar time when the longitude is known.
    """
    if lon is not None and time.utcoffset() == timedelta(0):
        time += timedelta(hours=lon / 15)
    return date.fromordinal(max(time.toordinal() - (time.hour < 12), 1))
