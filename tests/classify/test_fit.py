import os
import shutil

import numpy as np
import pytest
from helpers import (
    WHISTLERS,
    absolute_lines,
    hiss,
    read_csv,
    read_lines,
    whistler,
    with_tones,
    write_lines,
    write_wav,
)
from scipy.signal import butter, sosfilt

import batfm
from batfm.classify.head import Head
from batfm.classify.kernel import Evidence
from batfm.spectrogram.source import Source


def predicted(head, folder, **options):
    done = batfm.predict(head, folder, folder.parent / "out.csv", **options)
    return {os.path.basename(row["path"]): row for row in read_csv(done.out)}


@pytest.fixture
def night(tmp_path):
    for label, khz in WHISTLERS.items():
        whistler(tmp_path / "night" / f"{label}.wav", khz, seed=99)
    return tmp_path / "night"


def test_known_species_are_named_and_nothing_else_is(head, night):
    write_wav(night / "hiss.wav", hiss(0.5))
    chirr = sosfilt(butter(2, [15e3, 28e3], "band", fs=256e3, output="sos"), hiss(0.6, level=0.04))
    write_wav(
        night / "insect.wav",
        hiss(0.6, seed=1)
        + chirr * (np.arange(len(chirr)) % 5000 < 1200) * (np.arange(len(chirr)) < 60000),
    )
    write_wav(night / "stranger.wav", with_tones(hiss(0.6), [0.1, 0.3], 95_000, 0.03))
    (night / "empty.wav").touch()
    rows = predicted(head, night)
    for label in WHISTLERS:
        assert rows[f"{label}.wav"]["label"] == label
        assert float(rows[f"{label}.wav"]["probability"]) > 0.7
    assert (rows["hiss.wav"]["label"], rows["hiss.wav"]["reason"]) == ("NOISE", "no calls")
    assert rows["insect.wav"]["label"] in ("NOISE", "NoID")
    assert (
        rows["stranger.wav"]["label"] == "NoID" and float(rows["stranger.wav"]["probability"]) < 0.2
    )
    shares = [float(rows["LABO.wav"][f"probability_{rank}"]) for rank in range(1, 5)]
    assert shares == sorted(shares, reverse=True) and sum(shares) <= 1.0001
    assert "0 bytes" in read_lines(night.parent / "out.skipped.jsonl")[0]["cause"]


def test_a_species_list_rules_a_class_out_without_promoting_the_next(head, night, tmp_path):
    (lists := tmp_path / "lists.csv").write_text("Site;Species\nNorth;Lasiurus cinereus, persub\n")
    lines = [
        {"path": str(night / name), "site": site}
        for name, site in [("LABO.wav", "north"), ("PESU.wav", "north"), ("LABO.wav", "south")]
    ]
    done = batfm.predict(
        head, write_lines(tmp_path / "m.jsonl", lines), tmp_path / "o.csv", species_lists=lists
    )
    off, on, unlisted = read_csv(done.out)
    assert (off["label"], off["reason"]) == ("NoID", "not on the list")
    assert "LABO" not in off.values() and (on["label"], unlisted["label"]) == ("PESU", "LABO")


def test_a_species_list_never_turns_a_bat_into_noise(head):
    fitted, rng = Head.read(head), np.random.default_rng(0)
    evidence = Evidence(*rng.random((2, 500, 4)), np.zeros(500))
    allowed = (rng.random((500, 4)) < 0.4) | (np.array(fitted.config.classes) == "NOISE")
    free, narrowed = (fitted.decide(evidence, np.ones(500, bool), x) for x in (None, allowed))
    is_noise = [[p.labels == ["NOISE"] for p in found] for found in (free, narrowed)]
    assert is_noise[0] == is_noise[1] and any(is_noise[0]) and free != narrowed


def test_two_species_in_one_recording_are_both_named(encoder, whistlers, night, tmp_path):
    mixed = [
        {
            "path": str(whistler(tmp_path / f"{n}.wav", 20, 60, seed=n)),
            "label": ["LACI", "pesu"],
            "site": n,
        }
        for n in range(6)
    ]
    manifest = write_lines(tmp_path / "m.jsonl", absolute_lines(whistlers) + mixed)
    assert batfm.fit(encoder, manifest, tmp_path / "head")["multi_label"]
    whistler(night / "both.wav", 20, 60, seed=50)
    rows = predicted(tmp_path / "head", night)
    assert set(rows["both.wav"]["label"].split(";")) == {"LACI", "PESU"}
    assert rows["LACI.wav"]["label"] == "LACI"


