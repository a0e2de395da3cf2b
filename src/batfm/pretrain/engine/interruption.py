"""Time limits and pre-emptions: finish the step, save, and have Slurm run the job again.

This imports no torch, so that a job can catch signals before its slow imports.
"""

import os
import signal
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from batfm.errors import BatfmError

# `sbatch --signal` conventionally sends USR1, submitit USR2, and Slurm itself TERM.
SIGNALS = [getattr(signal, n) for n in ("SIGTERM", "SIGUSR1", "SIGUSR2") if hasattr(signal, n)]
_received: list[int] = []


class Interrupted(BatfmError):
    """The run stopped on request, and has saved its state."""


def stop_requested() -> bool:
    return bool(_received)


def _note(number: int, _frame: object) -> None:
    _received.append(number)


def catch_signals() -> None:
    if threading.current_thread() is threading.main_thread():
        for number in SIGNALS:
            signal.signal(number, _note)


@contextmanager
def catching_signals() -> Iterator[None]:
    """While this lasts, a signal only sets `stop_requested`."""
    before = {number: signal.getsignal(number) for number in SIGNALS}
    catch_signals()
    try:
        yield
    finally:
        if _note not in before.values():  # no outer block is catching them
            _received.clear()
        if threading.current_thread() is threading.main_thread():
            for number, handler in before.items():
                signal.signal(number, handler)


def ignore_first_sigterm() -> None:
    """Slurm signals loader workers too. They must feed the last step, so a second one ends them."""
    signal.signal(signal.SIGTERM, lambda *_: signal.signal(signal.SIGTERM, signal.SIG_DFL))


def requeue() -> bool:
    """Requeue this batch job, unless Slurm is already ending it, as after `scancel`."""
    if not (job := os.environ.get("SLURM_JOB_ID")):
        return False
    try:
        shown = subprocess.run(["scontrol", "show", "job", job], capture_output=True, text=True)
        if not {"JobState=RUNNING", "BatchFlag=1", "Requeue=1"} <= set(shown.stdout.split()):
            return False
        return subprocess.run(["scontrol", "requeue", job]).returncode == 0
    except FileNotFoundError:  # as in a container
        return False
