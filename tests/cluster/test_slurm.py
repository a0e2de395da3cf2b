"""On the two-node Slurm that `scripts/local-slurm` starts."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from helpers import (
    BATFM,
    assert_same_weights,
    checkpoint,
    folder_bytes,
    logged_step,
    read_lines,
    tiny,
)

import batfm

pytestmark = pytest.mark.skipif("BATFM_TEST_SLURM" not in os.environ, reason="needs local-slurm")
SCRIPTS = Path(__file__).parents[2] / "slurm"
STEPS = ("trainer.max_steps=300", "trainer.checkpoint_every_steps=1000")


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def until(condition, timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, slurm("squeue", "--states=all")
        time.sleep(0.1)


def states(job):
    return set(slurm("squeue", "-h", "--states=all", "-o", "%T", "-j", job).split())


def outcome(job, timeout_s=120):
    until(lambda: not states(job) & {"PENDING", "RUNNING", "COMPLETING"}, timeout_s)
    return states(job)


@pytest.fixture(autouse=True)
def login_node(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    yield
    for line in slurm("squeue", "-h", "-o", "%A %Z").splitlines():
        job, _, folder = line.partition(" ")
        if folder == str(tmp_path):  # others may be using this Slurm too
            slurm("scancel", job)
    for log in (*tmp_path.rglob("slurm-*.out"), *tmp_path.rglob("*_log.out")):
        print(log.name, log.read_text(), sep="\n")


def sbatch(*arguments):
    return slurm("sbatch", "--parsable", *map(str, arguments))


def start(route, *settings):
    if route == "submit":
        return batfm.submit("laptop", *settings, "slurm.nodes=2")
    return sbatch("--nodes=2", "--ntasks-per-node=1", SCRIPTS / "train.sbatch", "laptop", *settings)


@pytest.fixture(scope="module")
def unbroken(shards, tmp_path_factory):
    settings = tiny(shards, tmp_path_factory.mktemp("unbroken"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")  # as Slurm gives each task below
        return batfm.train("laptop", *settings, *STEPS, "trainer.devices=2")


@pytest.mark.parametrize(("route", "time_limit"), [("sbatch", "USR1"), ("submit", "USR2")])
def test_a_two_node_job_requeued_twice_ends_as_an_unbroken_one(
    shards, unbroken, tmp_path, route, time_limit
):
    out = tmp_path / "a run; $(touch oops)"
    job = start(route, *tiny(shards, out), *STEPS, "data.workers=1")
    saved = 0
    for stop in (("scancel", f"--signal={time_limit}"), ("scontrol", "requeue")):
        until(lambda saved=saved: logged_step(out) > saved + 5)
        slurm(*stop, job)
        until(lambda: states(job) == {"PENDING"})
        assert batfm.status(out)[0].state == "queued"
        assert saved < checkpoint(out)["global_step"] < 300
        saved = checkpoint(out)["global_step"]
        time.sleep(2)  # Slurm revokes a job's credential for the second in which it ended
        slurm("scontrol", "update", f"job={job}", "StartTime=now")
    assert outcome(job) == {"COMPLETED"}
    assert "Restarts=2" in slurm("scontrol", "show", "job", job)
    assert_same_weights(out, unbroken)
    assert {row["world_size"] for row in read_lines(out / "metrics.jsonl")} == {2}
    assert not list(tmp_path.rglob("oops"))


def test_a_dead_rank_fails_the_job(shards, tmp_path):
    job = start("sbatch", *tiny(shards, tmp_path / "run"), "trainer.max_steps=1000000")
    until(lambda: logged_step(tmp_path / "run"))
    (second_rank,) = (
        process
        for process in psutil.process_iter(["cmdline"])
        if f"out={tmp_path / 'run'}" in (process.info["cmdline"] or [])
        and process.environ().get("SLURM_PROCID") == "1"
    )
    second_rank.kill()
    assert outcome(job, timeout_s=60) == {"FAILED"}


def test_a_sweep_submits_each_run_once_and_scancel_does_not_requeue(shards, tmp_path):
    (tmp_path / "s.yaml").write_text("extends: laptop\ngrid:\n  trainer.max_steps: [2, 1000000]\n")
    short, long = batfm.sweep("s.yaml", *tiny(shards, "runs"))
    assert outcome(short.outcome.split()[-1]) == {"COMPLETED"}
    until(lambda: logged_step(long.folder))
    again = [run.outcome for run in batfm.sweep("s.yaml", *tiny(shards, "runs"))]
    assert again == ["skipped, as it is finished", "skipped, as it is running"]
    slurm("scancel", job := long.outcome.split()[-1])
    assert outcome(job) == {"CANCELLED"} and checkpoint(long.folder)["global_step"]
    assert batfm.status(long)[0].state == "stopped"


def test_arrays_from_s3_to_shards_with_a_task_rerun_alone(archive, tmp_path):
    job = sbatch(SCRIPTS / "step.sbatch", "catalog", archive, "--out", "archive.jsonl")
    assert outcome(job) == {"COMPLETED"}
    for command, source, options in (
        ("stage", "archive.jsonl", {}),
        ("spectrograms", "stage/manifest.jsonl", {}),
        ("shard", "spectrograms/manifest.jsonl", {"shard_size": "2MB"}),
    ):
        flags = [f"--shard-size={size}" for size in options.values()]
        script = (SCRIPTS / "array.sbatch", 3, command, source, "--out", command, *flags)
        for tasks in ("0,2", "1"):
            assert not list((tmp_path / command).glob("*.json*"))
            assert outcome(sbatch(f"--array={tasks}", "-c1", *script)) == {"COMPLETED"}
        getattr(batfm, command)(source, f"{command}-alone", **options)
        assert folder_bytes(command) == folder_bytes(f"{command}-alone")


# Python runs this as it starts, so each task records what it was given.
RECORDER = """
import json, os, pathlib
if os.environ.get("SLURM_JOB_NAME", "").startswith("batfm"):
    pathlib.Path(f"task-{os.environ['SLURM_PROCID']}.json").write_text(json.dumps(dict(os.environ)))
