"""Commands on zero-crossing files, alone and mixed with audio."""

import pandas as pd
import pytest
from anabat import capture, scatter, sweep, write_dots, write_pass
from helpers import WHISTLERS, absolute_lines, read_csv, read_lines, whistler, write_lines
from playwright.sync_api import expect
from serving import listed, serving

import batfm
from batfm import quickstart
from batfm.corpus.subsets import balanced, grouped_by_site
from batfm.manifests.manifest import Entry
from batfm.taxa.codes import canonical_names


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Three species at six sites, with only their headers to label them."""
    top = tmp_path_factory.mktemp("archive")
    for site in range(6):
        for n, (label, khz) in enumerate([*WHISTLERS.items()] * 2):
            path = top / "2016" / f"cell-{site}" / "20160712" / f"Q71222{site}0.{n:02d}#"
            write_pass(path, khz, seed=10 * site + n, species=label, tape=f"SN{site}")
    return top


@pytest.fixture(scope="module")
def mixed(folder, whistlers, tmp_path_factory):
    own = write_lines(tmp_path_factory.mktemp("mixed") / "audio.jsonl", absolute_lines(whistlers))
    return batfm.catalog([folder, own], own.with_name("m.jsonl")).out


def test_a_mixed_corpus_is_sampled_split_staged_and_sharded(mixed, tmp_path):
    subset = batfm.sample(mixed, tmp_path / "s.jsonl", count=30).out
    sides = batfm.split(subset, tmp_path / "split", val_share=0.3)
    assert sides.audit["on_both_sides"]["groups"] == 0
    shards = batfm.shard(batfm.stage(mixed, tmp_path / "staged").out, tmp_path / "shards")
    assert (shards.summary["recordings"], shards.summary["skipped"]) == (60, 0)
    assert shards.samples == 4 * 60


def test_a_head_from_audio_and_dots_names_either(encoder, mixed, tmp_path):
    batfm.fit(encoder, mixed, tmp_path / "head")
    new = tmp_path / "new"
    write_pass(new / "a.zc", 38, seed=99, species="LACI")  # the header's word must not count
    whistler(new / "b.wav", 60, seed=99)
    write_dots(new / "c.zc", scatter(0, 3000, 8000, 30_000))
    batfm.predict(tmp_path / "head", new, tmp_path / "p.csv")
    rows = read_csv(tmp_path / "p.csv")
    assert [row["label"] for row in rows] == ["LABO", "PESU", "NOISE"]
    assert {(row["label_source"], row["manual_id"]) for row in rows} == {("auto", "")}


def test_a_buzz_is_found_and_its_label_files_find_their_recording(tmp_path):
    calls = [sweep(0.1 * n, 65_000, 45_000) for n in range(1, 5)]
    write_dots(tmp_path / "in" / "Q7122218.05#", *calls, 2)
    write_dots(tmp_path / "in" / "Q7122218.51#", *calls, *capture(0.45), 2)
    done = batfm.buzzes(tmp_path / "in", tmp_path / "b.csv")
    (row,) = read_csv(tmp_path / "b.csv")
    assert done.passes == 2 and row["path"].endswith(".51#")
    assert float(row["end_s"]) == pytest.approx(0.88, abs=0.01)
    scores = batfm.score_buzzes(
        tmp_path / "in", tmp_path / "scores", labels=tmp_path / "b-labels", complete=True
    )
    assert (scores["buzz_files"], scores["sensitivity"], scores["specificity"]) == (1, 1, 1)


def test_match_and_explore(folder, encoder, tmp_path):
    example = write_pass(tmp_path / "example.zc", 38, species="LABO")
    batfm.match(example, folder, tmp_path / "hits.csv")
    assert {row["path"][-3:] for row in read_csv(tmp_path / "hits.csv")} == {"01#", "04#"}

    audio = whistler(tmp_path / "a.wav", 20)
    settings = {"map": False, "clusters": False, "links": False, "templates.examples": [example]}
    done = batfm.explore(encoder, [folder, audio], tmp_path / "explored", settings)
    assert pd.read_parquet(done.out / "hits.parquet").path.nunique() == 12
    chunks = pd.read_parquet(done.out / "chunks.parquet")
    assert len(chunks) == 37 and chunks.dropna(subset="egci").path.tolist() == [str(audio)]


def test_the_app_shows_vets_and_takes_uploads(folder, head, page, tmp_path):
    with serving(folder / "2016" / "cell-0", "--model", head, "--workspace", tmp_path / "w") as app:
        assert not listed(app, view="vetted")
        page.goto(str(app.base_url))
        expect(page.locator("#marks .call")).to_have_count(4)
        expect(page.locator("#facts")).to_contain_text("SN0")
        expect(page.locator("#play")).to_be_hidden()
        page.get_by_role("button", name="Add recordings").click()
        page.set_input_files("#files", write_pass(tmp_path / "Q7132200.30#", 60))
        expect(page.locator("#name")).to_have_text("Q7132200.30#")
        sound = app.get(f"api/recordings/{listed(app)['Q7132200.30#']['id']}/sound")
        assert sound.status_code == 422 and "has no sound" in sound.text
        page.close()  # before its server stops


def test_the_demo_takes_the_folders_manifest_and_probes_unseen_recordings(
    folder, tmp_path, monkeypatch
):
    monkeypatch.setattr(quickstart, "MAX_RECORDINGS", 18)
    lines = [
        {"path": str(path), "site": f"named {path.parent.parent.name}"}
        for path in sorted(folder.rglob("*#"))
    ]
    (unpacked := tmp_path / "in" / "unpacked").mkdir(parents=True)
    write_lines(unpacked / "manifest.jsonl", lines)
    page = batfm.demo(tmp_path / "out", tmp_path / "in", steps=2).read_text()
    assert "whole sites: 6, such as named cell-0" in page and "Random weights" in page
    probed, trained = (
        {line["path"] for line in read_lines(tmp_path / "out" / name)}
        for name in ("labelled.jsonl", "subset.jsonl")
    )
    assert len(probed) == len(trained) == 18 and probed.isdisjoint(trained)


def test_folders_are_sites_only_if_species_recur_across_them():
    def groups(pattern):
        entries = [
            Entry(pattern.format(site=site, label=label), {"label": label})
            for site in range(6)
            for label in "ABCDEF"
        ]
        return {entry.get("group") for entry in grouped_by_site(entries) or []}

    assert groups("/x/2016/s{site}/20160712/{label}.zc") == {f"s{n}" for n in range(6)}
    assert not groups("/x/{label}/{site}.zc") and not groups("/x/{label}{site}.zc")


def test_a_rare_class_is_taken_whole():
    labels = [["A"]] * 100 + [[]] * 5 + [["B"]] * 3
    assert sorted(labels[line] for line in balanced(labels, 10)) == [["A"]] * 7 + [["B"]] * 3


def test_the_ways_that_headers_say_any_myotis_are_one_class():
    names = canonical_names(["MYSPP", "Myotis", "Myotis sp.", "MYLU"])
    assert names == {"MYSPP": "MYSPP", "Myotis": "MYSPP", "Myotis sp.": "MYSPP", "MYLU": "MYLU"}
