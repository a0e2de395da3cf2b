"""The device and the precision that a job runs with."""

from typing import Literal, TypeAlias

import torch

from batfm.errors import BatfmError
from batfm.models.gpus import check_granted_gpus

Accelerator: TypeAlias = Literal["auto", "cpu", "cuda"]
Precision: TypeAlias = Literal["auto", "bf16", "fp16", "fp32"]
DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}


def pick_device(accelerator: str) -> torch.device:
    if accelerator not in ("auto", "cpu", "cuda"):
        raise BatfmError(f"the accelerator must be auto, cpu or cuda, not {accelerator!r}")
    if accelerator != "cpu":
        check_granted_gpus()
    if accelerator == "cuda" and not torch.cuda.is_available():
        raise BatfmError("CUDA was asked for, but torch finds no GPU")
    return torch.device("cuda" if accelerator != "cpu" and torch.cuda.is_available() else "cpu")


def autocast(precision: str, device: torch.device) -> torch.autocast:
    dtype = DTYPES[resolved_precision(precision, device)]
    if dtype == torch.float32:
        return torch.autocast(device.type, enabled=False)
    return torch.autocast(device.type, dtype)


def resolved_precision(precision: str, device: torch.device) -> str:
    """`auto` takes bf16 only where the hardware has it, since emulation is slower than fp32."""
    if precision not in ("auto", *DTYPES):
        raise BatfmError(f"the precision must be auto, bf16, fp16 or fp32, not {precision!r}")
    if precision != "auto":
        return precision
    if device.type == "cuda":
        has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        features = torch.cpu.get_capabilities()
        has_bf16 = bool(features.get("avx512_bf16") or features.get("amx_bf16"))
    return "bf16" if has_bf16 else "fp32"
