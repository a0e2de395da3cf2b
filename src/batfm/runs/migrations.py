"""Bring what earlier releases stored of a run up to today's format, as it is read.

`run.json` and checkpoints share a version, since both hold the run's settings.
"""

import re
from typing import Any

from batfm.config.sections import flatten, nest

RUN_VERSION = 3

# Version 1 stored no value for these keys. They are what its code did.
_UNSTATED_IN_1 = {
    "method": "moco",
    "model.front_end": "plain",
    "model.zero_residuals": True,
    "augment.frequency_scale": 0.0,
    "augment.distance": 0.0,
    "augment.absorption": 0.0,
    "augment.reverb": 0.0,
}


def migrated(stored: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint's or `run.json`'s contents, as today's version would have written them."""
    version, settings = stored["format_version"], flatten(stored["config"])
    changes: dict[str, Any] = {"format_version": RUN_VERSION}
    if version < 2:
        settings = _UNSTATED_IN_1 | settings
        changes["query_dimensions"] = settings["moco.head_dim"]
    if version < 3 and "state_dict" in stored:
        changes["state_dict"] = {
            re.sub(r"^judge\.", "perceptual_network.", key): tensor
            for key, tensor in stored["state_dict"].items()
        }
    if version < 3 and "optimizer" in stored:  # checkpoints are now Lightning's
        changes |= {"optimizer_states": [stored["optimizer"]], "lr_schedulers": []}
        changes["ShardDataModule"] = {"batches": stored["global_step"]}
        changes["pytorch-lightning_version"] = "2.5.0"
    return stored | changes | {"config": nest(migrated_settings(settings))}


def migrated_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """For all the settings of a run, as its `config.yaml` or a queued Slurm job holds them.

    Version 2 also named an edition of the defaults, which says nothing where every key has a value.
    """
    return {key: value for key, value in settings.items() if key != "defaults"}
