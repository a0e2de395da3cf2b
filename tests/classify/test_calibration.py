import numpy as np
import pytest

from batfm.classify import kernel
from batfm.classify.examples import Examples
from batfm.classify.scores import calibration_error
from batfm.classify.training import train_kernel


def blobs(count, seed, measure_gap=0.0, group_size=4):
    """Four classes that overlap. A group shares a class and an offset, as a night's passes do."""
    centres, rng = np.random.default_rng(0).normal(size=(4, 24)), np.random.default_rng(seed)
    groups = np.arange(count) // group_size
    classes = groups % 4
    vectors = 0.45 * centres[classes] + rng.normal(size=(count, 24))[groups]
    vectors += 0.4 * rng.normal(size=vectors.shape)
    measures = rng.normal(size=(count, 3)) + np.outer(classes, [measure_gap, 0, 0])
    truth = np.eye(4, dtype=bool)[classes]
    arrays = vectors[:, None].astype(np.float16), measures.astype(np.float32), np.ones(count, bool)
    return Examples(list("ABCD"), *arrays, truth, groups + 1, np.arange(count))


@pytest.mark.parametrize("anchors", [1200, 100])
def test_probabilities_hold_on_new_groups(anchors, monkeypatch):
    monkeypatch.setattr(kernel, "MAX_ANCHORS", anchors)
    trained, new = train_kernel(blobs(480, 1), "calls"), blobs(3000, 2, group_size=1)
    evidence = trained.kernel.evidence(new.embeddings[:, 0], new.measures)
    chances = trained.calibration.probabilities(evidence)
    is_right = chances.argmax(1) == new.truth.argmax(1)
    assert 0.6 < is_right.mean() < 0.9
    assert calibration_error(chances.max(1), is_right) < 0.07
    assert (trained.calibration.familiarity(evidence) < 0.5).mean() < 0.12


def test_measures_join_the_embedding_only_where_they_help():
    assert not train_kernel(blobs(200, 1), "calls").recipe.measures
    assert train_kernel(blobs(200, 1, measure_gap=4), "calls").recipe.measures
