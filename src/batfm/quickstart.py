"""`demo`: the whole path in one call."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from batfm.audio.simulator.survey import simulate
from batfm.corpus.catalog import catalog
from batfm.corpus.split import split
from batfm.errors import BatfmError
from batfm.evaluate.labelled import TooFewLabels
from batfm.evaluate.probe import probe
from batfm.evaluate.report import report
from batfm.formats.inputs import Inputs
from batfm.models.loading import baseline, load
from batfm.pretrain.train import train
from batfm.progress import say
from batfm.shards.build import shard
from batfm.shards.index import ShardSet
from batfm.storage.atomic import PathLike

STEPS = 400
SIMULATED_RECORDINGS = 600
_BATCH_SIZE = 48


def demo(
    out: PathLike,
    recordings: PathLike | None = None,
    *,
    labels: PathLike | None = None,
    time_expansion: float | None = None,
    steps: int = STEPS,
    count: int = SIMULATED_RECORDINGS,
) -> Path:
    """Train on `recordings`, or on `count` simulated ones, and return the report's path."""
    raise NotImplementedError
