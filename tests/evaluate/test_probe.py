import json
import shutil

import numpy as np
import pytest
import torch
from helpers import absolute_lines, hiss, with_tones, write_lines, write_wav
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import batfm
from batfm.evaluate.health import effective_rank, embedding_std
from batfm.evaluate.linear import grouped_folds, score
from batfm.evaluate.signs import health_signs


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("stuvwxyz")), min_size=1))
def test_folds_keep_groups_whole_in_any_line_order(rows):
    labels, groups = zip(*rows, strict=True)
    folds = grouped_folds(labels, groups)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    assert np.array_equal(grouped_folds(labels[::-1], groups[::-1])[::-1], folds)


def test_each_fold_holds_a_fifth_of_each_class():
    rng = np.random.default_rng(0)
    labels, groups = rng.choice(list("abc"), 3000, p=[0.7, 0.2, 0.1]), rng.integers(200, size=3000)
    folds = grouped_folds(labels, groups.astype(str))
    for name in "abc":
        assert np.bincount(folds[labels == name]) / sum(labels == name) == pytest.approx(
            0.2, abs=0.03
        )


def test_scores_match_scikit_learn():
    rng = np.random.default_rng(0)
    y = rng.choice(3, 600, p=[0.6, 0.3, 0.1])
    x = (rng.normal(size=(600, 20)) + 1.5 * np.eye(20)[y]).astype(np.float32)
    folds = np.arange(600) % 5
    theirs = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
    guesses = theirs.fit(x[folds > 0], y[folds > 0]).predict(x[folds == 0])
    ours = score(x, y.astype(str), folds, 1)
    assert ours["accuracy"] == pytest.approx(np.mean(guesses == y[folds == 0]), abs=0.01)
    expected = balanced_accuracy_score(y[folds == 0], guesses)
    assert ours["balanced_accuracy"] == pytest.approx(expected, abs=0.01)


def test_a_site_shortcut_scores_only_when_sites_are_split(tmp_path):
    """Each site has its own tone, and neighbouring tones have opposite labels."""
    lines = []
    for n in range(60):
        samples = with_tones(hiss(0.12, seed=n), [0.05], 16_000 + 16_000 * (n % 7))
        path = write_wav(tmp_path / f"{n}.wav", samples)
        lines.append({"path": path.name, "site": n % 7, "label": "ab"[n % 7 % 2]})
    manifest = write_lines(tmp_path / "m.jsonl", lines)
    grouped = batfm.probe("random:test_resnet", manifest, tmp_path / "a")
    leaky = batfm.probe("random:test_resnet", manifest, tmp_path / "b", group_by="path")
    assert grouped["accuracy"] < 0.75 < 0.95 < leaky["accuracy"]
    assert json.loads((tmp_path / "a" / "probe.json").read_text()) == grouped


def test_overlap_with_training_counts_copies_and_everything_left_out_is_named(
    run, survey, tmp_path
):
    new = absolute_lines(batfm.simulate(tmp_path / "new", 20, seed=9, duration_s=0.5).out)
    seen = absolute_lines(survey)[:10]
    for n, line in enumerate(seen[:4]):
        line["path"] = str(shutil.copy(line["path"], tmp_path / f"renamed-{n}.wav"))
    lines = [x | {"label": "ab"[n % 2], "group": n // 2} for n, x in enumerate(new + seen)]
    lines += [
        {"path": "gone.wav", "label": "A"},
        {"path": "1.wav", "label": "<script>rare"},
        {"path": "2.wav", "label": "NoID"},
        {"path": "3.wav", "label": ["a", "b"]},
        {"path": str(shutil.copy(new[0]["path"], tmp_path / "twin.wav")), "label": "a"},
    ]
    result = batfm.probe(run, write_lines(tmp_path / "m.jsonl", lines), tmp_path / "out")
    assert (result["in_training_shards"], result["recordings"], result["tested"]) == (10, 30, 30)
    assert list(result["left_out"].values()) == [1] * 5
    page = (tmp_path / "out" / "report.html").read_text()
    assert "10 of the 30" in page and "&lt;script&gt;rare" in page and "<script" not in page


def test_too_few_labels_and_a_mistyped_target(survey, tmp_path):
    few = write_lines(tmp_path / "m.jsonl", absolute_lines(survey)[:3])
    with pytest.raises(batfm.BatfmError, match="too few labels"):
        batfm.probe("random:test_resnet", few, tmp_path)
    with pytest.raises(batfm.BatfmError, match="Did you mean 'call_type'"):
        batfm.probe("random:test_resnet", survey, tmp_path, target="calltype")


def test_health_metrics_on_known_clouds():
    torch.manual_seed(0)
    sphere, collapsed = torch.randn(4000, 128), torch.ones(64, 128)
    assert embedding_std(sphere) == pytest.approx(128**-0.5, rel=0.01)
    assert effective_rank(sphere) == pytest.approx(128, rel=0.03)
    assert effective_rank(sphere * (torch.arange(128) < 5)) == pytest.approx(5, rel=0.01)
    assert (embedding_std(collapsed), effective_rank(collapsed)) == (pytest.approx(0, abs=1e-6), 1)


@pytest.mark.parametrize(
    ("change", "sign"),
    [
        ({}, None),
        ({"ssl_emb_std": 0.004}, "Spread"),
        ({"ssl_effective_rank": 2}, "Effective rank"),
        ({"grad_norm": 90}, "Gradient"),
        ({"data_wait_share": 0.6}, "Data supply"),
    ],
)
def test_health_signs_scale_with_the_dimension(change, sign):
    fine = {"ssl_emb_std": 0.025, "ssl_effective_rank": 50, "grad_norm": 1, "data_wait_share": 0}
    signs = health_signs([fine] * 8 + [fine | change] * 2, 1280, 256)
    assert [s.name for s in signs if not s.is_good] == [sign] * bool(sign)
