from datetime import datetime

import pytest
from helpers import entry

from batfm.errors import BatfmError
from batfm.manifests.groups import group_of
from batfm.manifests.times import parse_time


@pytest.mark.parametrize(
    "text",
    [
        "2024-06-30T22:15:00+01:00",
        " 2024-06-30 22:15:00+0100",
        "2024-06-30 22:15:00+1:00",
        "2024/06/30 22:15:00 UTC+1",
        "2024:06:30 21:15:00Z",
        "30/06/2024 22:15+01:00",
        "6/30/2024 10:15 PM +01:00",
        "20240630_221500+0100",
    ],
)
def test_timestamp_spellings(text):
    assert parse_time(text) == datetime.fromisoformat("2024-06-30T22:15:00+01:00")


def test_a_night_runs_from_noon_to_noon():
    dusk, dawn, next_dusk = (
        group_of(entry("a.wav", site="A", time=time))
        for time in ("2024-06-30T21:00", "2024-07-01T04:00", "2024-07-01T21:00")
    )
    assert dusk == dawn != next_dusk


def test_a_utc_stamp_does_not_cut_an_australian_night_in_two():
    times = ("2024-01-10T10:00Z", "2024-01-10T17:00Z")
    assert len({group_of(entry("a.wav", site="A", lon=151, time=time)) for time in times}) == 1


def test_a_mistyped_group_key_is_suggested():
    with pytest.raises(BatfmError, match="Did you mean 'site'"):
        group_of(entry("a.wav", site="A"), "sight")
