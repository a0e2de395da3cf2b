"""This process's place among a run's ranks, as `srun`, `torchrun` or batfm's launcher gives it."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import torch
from torch import distributed

from batfm.errors import BatfmError
from batfm.parallel import cores

# Ranks wait here through probes, checkpoints and copies. A dead peer closes its socket, which
# ends the wait at once, so nothing is gained by a limit.
_NO_TIMEOUT = timedelta(days=20)


@dataclass
class Ranks:
    rank: int = 0
    world_size: int = 1
    local_rank: int = 0
    local_size: int = 1
    _waiting_group: Any = None

    @classmethod
    def from_environment(cls) -> "Ranks":
        env = os.environ
        if {"RANK", "WORLD_SIZE", "MASTER_ADDR"} <= env.keys():
            local = int(env.get("LOCAL_RANK", 0)), int(env.get("LOCAL_WORLD_SIZE", 1))
            return cls(int(env["RANK"]), int(env["WORLD_SIZE"]), *local)
        is_shell = "SLURM_PTY_PORT" in env  # of `srun --pty`, whose other tasks run no batfm
        if (tasks := int(env.get("SLURM_STEP_NUM_TASKS", 1))) > 1 and not is_shell:
            local = int(env["SLURM_LOCALID"]), -(-tasks // int(env["SLURM_STEP_NUM_NODES"]))
            return cls(int(env["SLURM_PROCID"]), tasks, *local)
        return cls()

    @property
    def cores(self) -> int:
        if "RANK" not in os.environ and (given := os.environ.get("SLURM_CPUS_PER_TASK")):
            return min(int(given), cores())
        return max(cores() // self.local_size, 1)

    def device(self, kind: str) -> torch.device:
        """Slurm shows a task either all of the node's GPUs or only its own."""
        if kind == "cpu":
            return torch.device("cpu")
        return torch.device(kind, self.local_rank % torch.cuda.device_count())

    @contextmanager
    def joined(self, device: torch.device) -> Iterator[None]:
        if self.world_size == 1:
            yield
            return
        if "OMP_NUM_THREADS" not in os.environ:
            os.environ["OMP_NUM_THREADS"] = str(self.cores)
            torch.set_num_threads(self.cores)
        if device.type == "cuda":
            torch.cuda.set_device(device)
        _find_first_rank()
        try:
            backend = "nccl" if device.type == "cuda" else "gloo"
            distributed.init_process_group(backend, rank=self.rank, world_size=self.world_size)
            self._waiting_group = distributed.new_group(backend="gloo", timeout=_NO_TIMEOUT)
            yield
        except RuntimeError as error:
            is_peers = re.search("gloo|Connection (closed|reset)", str(error))
            if not is_peers and not isinstance(error, distributed.DistError):
                raise
            cause = str(error).splitlines()[0][:200]
            raise BatfmError(f"rank {self.rank} lost another rank; see its log ({cause})") from None
        self._waiting_group = None
        distributed.destroy_process_group()

    def any(self, flag: bool = False) -> bool:
        """Wait for every rank, and tell whether any has `flag` set. A GPU is not made to wait."""
        return bool(self.sum(np.array([flag], np.int32))[0])

    def sum(self, array: np.ndarray) -> np.ndarray:
        """In place, over the ranks."""
        if self.world_size > 1:
            signed = array.view(np.int64) if array.dtype == np.uint64 else array
            distributed.all_reduce(torch.from_numpy(signed), group=self._waiting_group)
        return array


def _find_first_rank() -> None:
    """Fill in what `srun` leaves unset. Node names need not resolve, so ask for the address."""
    env = os.environ
    if "MASTER_ADDR" not in env:
        first = _scontrol("hostnames", env["SLURM_STEP_NODELIST"]).split()[0]
        address = re.search(r"NodeAddr=(\S+)", _scontrol("node", first))
        env["MASTER_ADDR"] = address[1] if address else first
    if "MASTER_PORT" not in env:
        attempt = int(env.get("SLURM_STEP_ID", 0)) + int(env.get("SLURM_RESTART_COUNT", 0))
        env["MASTER_PORT"] = str(20_000 + (int(env["SLURM_JOB_ID"]) * 13 + attempt) % 10_000)
    if env["MASTER_ADDR"] == "127.0.0.1" and os.path.exists("/sys/class/net/lo"):
        env.setdefault("GLOO_SOCKET_IFNAME", "lo")


def _scontrol(*what: str) -> str:
    shown = subprocess.run(["scontrol", "show", *what], capture_output=True, text=True)
    if shown.returncode:
        raise BatfmError(f"cannot find the first node ({shown.stderr.strip()}); set MASTER_ADDR")
    return shown.stdout
