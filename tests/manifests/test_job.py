"""Real processes, killed part of the way through."""

import os
import sqlite3
from contextlib import closing, suppress
from unittest.mock import Mock

import pytest
from helpers import folder_bytes, hiss, kill_when, with_tones, write_wav
from sounds import feeding

import batfm.spectrogram.source
from batfm.manifests.inputs import Inputs
from batfm.manifests.job import Job

COPIES = 300


@pytest.fixture(scope="module")
def season(tmp_path_factory):
    top = tmp_path_factory.mktemp("season")
    first = write_wav(top / "000.wav", feeding()[0])
    other = write_wav(top / "001.wav", with_tones(hiss(1.5), [0.5]))
    for number in range(2, COPIES):
        os.link(other if number % 100 else first, top / f"{number:03d}.wav")
    (top / "dead.wav").touch()
    return top


def journalled(folder):
    for path in folder.glob(".*.batfm-work/journal.sqlite"):
        with suppress(sqlite3.Error), closing(sqlite3.connect(path)) as journal:
            return journal.execute("SELECT count(*) FROM results").fetchone()[0]
    return 0


@pytest.mark.parametrize("name", ["embed", "buzzes", "detect", "match", "catalog", "predict"])
def test_a_killed_job_resumes_and_leaves_nothing_behind(
    run, head, survey, season, tmp_path, monkeypatch, name
):
    monkeypatch.setenv("BATFM_CACHE", "off")
    model = {"embed": [run.folder], "predict": [head], "match": [season / "000.wav"]}.get(name, [])
    if name == "detect":
        model = [batfm.finetune(run, survey, tmp_path / "detector", steps=1).out]
    out = {"embed": "x.parquet", "catalog": "x.jsonl"}.get(name, "x.csv")
    options = {"catalog": {"listen": True}, "buzzes": {"pictures": True}}.get(name, {})
    killed, whole = tmp_path / "killed", tmp_path / "whole"
    flags = [f"--{option}" for option in options]
    kill_when(lambda: journalled(killed) >= 20, name, *model, season, "--out", killed / out, *flags)
    assert not (killed / out).exists() and (done := journalled(killed)) < COPIES

    opened = Mock(wraps=batfm.spectrogram.source.open_recording)
    monkeypatch.setattr(batfm.spectrogram.source, "open_recording", opened)
    getattr(batfm, name)(*model, season, killed / out, **options)
    assert opened.call_count == COPIES + 1 - done + (name == "match")
    getattr(batfm, name)(*model, season, whole / out, **options)
    assert folder_bytes(killed) == folder_bytes(whole)


def test_a_resumed_job_reuses_nothing_that_has_changed(tmp_path, monkeypatch):
    files = [write_wav(tmp_path / f"{n}.wav", feeding()[0]) for n in range(2)]

    def interrupted():
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Job, "check_some_used", Mock(side_effect=KeyboardInterrupt))
            batfm.buzzes(files, tmp_path / "b.csv")
        assert journalled(tmp_path) == 2

    interrupted()
    assert batfm.buzzes(files, tmp_path / "b.csv", threshold=1).buzzes == 0
    interrupted()
    write_wav(files[0], hiss(1.5))
    assert batfm.buzzes(files, tmp_path / "b.csv").buzzes == 1


def test_two_jobs_cannot_write_one_output(survey, tmp_path):
    with Job.of_file("catalog", Inputs(survey), tmp_path / "m.jsonl"):
        batfm.catalog(survey, tmp_path / "other.jsonl")
        with pytest.raises(batfm.BatfmError, match=r"m\.jsonl: another batfm job"):
            batfm.catalog(survey, tmp_path / "m.jsonl")
