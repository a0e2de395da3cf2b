import numpy as np
import pytest
from helpers import hiss, with_tones, write_wav
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from batfm import Grid
from batfm.echolocation.measurements import NAMES, call_parameters
from batfm.echolocation.patches import cut_patches
from batfm.evaluate.scorecard import PredictedLabels, Scorecard
from batfm.evaluate.scoring import Task, score
from batfm.labels.folds import grouped_folds
from batfm.manifests.manifest import Entry


def one_hot(labels):
    return np.asarray(labels)[:, None] == np.unique(labels)


def task_of(truth, groups=None):
    rows = np.arange(len(truth))
    names = [str(n) for n in range(truth.shape[1])]
    return Task(names, truth, rows if groups is None else groups, rows % 5)


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("stuvwxyz")), min_size=1))
def test_folds_keep_groups_whole_in_any_line_order(rows):
    labels, groups = map(np.array, zip(*rows, strict=True))
    folds = grouped_folds(one_hot(labels), groups)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    assert np.array_equal(grouped_folds(one_hot(labels)[::-1], groups[::-1])[::-1], folds)


def test_each_fold_holds_a_fifth_of_each_class():
    rng = np.random.default_rng(0)
    labels, groups = rng.choice(list("abc"), 3000, p=[0.7, 0.2, 0.1]), rng.integers(200, size=3000)
    folds = grouped_folds(one_hot(labels), groups.astype(str))
    for name in "abc":
        shares = np.bincount(folds[labels == name]) / sum(labels == name)
        assert shares == pytest.approx(0.2, abs=0.03)


def test_scores_match_scikit_learn():
    rng = np.random.default_rng(0)
    y = rng.choice(8, 2000, p=np.arange(1, 9) / 36)
    x = (rng.normal(size=(2000, 20)) + 1.5 * np.eye(20)[y]).astype(np.float32)
    test = np.arange(2000) % 5 == 0
    theirs = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
    chances = theirs.fit(x[~test], y[~test]).predict_proba(x[test])
    true, guesses = y[test], chances.argmax(1)
    expected = {
        "accuracy": metrics.accuracy_score(true, guesses),
        "balanced_accuracy": metrics.balanced_accuracy_score(true, guesses),
        "macro_f1": metrics.f1_score(true, guesses, average="macro"),
        "top5_accuracy": metrics.top_k_accuracy_score(true, chances, k=5),
    }
    ours, _ = score(x, task_of(one_hot(y)), 1)
    assert {key: ours[key] for key in expected} == pytest.approx(expected, abs=0.006)
    assert abs(ours["confusion"] - metrics.confusion_matrix(true, guesses)).sum() <= 4
    precisions = metrics.precision_score(true, guesses, average=None)
    assert [row["precision"] for row in ours["per_class"]] == pytest.approx(precisions, abs=0.03)
    by_shots = [few["balanced_accuracy"] for few in ours["few_shot"].values()]
    assert ours["chance"] == 1 / 8 < by_shots[0] < by_shots[1] < by_shots[2]
    assert ours["few_shot"]["35"]["short_classes"] == []


def test_neighbours_solve_what_a_line_cannot():
    x = np.random.default_rng(0).normal(size=(500, 2)).astype(np.float32)
    scores, _ = score(x, task_of(one_hot(x[:, 0] * x[:, 1] > 0)), 5)
    assert scores["balanced_accuracy"] < 0.6 < 0.9 < scores["knn"]["balanced_accuracy"]


@pytest.mark.parametrize("signal", [0, 6])
def test_several_labels_a_recording(signal):
    rng = np.random.default_rng(0)
    truth = rng.random((1000, 6)) < 0.2
    truth[np.arange(1000), rng.integers(6, size=1000)] = True
    x = (rng.normal(size=truth.shape) + signal * truth).astype(np.float32)
    scores, _ = score(x, task_of(truth), 5)
    assert np.array_equal(np.sum(scores["confusion"], 1), truth.sum(0))
    assert scores["balanced_accuracy"] == pytest.approx(1 if signal else scores["chance"], abs=0.03)


def test_intervals_cover_the_truth_when_groups_succeed_or_fail_together():
    rng, groups, covered = np.random.default_rng(0), np.repeat(np.arange(40), 10), 0
    true = np.arange(400) % 2
    for _ in range(60):
        is_right = (rng.random(40) < 0.7)[groups]
        guesses = PredictedLabels(
            np.arange(400), true, np.where(is_right, true, 1 - true), is_right
        )
        low, high = Scorecard(guesses, groups, "ab").summary()["intervals"]["balanced_accuracy"]
        covered += low <= 0.7 <= high
        assert high - low < 0.35
    assert covered >= 52


def test_call_parameters_of_a_known_train_of_tones(tmp_path):
    samples = with_tones(hiss(1), np.arange(0.1, 0.9, 0.09), hz=45_000, length_s=0.01)
    patches = cut_patches(Entry(str(write_wav(tmp_path / "a.wav", samples)), {}), Grid())
    found = dict(zip(NAMES, np.exp(call_parameters(patches, Grid())), strict=True))
    assert found["peak"] * 500 == pytest.approx(45_000, abs=500) and found["bandwidth"] < 8
    assert found["duration"] * 0.5 == pytest.approx(10, abs=1.5)
    assert found["interval"] * 0.5 == pytest.approx(90, abs=5)
