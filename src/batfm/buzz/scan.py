"""One recording → its passes and its scored buzz candidates."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from batfm.buzz.candidates import CONTEXT, Candidate, candidates
from batfm.buzz.scorer import Scorer
from batfm.buzz.trains import BandLevels
from batfm.echolocation.finder import Calls, find_calls
from batfm.echolocation.passes import Passes
from batfm.errors import BadRecording
from batfm.manifests.manifest import Entry
from batfm.spectrogram.grid import BATS
from batfm.spectrogram.header import Header
from batfm.spectrogram.source import Segment, open_source

FREQUENCY_GROUPS = ("under 30 kHz", "30–60 kHz", "over 60 kHz")
_GROUP_EDGES_HZ = (30_000, 60_000)
_COARSEST_PIXEL_S = 0.0015  # at 2 ms, two thirds of real buzzes are missed
_APART_S = 0.06  # a buzz's two phases may be found as two trains


class Scored(NamedTuple):
    candidate: Candidate
    probability: float
    features: list[float]


@dataclass
class Scan:
    header: Header
    found: list[Scored] = field(default_factory=list)  # in order, and none overlapping
    passes: int = 0
    calls_by_group: list[int] = field(default_factory=lambda: [0] * len(FREQUENCY_GROUPS))
    highest_probability: float = 0.0

    @property
    def frequency_group(self) -> str:
        calls = self.calls_by_group
        return FREQUENCY_GROUPS[calls.index(max(calls))] if any(calls) else "no calls"


def scan(
    entry: Entry,
    scorer: Scorer,
    threshold: float,
    on_found: Callable[[Scored, Segment], None] | None = None,
) -> Scan:
    """Keep the candidates at `threshold` or over. Each belongs to the segment in which it ends."""
    with open_source(entry) as source:
        if source.pixel_s > _COARSEST_PIXEL_S:
            raise BadRecording(
                f"its columns of {source.pixel_s * 1000:.2g} ms blur a buzz's pulses; draw it with "
                f"{_COARSEST_PIXEL_S * 1000:g} ms or less"
            )
        result, passes = Scan(source.header), Passes(BATS)
        for segment in source.segments(CONTEXT + 1000):
            calls, own = find_calls(segment.pixels, BATS), segment.own
            mine = calls.between(own.start - segment.offset, own.stop - segment.offset)
            passes.add(mine.onsets + segment.offset)
            for group in np.searchsorted(_GROUP_EDGES_HZ, mine.peak_hz).tolist():
                result.calls_by_group[group] += 1
            for scored in scored_trains(segment, calls, scorer, source.has_loudness):
                if round(scored.candidate.end_s / BATS.hop_s) in own:
                    result.highest_probability = max(result.highest_probability, scored.probability)
                    if scored.probability >= threshold:
                        result.found.append(scored)
                        if on_found:
                            on_found(scored, segment)
    result.passes = passes.count
    return result


def scored_trains(
    segment: Segment, calls: Calls, scorer: Scorer, has_loudness: bool
) -> list[Scored]:
    """A train is found in several bands, and the likeliest reading of it stands."""
    found = candidates(BandLevels.of(segment.pixels), calls, segment.offset, has_loudness)
    if not found:
        return []
    features = scorer.features(found, segment)
    kept: list[Scored] = []
    every = map(Scored, found, scorer.probabilities(features).tolist(), features.tolist())
    for scored in sorted(every, key=lambda s: (-s.probability, -s.candidate.pulses)):
        start, end = scored.candidate.start_s - _APART_S, scored.candidate.end_s + _APART_S
        if all(c.end_s < start or end < c.start_s for c, _, _ in kept):
            kept.append(scored)
    return sorted(kept, key=lambda scored: scored.candidate.start_s)
