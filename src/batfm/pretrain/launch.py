"""The entry point of a rank's process.

Queued Slurm jobs hold the import path of `run_rank`, so it must stay here under that name.
"""

import json
import os
import sys
import threading

from batfm.errors import exit_on_error
from batfm.pretrain.engine.interruption import catching_signals


def run_rank(settings_json: str) -> None:
    """A rank's whole life, here or under submitit. It catches signals before it imports torch."""
    with exit_on_error(), catching_signals():
        from batfm.config.sections import validate
        from batfm.pretrain.config import TrainConfig
        from batfm.pretrain.train import train_from
        from batfm.runs.migrations import migrated_settings

        train_from(validate(TrainConfig, migrated_settings(json.loads(settings_json))))


def _die_with_launcher() -> None:
    os.read(0, 1)  # returns when the launcher's end of the pipe closes, even after `kill -9`
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_die_with_launcher, daemon=True).start()
    run_rank(sys.argv[1])
