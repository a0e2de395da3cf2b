"""Features of labelled recordings: the encoder's and its baselines', from one reading."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from batfm.echolocation.measurements import NAMES, call_parameters
from batfm.echolocation.patches import Patches
from batfm.embedding.embedder import Embedder, Embedding
from batfm.errors import BatfmError
from batfm.evaluate.tasks import ProbeSet
from batfm.manifests.manifest import Entry
from batfm.models.encoder import Encoder
from batfm.models.loading import baseline
from batfm.spectrogram.source import Source

ENCODER, CALL_PARAMETERS = "encoder", "call_parameters"
BASELINES = ("random", "imagenet", CALL_PARAMETERS)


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


def probe_embedder(
    encoder: Encoder, baselines: dict[str, Encoder], probed: ProbeSet, uses_cache: bool
) -> Embedder:
    """With any `baselines`, call parameters are measured too."""
    measure = _call_parameters if baselines else None
    encoders, grid = [encoder, *baselines.values()], encoder.grid_for(probed.inputs)
    return Embedder(encoders, grid, measure, uses_cache=uses_cache)


def features_of(
    results: Iterable[tuple[Entry, Embedding]],
    probed: ProbeSet,
    dimensions: int,
    baselines: Collection[str] = (),
) -> Features:
    """Sort the `results` of a `probe_embedder` into tables."""
    count, names = len(probed.entries), [ENCODER, *baselines]
    sets = {name: np.zeros((count, dimensions), np.float32) for name in names}
    if baselines:
        sets[CALL_PARAMETERS] = np.zeros((count, len(NAMES)), np.float32)
    found = Features(sets, np.zeros((count, 2), np.uint64), np.zeros(count, np.uint8))
    row_of = {entry.path: row for row, entry in enumerate(probed.entries)}
    for entry, embedding in results:
        row, vectors = row_of[entry.path], np.split(embedding.vectors[0], len(names))
        for table, vector in zip(sets.values(), [*vectors, embedding.measured], strict=False):
            table[row] = vector
        found.identities[row], found.usable[row] = embedding.identity, 1
    return found


def _call_parameters(source: Source, patches: Patches) -> np.ndarray:
    return call_parameters(patches, source.grid)
