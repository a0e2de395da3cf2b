"""Features of labelled recordings: the encoder's and its baselines', from one reading."""

from collections.abc import Callable
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from batfm.echolocation.measurements import NAMES, call_parameters
from batfm.embedding.batching import embed_entries
from batfm.errors import BadRecording, BatfmError
from batfm.evaluate.labelled import LabelledSet
from batfm.manifests.ledger import NothingUsable, open_ledger
from batfm.models.encoder import Encoder
from batfm.models.loading import baseline
from batfm.progress import track

ENCODER, CALL_PARAMETERS = "encoder", "call_parameters"


class Features(NamedTuple):
    """A row for each labelled recording. Rows that were not embedded are zero."""

    sets: dict[str, np.ndarray]
    identities: np.ndarray
    usable: np.ndarray


def baseline_encoders(encoder: Encoder) -> tuple[dict[str, Encoder], dict[str, str]]:
    """Those that can be had, and why the others cannot. Only their weights differ from its."""
    found, missing = {}, {}
    for init in ("random", "imagenet"):
        try:
            found[init] = baseline(encoder.config.model_copy(update={"init": init}), encoder.grid)
            found[init].to(encoder.device).precision = encoder.precision
        except BatfmError as error:
            missing[init] = str(error).split(";")[0]
    return found, missing


def features_of(
    encoder: Encoder,
    baselines: dict[str, Encoder],
    labelled: LabelledSet,
    ledger_path: Path,
    time_expansion: float | None = None,
    share: slice = slice(None),
    should_stop: Callable[[], bool] = bool,
) -> Features:
    """With any `baselines`, call parameters are measured too."""
    count, inputs = len(labelled.positions), labelled.inputs
    encoders, grid = {ENCODER: encoder, **baselines}, encoder.grid_for(inputs)
    sets = {name: np.zeros((count, encoder.dimensions), np.float32) for name in encoders}
    if baselines:
        sets[CALL_PARAMETERS] = np.zeros((count, len(NAMES)), np.float32)
    found = Features(sets, np.zeros((count, 2), np.uint64), np.zeros(count, np.uint8))
    rows = range(count)[share]
    entries = takewhile(lambda _: not should_stop(), inputs.take(labelled.positions[share]))
    measure = partial(call_parameters, grid=grid) if baselines else None
    results = embed_entries(
        list(encoders.values()), entries, grid, time_expansion, inputs.threads(None), measure
    )
    with open_ledger(ledger_path) as ledger:
        for (entry, result), row in zip(track(results, "Probing", len(rows)), rows, strict=False):
            if isinstance(result, BadRecording):
                ledger.add(entry.path, result)
                continue
            vectors = [*np.split(result.vector, len(encoders)), result.measured]
            for table, vector in zip(sets.values(), vectors, strict=False):
                table[row] = vector
            found.identities[row], found.usable[row] = result.identity, 1
        if ledger.count == count:
            raise NothingUsable.of(count, ledger.first)
    return found
