"""Start a rank for each device of this machine, when no `srun` or `torchrun` has."""

import os
import signal
import socket
import subprocess
import sys
import time

from batfm.errors import BatfmError
from batfm.pretrain.engine.interruption import Interrupted, stop_requested


def spawn_ranks(settings_json: str, devices: int) -> None:
    """Wait for the ranks. If one fails, end the others."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    shared |= {"WORLD_SIZE": devices, "LOCAL_WORLD_SIZE": devices}
    ranks = []
    try:
        for rank in range(devices):
            place = {k: str(v) for k, v in (shared | {"RANK": rank, "LOCAL_RANK": rank}).items()}
            command = [sys.executable, "-m", "batfm.pretrain.launch", settings_json]
            ranks.append(subprocess.Popen(command, stdin=subprocess.PIPE, env=os.environ | place))
        is_signalled = False
        while None in (codes := [process.poll() for process in ranks]) and not any(codes):
            if stop_requested() and not is_signalled:
                is_signalled = True
                ranks[0].send_signal(signal.SIGTERM)
            time.sleep(0.05)
        if any(codes):
            time.sleep(1)  # for the others to say why, if they know
            if is_signalled:
                raise Interrupted("stopped on request; the same command resumes")
            failed = next(rank for rank, code in enumerate(codes) if code)
            raise BatfmError(f"rank {failed} of {devices} ended with status {codes[failed]}")
    finally:
        for process in ranks:
            process.kill()
            process.communicate()
