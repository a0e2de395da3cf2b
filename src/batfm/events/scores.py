"""Event-level precision, recall and average precision."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from batfm.labels.events import Event

MIN_IOU = 0.3


def event_scores(
    recordings: Iterable[tuple[list[Event], list[Event]]], threshold: float
) -> dict[str, Any]:
    """From each recording's true and found events. The top figures are means over the classes.

    The likeliest found event claims the free true one of its class that it overlaps most.
    """
    totals: Counter[str] = Counter()
    outcomes = defaultdict(list)
    for true, found in recordings:
        totals.update(event.label for event in true)
        starts, ends = np.reshape([(e.start_s, e.end_s) for e in true], (-1, 2)).T
        labels, is_free = np.array([e.label for e in true], str), np.ones(len(true), bool)
        for event in sorted(found, key=lambda event: -(event.probability or 0)):
            shared = np.minimum(ends, event.end_s) - np.maximum(starts, event.start_s)
            spanned = np.maximum(ends, event.end_s) - np.minimum(starts, event.start_s)
            fits = shared / spanned * is_free * (labels == event.label)
            if is_hit := fits.max(initial=0) >= MIN_IOU:
                is_free[fits.argmax()] = False
            outcomes[event.label].append((event.probability, is_hit))
    per_class = {name: _scores(outcomes[name], totals[name], threshold) for name in sorted(totals)}
    means = {
        key: float(np.mean([scores[key] for scores in per_class.values()])) if per_class else None
        for key in ("precision", "recall", "average_precision")
    }
    return means | {"threshold": threshold, "per_class": per_class}


def _scores(outcomes: list[Any], total: int, threshold: float) -> dict[str, Any]:
    probabilities, hits = np.reshape(sorted(outcomes, key=lambda o: -o[0]), (-1, 2)).T
    kept = hits[probabilities >= threshold]
    precisions = hits.cumsum() / np.arange(1, len(hits) + 1)
    return {
        "events": total,
        "precision": float(kept.mean()) if len(kept) else 0.0,
        "recall": float(kept.sum() / total),
        "average_precision": float((precisions * hits).sum() / total),
    }
