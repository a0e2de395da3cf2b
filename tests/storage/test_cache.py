from contextlib import closing

from hypothesis import given
from hypothesis import strategies as st

from batfm.storage.cache import Cache, cache_key

VALUE = bytes(range(256)) * 16
ROOM = 200 * len(VALUE)


def hits_of_a_job(path, numbers):
    hits = 0
    with closing(Cache(path, ROOM)) as cache:
        for number in numbers:
            if (value := cache.get(cache_key(number))) is None:
                cache.put(cache_key(number), VALUE)
                cache.flush()
            assert value in (None, VALUE)
            hits += value is not None
    return hits


def test_a_season_larger_than_the_cache_gets_as_many_hits_as_fit(tmp_path):
    path, season = tmp_path / "c.sqlite", range(600)
    assert hits_of_a_job(path, season) == 0
    assert all(120 < hits_of_a_job(path, season) < 200 for _ in range(3))
    assert hits_of_a_job(path, range(-20, 600)) > 100  # new files come first
    assert path.stat().st_size < 1.2 * ROOM


def test_a_new_season_takes_the_place_of_an_old_one(tmp_path):
    hits_of_a_job(tmp_path / "c.sqlite", range(600))
    assert [hits_of_a_job(tmp_path / "c.sqlite", range(1000, 1080)) for _ in "12"] == [0, 80]


@given(st.floats(0, 1), st.sampled_from([1, 200, 40_000]), st.sampled_from([0, 255]))
def test_damage_gives_no_wrong_value_and_is_mended(tmp_path_factory, where, length, byte):
    path = tmp_path_factory.mktemp("cache") / "c.sqlite"
    hits_of_a_job(path, range(30))
    with open(path, "r+b") as file:
        file.seek(int(where * path.stat().st_size))
        file.write(bytes([byte]) * length)
    *_, hits = (hits_of_a_job(path, range(30)) for _ in range(3))
    assert hits == 30
