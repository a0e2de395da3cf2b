"""Runs and checkpoints at format version 1, whose settings lack the keys that came later."""

from typing import Any

from batfm.config.sections import flatten, nest

# Every default that differs from today's. A started run goes on with the defaults it began with.
DEFAULTS_1 = {
    "defaults": 1,
    "model.front_end": "plain",
    "model.zero_residuals": True,
    "model.pooling": "time",
    "augment.same_recording": 0.8,
    "augment.time_shift": 0.2,
    "augment.frequency_scale": 0.0,
    "augment.gain": 0.3,
    "augment.contrast": 0.3,
    "augment.eq": 0.25,
    "augment.distance": 0.0,
    "augment.absorption": 0.0,
    "augment.reverb": 0.0,
    "moco.temperature": 0.2,
    "moco.momentum": 0.99,
    "optimizer.lr": 0.001,
}


def upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint's or `run.json`'s contents, as today's version would have written them."""
    if stored["format_version"] > 1:
        return stored
    settings = DEFAULTS_1 | {"method": "moco"} | flatten(stored["config"])
    return stored | {"config": nest(settings), "query_dimensions": settings["moco.head_dim"]}