def test_a_target_about_the_background_needs_no_call(encoder, tmp_path):
    lines = [
        {
            "path": write_wav(
                tmp_path / f"{n}.wav", hiss(0.2, seed=n, level=0.002 * 4 ** (n % 2))
            ).name
        }
        | {"device": "AB"[n % 2], "group": n // 2}
        for n in range(16)
    ]
    scores = batfm.fit(
        encoder, write_lines(tmp_path / "m.jsonl", lines), tmp_path / "head", target="device"
    )
    assert scores["about"] == "background" and scores["balanced_accuracy"] == 1
    write_wav(tmp_path / "new" / "x.wav", hiss(0.2, seed=77, level=0.008))
    assert predicted(tmp_path / "head", tmp_path / "new")["x.wav"]["top_1"] == "B"


def test_the_cache_changes_no_result_and_notices_a_changed_file(head, night, monkeypatch):
    first = predicted(head, night)
    with monkeypatch.context() as patch:
        patch.setattr(Source, "spectrogram", None)  # so that reading any audio would fail
        assert predicted(head, night) == first
    with monkeypatch.context() as patch:
        patch.setenv("BATFM_CACHE", "off")
        assert predicted(head, night) == first
    before = (night / "LACI.wav").stat()
    shutil.copy(night / "PESU.wav", night / "LACI.wav")
    os.utime(night / "LACI.wav", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert predicted(head, night)["LACI.wav"]["label"] == "PESU"


def test_a_refit_reads_no_audio_and_gives_the_same_head(
    head, encoder, whistlers, tmp_path, monkeypatch
):
    monkeypatch.setattr(Source, "spectrogram", None)
    batfm.fit(encoder, whistlers, tmp_path)
    assert Head.read(tmp_path).config == Head.read(head).config
    assert b"site 1" not in (tmp_path / "head.safetensors").read_bytes()


def test_a_damaged_cache_is_rebuilt(head, night, tmp_path, monkeypatch, capsys):
    (tmp_path / "embeddings-1.sqlite").write_text("not a database" * 100)
    monkeypatch.setenv("BATFM_CACHE", str(tmp_path))
    assert predicted(head, night)["LABO.wav"]["label"] == "LABO"
    assert "starts again empty" in capsys.readouterr().err
    monkeypatch.setattr(Source, "spectrogram", None)
    assert predicted(head, night)["LABO.wav"]["label"] == "LABO"


def test_one_night_of_labels_is_fitted_with_a_warning(encoder, whistlers, tmp_path):
    lines = [line | {"group": "one"} for line in absolute_lines(whistlers)]
    scores = batfm.fit(encoder, write_lines(tmp_path / "m.jsonl", lines), tmp_path / "head")
    assert not scores["grouped"] and "other nights" in scores["notes"][0]


def test_guesses_read_back_as_automatic_and_corrections_as_manual(head, night, tmp_path):
    (night / "LABO.wav").rename(night / "=LABO.wav")
    out = batfm.predict(
        head,
        write_lines(night / "m.jsonl", [{"path": "=LABO.wav"}, {"path": "PESU.wav"}]),
        tmp_path / "o.csv",
    ).out
    assert read_csv(out)[0]["path"] == "'=LABO.wav"
    out.write_text(out.read_text().replace("auto,,", "auto,epfu,", 1))
    lines = read_lines(batfm.catalog(night, tmp_path / "all.jsonl", labels=out).out)
    found = [(line.get("label"), line.get("label_source")) for line in lines]
    assert found == [("EPFU", "manual"), (None, None), ("PESU", "auto")]
    with pytest.raises(batfm.BatfmError, match=r"o\.csv is in the way: it has changed"):
        batfm.predict(head, night, out)


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        ({"label": "LACI"}, {}, "two classes.*24 LACI"),
        ({}, {"target": "lable"}, "Did you mean 'label'"),
        ({"label_source": "auto"}, {"vetted_only": True}, "no recording has a vetted"),
        ({}, {"about": "bats"}, "calls or background"),
    ],
)
def test_what_cannot_be_fitted_is_refused(encoder, whistlers, tmp_path, change, options, cause):
    manifest = write_lines(tmp_path / "m.jsonl", [x | change for x in absolute_lines(whistlers)])
    with pytest.raises(batfm.BatfmError, match=cause):
        batfm.fit(encoder, manifest, tmp_path / "head", **options)
    assert not (tmp_path / "head" / "head.safetensors").exists()


def test_a_cut_head_is_refused(head, night, tmp_path):
    (tmp_path / "head.safetensors").write_bytes((head / "head.safetensors").read_bytes()[:-9])
    with pytest.raises(batfm.BatfmError, match="damaged, or not a batfm head"):
        predicted(tmp_path, night)
