import json
import re
import shutil

import numpy as np
import pytest
import torch
from helpers import absolute_lines, hiss, with_tones, write_lines, write_wav

import batfm
from batfm.models.loading import baseline
from batfm.pretrain.callbacks.collapse import effective_rank, embedding_std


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
        {"path": str(shutil.copy(new[0]["path"], tmp_path / "twin.wav")), "label": "a"},
    ]
    result = batfm.probe(run, write_lines(tmp_path / "m.jsonl", lines), tmp_path / "out")
    assert (result["in_training_shards"], result["recordings"], result["tested"]) == (10, 30, 30)
    assert list(result["left_out"].values()) == [1] * 4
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


def test_the_baselines_share_the_split_and_a_missing_one_is_named(run, survey, tmp_path):
    result = batfm.probe(run, survey, tmp_path, target="call_type")
    assert list(result["baselines"]) == ["random", "call_parameters"]
    for scores in result["baselines"].values():
        assert np.array_equal(np.sum(scores["confusion"], 1), np.sum(result["confusion"], 1))
        lead = result["balanced_accuracy"] - scores["balanced_accuracy"]
        assert scores["lead_interval"][0] < scores["lead"] == lead < scores["lead_interval"][1]
    untrained = baseline(batfm.load(run).config).to(batfm.load(run).device)
    alone = batfm.probe(untrained, survey, tmp_path / "alone", target="call_type", baselines=False)
    assert alone["confusion"] == result["baselines"]["random"]["confusion"]
    assert result["baselines"]["call_parameters"]["balanced_accuracy"] > 0.55
    page = (tmp_path / "report.html").read_text()
    assert "ImageNet weights are left out" in page and not re.search(r'(src|href)="http', page)


def test_the_recorder_probe_sees_what_the_plain_front_end_lets_through(survey, tmp_path):
    """Two of the recorders, one of which is too slow to fill the top rows."""
    lines = [x for x in absolute_lines(survey) if x["sample_rate_hz"] in (192_000, 384_000)]
    manifest = write_lines(tmp_path / "m.jsonl", lines)
    found = batfm.probe("random:test_resnet", manifest, tmp_path, target="call_type")
    assert found["recorder"]["chance"] == 0.5 and found["recorder"]["balanced_accuracy"] > 0.9
    assert found["baselines"]["call_parameters"]["recorder"]["balanced_accuracy"] < 0.8


def test_a_list_of_labels_is_a_target(survey, tmp_path):
    lines = [
        x | {"heard": [x["call_type"], *["insects"] * x["insects"]]} for x in absolute_lines(survey)
    ]
    manifest = write_lines(tmp_path / "m.jsonl", lines)
    result = batfm.probe("random:test_resnet", manifest, tmp_path, target="heard")
    with_insects = sum(x["insects"] for x in lines)
    assert (result["tested"], result["multi_label_recordings"]) == (60, with_insects)
    assert {row["name"]: row["recordings"] for row in result["per_class"]}[
        "insects"
    ] == with_insects
    assert result["balanced_accuracy"] > result["chance"] + 0.1
