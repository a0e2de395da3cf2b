import os
import subprocess
import sys
import warnings
from unittest.mock import Mock

import pytest
import torch

from batfm.errors import BatfmError
from batfm.models.gpus import check_granted_gpus

GRANTS = ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE")
OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12020)."
CU130 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]


@pytest.fixture(autouse=True)
def cuda_wheel(monkeypatch):
    for name in (*GRANTS, "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.version, "hip", None)


@pytest.fixture
def node(monkeypatch):
    """Grants the job these cards, by their capabilities."""

    def install(*cards, built=CU130, warning=None, error=None):
        def is_available():
            if warning:
                warnings.warn(warning, stacklevel=1)
            return not error

        monkeypatch.setenv("SLURM_JOB_GPUS", "0")
        for name, function in {
            "is_available": is_available,
            "init": Mock(side_effect=error),
            "device_count": lambda: len(cards),
            "get_arch_list": lambda: built,
            "get_device_capability": cards.__getitem__,
            "get_device_name": lambda number: f"Card {number}",
        }.items():
            monkeypatch.setattr(torch.cuda, name, function)

    return install


@pytest.mark.parametrize(
    ("name", "value"), [(GRANTS[0], "0"), (GRANTS[1], "0,1"), (GRANTS[2], "2")]
)
def test_a_cpu_wheel_is_refused_only_where_gpus_were_granted(monkeypatch, name, value):
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setenv("SLURM_GPUS_ON_NODE", "0")
    monkeypatch.setenv("SLURM_JOB_GPUS", "")
    check_granted_gpus()
    monkeypatch.setenv(name, value)
    with pytest.raises(BatfmError, match=f"{name}={value}.*CPU-only wheel. Install"):
        check_granted_gpus()


@pytest.mark.parametrize("is_first_call", [True, False])
def test_an_old_driver(node, is_first_call):
    if is_first_call:
        node(warning=f"CUDA initialization: {OLD_DRIVER}", error=RuntimeError("no CUDA"))
    else:
        node(error=RuntimeError(OLD_DRIVER))
    with pytest.raises(BatfmError, match=r"too old for torch.*CUDA 13\.0.*cu126.*version 12020"):
        check_granted_gpus()


def test_a_card_that_the_wheel_lacks(node):
    node((8, 0), (7, 0), warning="Found GPU1 Tesla V100\nof capability 7.0.")
    with pytest.raises(BatfmError, match=r"Card 1 \(sm_70\).*cu126.*Tesla V100 of capability"):
        check_granted_gpus()
    node((12, 0), built=["sm_80", "sm_90a"])
    with pytest.raises(BatfmError, match=r"Card 0 \(sm_120\), only for sm_80, sm_90a"):
        check_granted_gpus()


@pytest.mark.parametrize(
    ("card", "built"),
    [((8, 9), CU130), ((13, 0), CU130), ((9, 0), ["sm_90a"]), ((9, 4), ["gfx942"])],
)
def test_usable_cards_pass_and_keep_torchs_warnings(node, card, built):
    node(card, built=built, warning="Can't initialize NVML")
    with pytest.warns(UserWarning, match="NVML"):
        check_granted_gpus()


def test_a_real_process_that_sees_no_gpu():
    code = "from batfm.models.gpus import check_granted_gpus; check_granted_gpus()"
    env = os.environ | {"SLURM_STEP_GPUS": "0", "CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    last = result.stderr.splitlines()[-1]
    assert last.startswith(
        "batfm.errors.BatfmError: Slurm granted this job GPUs (SLURM_STEP_GPUS=0)"
    )
    assert "torch says: " in last or "CPU-only wheel" in last
