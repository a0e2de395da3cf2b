"""Give a run's first rank a process of its own.

Lightning starts the other ranks by running the first one's command again. That must not be the
caller's command, which may be a script, a notebook or a sweep.
"""

import os
import subprocess
import sys
from contextlib import suppress

from batfm.errors import BatfmError
from batfm.pretrain.engine.interruption import Interrupted, stop_requested


def run_first_rank(settings_json: str) -> None:
    """Wait for it, and pass on a request to stop. All the ranks end when their stdin closes."""
    command, is_told = [sys.executable, "-m", "batfm.pretrain.launch", settings_json], False
    env = {key: value for key, value in os.environ.items() if key != "LOCAL_RANK"}
    env["PYTHONPATH"] = os.pathsep.join(sys.path)  # for class paths
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=env) as process:
        while process.returncode is None:
            if stop_requested() and not is_told:
                is_told = True
                process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.05)
    if process.returncode and is_told:
        raise Interrupted("stopped on request; the same command resumes")
    if process.returncode:
        raise BatfmError(f"the first rank ended with status {process.returncode}")
