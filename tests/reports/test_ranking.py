import shutil

import pytest
from bs4 import BeautifulSoup
from helpers import absolute_lines, tiny, write_lines
from typer.testing import CliRunner

import batfm
from batfm.cli.main import app


def invoke(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def leaderboards(page):
    """Each table of ranks, as the name and score in each row."""
    tables = BeautifulSoup(page.read_text(), "html.parser").find_all("table")
    rows = [table.find_all("tr")[1:] for table in tables if table.th and table.th.text == "Rank"]
    cells = [[row.find_all("td") for row in table] for table in rows]
    return [[(x[1].text.strip("● "), x[-4].contents[0]) for x in table] for table in cells]


@pytest.fixture(scope="module")
def sweep(run, shards, tmp_path_factory):
    """One run that was probed as it trained, and one that was not."""
    top = tmp_path_factory.mktemp("sweep")
    shutil.copytree(run, top / "a")
    batfm.train("laptop", *tiny(shards, top / "b"), "trainer.max_steps=1", "seed=3")
    return top


def test_a_finished_sweep_is_ranked_on_new_labels(sweep, survey, tmp_path):
    shown = invoke("probe", sweep, survey, "--target", "insects", "--out", tmp_path / "new")
    assert "2 models on the same 60 recordings" in shown and "to the best" in shown
    moved = shutil.copytree(sweep, tmp_path / "moved")
    states = batfm.status(moved, probes=tmp_path / "new")
    assert {x.probed_on for x in states} == {"insects (test 1)"}
    states.sort(key=lambda x: x.rank)
    assert states[0].probe_balanced_accuracy > states[1].probe_balanced_accuracy
    assert all(f"{x.probe_balanced_accuracy:.3f}" in shown for x in states)
    assert "insects (test 1)" in invoke("status", tmp_path)
    assert [x.probed_on for x in batfm.status(moved)] == ["call_type (test 1)", ""]

    invoke("report", moved, "--probes", tmp_path / "new", "--out", tmp_path / "a.html")
    new, periodic = leaderboards(tmp_path / "a.html")
    assert new == [(str(x.folder), f"{x.probe_balanced_accuracy:.1%}") for x in states]
    assert [name for name, _ in periodic] == [str(moved / "a")]
    assert "Probe of 2 models" in batfm.report(tmp_path / "new", tmp_path / "b.html").read_text()


def test_only_probes_of_the_same_recordings_and_weights_share_a_ranking(
    sweep, shards, whistlers, tmp_path
):
    first, second = sweep / "a", shutil.copytree(sweep / "b", tmp_path / "b")
    fewer = write_lines(tmp_path / "m.jsonl", absolute_lines(whistlers)[1:])
    probes = [
        batfm.probe(model, manifest, tmp_path / "probe", folds=folds, baselines=False)
        for model, manifest, folds in [
            (first, whistlers, 5),
            (second, whistlers, 5),
            (second, whistlers, 1),
            (second, fewer, 5),
        ]
    ]
    page = batfm.report([first, second], tmp_path / "a.html", probes=probes)
    assert list(map(len, leaderboards(page))) == [2, 1, 1, 1]
    assert batfm.status(second, probes=probes)[0].rank
    batfm.train("laptop", *tiny(shards, second), "trainer.max_steps=2", "seed=3")
    assert batfm.status(second, probes=probes)[0].probe_balanced_accuracy is None
    with pytest.raises(batfm.BatfmError, match=r"holds no probe\.json"):
        batfm.status(second, probes=first)
