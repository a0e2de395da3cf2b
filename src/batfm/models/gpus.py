"""Stop a job that Slurm granted GPUs which torch cannot use. torch itself would only warn."""

import os
import re
import warnings

import torch

from batfm.errors import BatfmError

_WHEELS = "https://download.pytorch.org/whl"


def check_granted_gpus() -> None:
    """Raise, with the cause and the remedy, if this job has GPUs that torch cannot use.

    It starts CUDA but runs nothing on a GPU, so that no rank takes memory on another's.
    """
    if not (grant := _grant()):
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fault = _fault(caught)
    if fault:
        raise BatfmError(f"Slurm granted this job GPUs ({grant}), but {fault}")
    for warning in caught:
        warnings.warn(warning.message, stacklevel=2)


def _grant() -> str | None:
    """The variable that says so. Two of them list the GPUs' numbers, which start at 0."""
    for name in ("SLURM_STEP_GPUS", "SLURM_JOB_GPUS", "SLURM_GPUS_ON_NODE"):
        value = os.environ.get(name)
        if value and (name, value) != ("SLURM_GPUS_ON_NODE", "0"):
            return f"{name}={value}"
    return None


def _fault(caught: list[warnings.WarningMessage]) -> str | None:
    """The cause and its remedy, then torch's own words, which gather in `caught` meanwhile."""
    build = f"torch {torch.__version__}"
    if not (torch.version.cuda or torch.version.hip):
        return f"{build} is a CPU-only wheel. Install a CUDA wheel from PyPI or {_WHEELS}"
    try:
        torch.cuda.is_available()  # warns of the cause, but only once in a process
        torch.cuda.init()
        card = _unsupported_card()
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        words = _quoted(*(warning.message for warning in caught), error)
        if re.search("driver.*(too old|insufficient)", words):
            return (
                f"the NVIDIA driver is too old for {build}, which is built for CUDA "
                f"{torch.version.cuda}. Install a wheel for a CUDA version that `nvidia-smi` "
                f"reaches, as from {_WHEELS}/cu126, or have the driver updated.{words}"
            )
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        hint = "" if visible is None else f", and check CUDA_VISIBLE_DEVICES={visible!r}"
        return (
            f"{build} cannot start CUDA. Run `nvidia-smi` in the job{hint}; a container needs "
            f"the host's driver, as with `apptainer --nv`.{words}"
        )
    if card:
        return (
            f"{build} has no kernels for the {card}, only for "
            f"{', '.join(torch.cuda.get_arch_list())}. Install a wheel that has (for a V100, from "
            f"{_WHEELS}/cu126), or ask for other GPUs with slurm.constraint or slurm.partition."
            f"{_quoted(*(warning.message for warning in caught))}"
        )
    return None


def _unsupported_card() -> str | None:
    """`sm_80` runs on capability 8.0 and later 8.x; `compute_80` also on all later ones."""
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    if not built:  # as on ROCm
        return None
    for number in range(torch.cuda.device_count()):
        card = torch.cuda.get_device_capability(number)
        if not any(
            (int(major), int(minor)) <= card and (kind == "compute" or int(major) == card[0])
            for kind, major, minor in built
        ):
            return f"{torch.cuda.get_device_name(number)} (sm_{card[0]}{card[1]})"
    return None


def _quoted(*messages: object) -> str:
    text = " ".join(" ".join(map(str, messages)).split())
    return f" torch says: {text}" if text else ""