"""


@pytest.fixture
def task_environments(tmp_path, monkeypatch):
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "sitecustomize.py").write_text(RECORDER)
    monkeypatch.setenv("PYTHONPATH", "code", prepend=os.pathsep)  # relative to the job's folder
    return lambda: [json.loads(path.read_text()) for path in sorted(tmp_path.glob("task-*.json"))]


def from_a_shell_job(*command):
    """The id of the job that `command` submits from inside `srun --pty`."""
    outer = ["srun", "--pty", "--job-name=shell", "-N1", "-n1", "-c2", "--mem-per-cpu=100"]
    gpus = ["env", "SLURM_JOB_GPUS=0", "SLURM_GPUS_ON_NODE=1"]  # this Slurm has none to grant
    ours, theirs = os.openpty()
    with open(ours), open(theirs, "w") as terminal:
        record = ["bash", "-c", 'printenv SLURM_PTY_PORT && "$@" >job', "-"]
        arguments = [*outer, *gpus, *record, *map(str, command)]
        subprocess.run(arguments, stdin=terminal, stdout=terminal, check=True, timeout=120)
    return Path("job").read_text().split()[-1]


@pytest.mark.parametrize(
    "route",
    [
        (*BATFM, "submit", "laptop", "slurm.nodes=2", "slurm.memory=1G"),
        ("sbatch", "--nodes=2", "--mem=1G", SCRIPTS / "train.sbatch", "laptop"),
        ("sbatch", "--ntasks-per-node=2", "--mem=1G", SCRIPTS / "train.sbatch", "laptop"),
    ],
    ids=["submit", "sbatch on two nodes", "sbatch on one"],
)
def test_a_run_sent_from_a_shell_job_has_its_own_shape(shards, tmp_path, task_environments, route):
    job = from_a_shell_job(*route, *tiny(shards, "run"), "trainer.max_steps=2")
    assert outcome(job) == {"COMPLETED"}
    assert {row["world_size"] for row in read_lines(tmp_path / "run" / "metrics.jsonl")} == {2}
    first, second = task_environments()
    for seen in (first, second):
        assert not seen.keys() & {"SLURM_PTY_PORT", "SLURM_MEM_PER_CPU", "SLURM_JOB_GPUS"}
        assert (seen["SLURM_CPUS_PER_TASK"], seen["SLURM_CONF"]) == ("1", os.environ["SLURM_CONF"])


@pytest.mark.parametrize("script", [("step.sbatch",), ("array.sbatch", 1)])
def test_a_step_sent_from_a_shell_job_is_no_part_of_it(survey, task_environments, script):
    command = (SCRIPTS / script[0], *script[1:], "stage", survey, "--out", "staged")
    job = from_a_shell_job("sbatch", "--array=0", "-c1", "--mem=1G", *command)
    assert outcome(job) == {"COMPLETED"}
    (seen,) = task_environments()
    assert not seen.keys() & {"SLURM_PTY_PORT", "SLURM_STEP_NUM_TASKS", "SLURM_JOB_GPUS"}


def test_the_config_beats_the_sites_variables_and_they_fill_the_rest(shards, monkeypatch):
    site = {"ACCOUNT": "site", "PARTITION": "none", "TIMELIMIT": "1", "NO_REQUEUE": "1"}
    for name, value in (site | {"JOB_NAME": "site", "MEM_PER_NODE": "123"}).items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    comment = """a 'b' "c" #d --account=e; $(touch oops)"""
    options = {"slurm.options": ["--hold", "--job-name=mine", f"--comment={comment}"]}
    settings = ("slurm.account=bats", "slurm.partition=debug", "slurm.minutes=30", options)
    job = batfm.submit("laptop", *tiny(shards, "run"), *settings)
    shown = slurm("squeue", "-h", "-j", job, "-o", "%a|%P|%l|%j|%m|%k")
    assert shown == f"bats|debug|30:00|mine|123M|{comment}"
    assert "Requeue=1" in slurm("scontrol", "show", "job", job) and not Path("oops").exists()


def test_a_job_runs_its_setup_and_imports_what_its_submitter_can(
    shards, tmp_path, task_environments, monkeypatch
):
    monkeypatch.setenv("SBATCH_EXPORT", "NONE")
    settings = (*tiny(shards, "run"), "trainer.max_steps=2")
    failing = batfm.submit("laptop", *settings, {"slurm.setup": ["false", "true"]})
    assert outcome(failing) == {"FAILED"} and not task_environments()
    job = batfm.submit("laptop", *settings, {"slurm.setup": ["A=loaded", "export MODULE=$A"]})
    assert outcome(job) == {"COMPLETED"}
    (seen,) = task_environments()
    assert (seen["MODULE"], seen["PWD"]) == ("loaded", str(tmp_path))
    assert seen["PYTHONPATH"] == os.environ["PYTHONPATH"]
