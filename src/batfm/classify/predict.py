"""`predict`: recordings → a table of labels, and the activity of each site and night."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from batfm.classify.features import Features
from batfm.classify.head import FeatureRows, Head
from batfm.manifests.inputs import InputPaths, Inputs
from batfm.manifests.ledger import ledger_beside, open_ledger
from batfm.manifests.outcome import Outcome
from batfm.progress import track
from batfm.results.table import check_uncorrected, write_results
from batfm.storage.atomic import PathLike, output_file
from batfm.taxa.species_lists import SpeciesLists

_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Predictions(Outcome):
    counts: dict[str, int] = field(default_factory=dict)  # recordings by label, most first


def predict(
    head: PathLike | Head,
    source: InputPaths,
    out: PathLike,
    *,
    species_lists: PathLike | None = None,
    time_expansion: float | None = None,
    accelerator: str = "auto",
    workers: int | None = None,
) -> Predictions:
    """Write a row a recording to `out`, and a row a site, night and label beside it."""
    inputs, lists = Inputs(source), SpeciesLists.read(species_lists)
    path = output_file(out, (".csv",), [*inputs.named, species_lists or ""])
    check_uncorrected(path)
    head = head if isinstance(head, Head) else Head.read(head, accelerator)
    lists.check(head.config.classes)
    counts, recordings = Counter[str](), 0
    with open_ledger(ledger_beside(path)) as ledger, write_results(path) as add:
        results = head.listener.features(inputs, time_expansion, inputs.threads(workers))
        good = ledger.sift(track(results, "Listening", len(inputs)), inputs.passed_over)
        while rows := list(islice(good, _ROWS_AT_ONCE)):
            entries = [entry.over(found.fields) for entry, found in rows]
            allowed = lists.allowed([entry.get("site") for entry in entries], head.config.classes)
            predictions = head.predict(stacked([found for _, found in rows]), allowed)
            for entry, prediction in zip(entries, predictions, strict=True):
                add(entry, prediction)
                counts.update(prediction.labels)
            recordings += len(rows)
    lists.announce_unlisted()
    return Predictions(path, recordings, ledger.count, dict(counts.most_common()))


def stacked(features: Sequence[Features]) -> FeatureRows:
    return FeatureRows(
        np.stack([found.embeddings[0] for found in features]),
        np.stack([found.measures for found in features]),
        np.array([found.has_calls for found in features]),
    )
