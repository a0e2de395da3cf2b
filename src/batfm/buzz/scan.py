"""One recording → its passes and its scored buzz candidates."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from batfm.buzz.candidates import CONTEXT, Candidate, candidates
from batfm.buzz.scorer import Scorer
from batfm.buzz.trains import Sound
from batfm.echolocation.finder import GRID, Calls, find_calls
from batfm.echolocation.passes import Passes
from batfm.manifests.manifest import Entry
from batfm.spectrogram.source import Heard, Stretch, listen

FREQUENCY_GROUPS = ("under 30 kHz", "30–60 kHz", "over 60 kHz")
_GROUP_EDGES_KHZ = (30, 60)
_APART_S = 0.06  # a buzz's two phases may be found as two trains


class Scored(NamedTuple):
    candidate: Candidate
    probability: float
    features: np.ndarray


@dataclass
class Scan:
    heard: Heard
    found: list[Scored] = field(default_factory=list)  # in order, and none overlapping
    passes: int = 0
    calls_by_group: np.ndarray = field(default_factory=lambda: np.zeros(3, int))
    highest_probability: float = 0.0

    @property
    def frequency_group(self) -> str:
        calls = self.calls_by_group
        return FREQUENCY_GROUPS[calls.argmax()] if calls.any() else "no calls"


def scan(
    entry: Entry,
    scorer: Scorer,
    threshold: float,
    time_expansion: float | None,
    on_found: Callable[[Scored, Stretch], None] | None = None,
) -> Scan:
    """Keep the candidates at `threshold` or over. Each belongs to the stretch in which it ends."""
    with listen(entry, GRID, CONTEXT + 1000, time_expansion) as (heard, stretches):
        result, passes = Scan(heard), Passes()
        for stretch in stretches:
            calls, own = find_calls(stretch.picture), stretch.own
            mine = calls.between(own.start - stretch.offset, own.stop - stretch.offset)
            passes.add(mine.columns + stretch.offset)
            np.add.at(result.calls_by_group, np.searchsorted(_GROUP_EDGES_KHZ, mine.khz), 1)
            for scored in scored_trains(stretch, calls, scorer):
                if round(scored.candidate.end_s / GRID.hop_s) in own:
                    result.highest_probability = max(result.highest_probability, scored.probability)
                    if scored.probability >= threshold:
                        result.found.append(scored)
                        if on_found:
                            on_found(scored, stretch)
    result.passes = passes.count
    return result


def scored_trains(stretch: Stretch, calls: Calls, scorer: Scorer) -> list[Scored]:
    """A train is found in several bands, and the likeliest reading of it stands."""
    if not (found := candidates(Sound.of(stretch.picture), calls, stretch.offset)):
        return []
    features = scorer.features(found, stretch)
    kept: list[Scored] = []
    every = map(Scored, found, scorer.probabilities(features).tolist(), features)
    for scored in sorted(every, key=lambda s: (-s.probability, -s.candidate.pulses)):
        start, end = scored.candidate.start_s - _APART_S, scored.candidate.end_s + _APART_S
        if all(c.end_s < start or end < c.start_s for c, _, _ in kept):
            kept.append(scored)
    return sorted(kept, key=lambda scored: scored.candidate.start_s)
