import csv

import numpy as np
import pytest
from helpers import cli, hiss, tiny, with_tones, write_lines, write_wav
from sklearn.metrics import average_precision_score

import batfm
from batfm.events.scores import event_scores
from batfm.labels.events import Event

TONES = {"low": (25_000, 0.012), "high": (60_000, 0.006)}  # hertz and seconds


def with_events(seconds, events, seed=0, scale=1):
    """At `scale` 10, the sounds are ten times lower and longer."""
    rate = 256_000 // scale
    samples = hiss(seconds * scale, rate, seed)
    for start_s, label in events:
        hz, length_s = TONES[label]
        samples = with_tones(samples, [start_s * scale], hz / scale, length_s * scale, rate)
    return samples


def annotated(folder, scale=1):
    rng, lines = np.random.default_rng(0), []
    for n in range(20):
        starts = np.arange(0.05, 0.5, 0.1) + rng.uniform(0, 0.04, 5)
        events = list(zip(starts, rng.choice(list(TONES), 5), strict=True))
        path = write_wav(
            folder / f"{n}.wav", with_events(0.6, events, n, scale), rate=256_000 // scale
        )
        listed = [
            {"label": label, "start_s": s * scale, "end_s": (s + TONES[label][1]) * scale}
            for s, label in events
        ]
        lines.append({"path": path.name, "events": listed, "label": "kind", "group": n})
    return write_lines(folder / "m.jsonl", lines)


def found(path):
    with open(path, newline="") as file:
        return [(float(r["start_s"]), float(r["end_s"]), r["label"]) for r in csv.DictReader(file)]


@pytest.fixture(scope="module")
def detector(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("detector")
    result = batfm.finetune(run, annotated(folder), folder / "out", steps=120)
    assert (result["trained_on"], result["tested_on"]) == (16, 4)
    assert min(result[key] for key in ("precision", "recall", "average_precision")) > 0.9
    return folder / "out"


def test_events_on_and_near_a_chunks_border_are_found_once(detector, tmp_path):
    events = [(0.002, "high"), (3, "low"), (7.95, "high"), (7.994, "low"), (15.99, "high")]
    path = write_wav(tmp_path / "a.wav", with_events(16, events))
    assert "5 events" in cli("detect", detector, path, "--out", tmp_path / "e.csv").stdout
    for (start_s, end_s, label), (true_s, name) in zip(
        found(tmp_path / "e.csv"), events, strict=True
    ):
        assert (start_s, end_s) == pytest.approx((true_s, true_s + TONES[name][1]), abs=0.002)
        assert label == name


def test_silence_and_noise_give_no_events(detector, tmp_path):
    sounds = [np.zeros(99_000), hiss(3), hiss(1, level=0.2), hiss(0.001)]
    files = [write_wav(tmp_path / f"{n}.wav", sound) for n, sound in enumerate(sounds)]
    done = batfm.detect(detector, files, tmp_path / "e.csv")
    assert (done.recordings, done.events) == (4, 0)


def test_a_slowed_file_has_true_times_and_label_files_that_line_up(detector, tmp_path):
    path = write_wav(tmp_path / "a.wav", with_events(1, [(0.4, "low")]), rate=25_600)
    batfm.detect(detector, path, tmp_path / "e.csv", time_expansion=10)
    assert found(tmp_path / "e.csv")[0][0] == pytest.approx(0.4, abs=0.002)
    start, _, label = (tmp_path / "e-labels" / "a.audacity.txt").read_text().split()
    assert (float(start), label) == (pytest.approx(4, abs=0.02), "low")


def test_audible_sound_goes_down_the_whole_path_with_a_transformer(tmp_path):
    manifest = annotated(tmp_path, scale=10)
    shards = batfm.shard(manifest, tmp_path / "shards", grid="audible")
    small = ("model.backbone=test_vit", "model.vit_depth=1", "trainer.max_steps=4")
    run = batfm.train("data2vec", *tiny(shards, tmp_path / "run"), *small)
    assert batfm.load(run).embed(tmp_path / "0.wav").std() > 0
    result = batfm.finetune(run, manifest, tmp_path / "out", steps=100, target="label")
    assert result["per_class"]["kind"]["average_precision"] > 0.9
    batfm.detect(tmp_path / "out", tmp_path / "0.wav", tmp_path / "e.csv")
    lengths = [end_s - start_s for start_s, end_s, _ in found(tmp_path / "e.csv")]
    assert len(lengths) == 5 and 0.04 < min(lengths) < max(lengths) < 0.15


def test_the_label_curve(run, tmp_path):
    result = batfm.finetune(run, annotated(tmp_path), tmp_path / "out", steps=2, curve=True)
    assert [point["recordings"] for point in result["curve"]] == [1, 4, 16]
    assert result["curve"][-1]["pretrained"] == result["average_precision"]
    assert (tmp_path / "out" / "curve.png").read_bytes().startswith(b"\x89PNG")


def test_a_damaged_detector_is_named(detector, tmp_path):
    name = "detector.safetensors"
    (tmp_path / name).write_bytes((detector / name).read_bytes()[:-9])
    with pytest.raises(batfm.BatfmError, match=r"detector\.safetensors: damaged"):
        batfm.detect(tmp_path, write_wav(tmp_path / "a.wav", hiss(1)), tmp_path / "e.csv")


def test_average_precision_is_scikit_learns_and_a_true_event_is_claimed_once():
    rng = np.random.default_rng(0)
    is_true, chances = rng.random(50) < 0.5, rng.random(50)
    true = [Event(n, n + 0.5, "a") for n in np.flatnonzero(is_true)]
    guesses = [Event(n + 0.1, n + 0.6, "a", probability=p) for n, p in enumerate(chances)]
    scores = event_scores([(true, guesses)], 0.5)
    assert scores["average_precision"] == pytest.approx(average_precision_score(is_true, chances))
    assert scores["recall"] == pytest.approx(np.mean(chances[is_true] >= 0.5))
    twice = event_scores([(true, guesses * 2)], 0.5)
    assert twice["precision"] == pytest.approx(scores["precision"] / 2)
