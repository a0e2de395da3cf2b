"""Each fault is caused in a real run."""

import pytest
from helpers import checkpoint, logged_step, tiny

import batfm

CAUSES = {
    "healthy": ["probe.every_epochs=99", "trainer.max_steps=250"],  # the recipe that ships
    "collapse": ["optimizer.weight_decay=200"],
    "instability": ["optimizer.name=sgd", "optimizer.lr=30"],
    "shortcut": [
        *("augment.strength=0", "augment.same_recording=0"),
        *("moco.momentum=0.99", "moco.temperature=0.05", "optimizer.lr=0.005"),
    ],
    "stalled probe": ["optimizer.lr=1e-9"],
    "starved device": ["augment.backend=imgaug"],
}


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    return batfm.simulate(tmp_path_factory.mktemp("unseen"), 100, seed=1, duration_s=0.5).out


@pytest.mark.parametrize("verdict", CAUSES)
def test_the_verdict_names_what_was_done_to_the_run(shards, unseen, tmp_path, verdict):
    settings = [
        "trainer.max_steps=120",
        "trainer.log_every_steps=4",
    ]
    if verdict in ("healthy", "shortcut", "stalled probe"):
        settings += [f"probe.manifest={unseen}", "probe.folds=5", "probe.every_epochs=5"]
    run = batfm.train("laptop", *tiny(shards, tmp_path), *settings, *CAUSES[verdict])
    assert batfm.diagnose(run).verdict == verdict
    page = run.report.read_text()
    assert f"Diagnosis: {verdict}." in page
    if verdict != "healthy":  # its curves come right after it
        assert page.index("<img") < page.index("<table")
        assert verdict in batfm.status(tmp_path)[0].health


def test_patience_stops_a_run_and_the_best_encoder_is_kept(shards, survey, tmp_path):
    settings = (
        *(*tiny(shards, tmp_path / "run"), f"probe.manifest={survey}", "probe.every_epochs=1"),
        *("optimizer.weight_decay=200", "trainer.max_steps=600", "probe.baselines=false"),
    )
    run = batfm.train("laptop", *settings, "probe.patience=2")
    *_, best, _, last = logs = run.read_probes()
    assert best["balanced_accuracy"] == max(log["balanced_accuracy"] for log in logs)
    assert last["step"] == checkpoint(run)["global_step"] < 600
    kept = batfm.load(run.best_checkpoint, accelerator="cpu")
    assert kept.origin.step == best["step"]
    again = batfm.probe(kept, survey, tmp_path / "probe", folds=1, baselines=False)
    assert again["confusion"] == best["confusion"]

    assert batfm.status(run)[0].state == "finished"
    assert logged_step(batfm.train("laptop", *settings, "probe.patience=2")) == last["step"]
    assert logged_step(batfm.train("laptop", *settings, "probe.patience=3")) > last["step"]
