import numpy as np
import pytest
from helpers import absolute_lines, folder_bytes, picture_of, read_lines
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GroupKFold, cross_val_score

import batfm
from batfm.simulator.calls import bat_pass
from batfm.simulator.species import SPECIES


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return batfm.simulate(tmp_path_factory.mktemp("large"), 400, seed=5, duration_s=0.6).out


def test_a_seed_fixes_every_byte(tmp_path):
    for name, seed, workers in (("a", 1, 1), ("b", 1, 3), ("c", 2, 1)):
        batfm.simulate(tmp_path / name, 4, seed, duration_s=0.5, workers=workers)
    a, b, c = (list(folder_bytes(tmp_path / name).values()) for name in "abc")
    assert sorted(a) == sorted(b)
    assert not set(a) & set(c)


def test_true_events_are_where_the_energy_is(survey):
    loud = []
    for line in absolute_lines(survey)[:20]:
        picture = picture_of(line["path"])[::-1]
        for event in line["events"]:
            rows = slice(
                *((event[k] - 8000) // 500 + d for k, d in (("low_hz", 0), ("high_hz", 2)))
            )
            box = picture[rows, int(event["start_s"] * 2000) : int(event["end_s"] * 2000) + 1]
            loud.append(box.max() > 8 * 255 / 60)
    assert len(loud) > 40 and np.mean(loud) > 0.95


def test_a_buzz_speeds_up_and_ends_lower_and_fainter():
    passes = (bat_pass(SPECIES[7], 3, 0.5, np.random.default_rng(seed)) for seed in range(50))
    pulses = next(pulses for pulses in passes if any(p.kind == "buzz" for p in pulses))
    buzz = [pulse for pulse in pulses if pulse.kind == "buzz"]
    assert 0.004 <= buzz[-1].start_s - buzz[-2].start_s <= 0.008
    assert buzz[-1].contour_hz.min() < 30_000 < pulses[0].contour_hz.min()
    assert buzz[-1].harmonics_db[0] < -10


def test_the_survey_holds_every_ingredient(large):
    lines = read_lines(large)
    assert {e["label"] for line in lines for e in line["events"]} == {"call", "buzz", "social"}
    assert {line["call_type"] for line in lines} == {"FM", "QCF", "CF", "NOISE"}
    assert len({line["sample_rate_hz"] for line in lines}) == 6
    assert {(line["insects"], line["turbine"]) for line in lines} >= {(True, True), (False, False)}


def test_even_true_call_parameters_are_far_from_perfect(large):
    rows = []
    for line in read_lines(large):
        calls = [event for event in line["events"] if event["label"] == "call"]
        if len(calls) > 1:
            start, end, low, high, peak = np.array([list(call.values())[1:] for call in calls]).T
            measures = [low, high, peak, end - start, (high - low) / (end - start), np.diff(start)]
            rows.append((list(map(np.median, measures)), line["label"], line["site"]))
    x, y, sites = zip(*rows, strict=True)
    forest = RandomForestClassifier(50, random_state=0)
    assert 0.3 < cross_val_score(forest, x, y, groups=sites, cv=GroupKFold(4)).mean() < 0.8
