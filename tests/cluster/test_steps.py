"""How a task finds its place among the ranks, on the Slurm that `scripts/local-slurm` starts."""

import os
import pty
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from helpers import BATFM, tiny, wait_for

import batfm

pytestmark = pytest.mark.skipif("BATFM_TEST_SLURM" not in os.environ, reason="needs local-slurm")


def world_size(folder):
    return batfm.Run(folder).read_metrics()[-1]["world_size"]


def test_a_pty_shell_is_one_rank_and_a_step_sent_from_it_is_two(shards, tmp_path):
    alone, together = (
        shlex.join([*BATFM, "train", "laptop", *tiny(shards, tmp_path / x), "trainer.max_steps=2"])
        for x in ("alone", "together")
    )
    # Only the first task has the terminal, and the other ends at once.
    script = f"[ -t 0 ] || exit 0; {alone} && srun --overlap --nodes=2 --ntasks=2 {together}"
    ours, theirs = pty.openpty()
    command = ["srun", "--pty", "--nodes=2", "--ntasks=2", "bash", "-c", script]
    subprocess.run(command, stdin=theirs, stdout=theirs, stderr=theirs, timeout=180)
    os.set_blocking(ours, False)
    print(os.read(ours, 1 << 16).decode(errors="replace"))
    assert [world_size(tmp_path / x) for x in ("alone", "together")] == [1, 2]


def test_a_submitted_job_imports_class_paths_from_the_working_directory(
    shards, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    shutil.copy(Path(__file__).parents[1] / "pretrain" / "extensions.py", "mine.py")
    own = {"trainer.callbacks": [{"class_path": "mine.Dump", "init_args": {"folder": "."}}]}
    settings = "method=mine.Barlow", "method_args={width: 8}", "trainer.max_steps=2", own
    job = batfm.submit("laptop", *tiny(shards, "run"), *settings, "slurm.nodes=2")
    try:
        wait_for(lambda: batfm.Run(Path("run")).is_finished)
    finally:
        subprocess.run(["scancel", job])
    first, second = (torch.load(f"gradients-{rank}.pt")["head.weight"] for rank in range(2))
    assert torch.equal(first, second) and len(first) == 8
