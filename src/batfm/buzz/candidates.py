"""Measure each pulse train, and say in `CUES` how much it behaves like a feeding buzz."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from batfm.buzz.trains import BANDS_KHZ, ROW_KHZ, BandLevels, Train, find_trains
from batfm.echolocation.finder import Calls
from batfm.spectrogram.grid import BATS

CONTEXT = 3000  # columns on each side that a candidate depends on
# Each runs from 0 to 1.
CUES = {
    "clarity": "many pulses stand clear of the noise",
    "evenness": "each interval is close to the last",
    "steadiness": "each pulse is about as loud as the last",
    "presence": "its last pulses stand well above the background",
    "burst": "its end is a long, level burst with quiet on both sides",
    "speed": "the shortest intervals are 4–8 ms",
    "quickening": "the intervals shrink",
    "falling": "the pitch falls, within the train or from the calls before it",
    "approach": "a bat was calling just before, ever faster",
    "fainter": "it ends fainter than those calls",
    "pause": "a pause follows",
    "repeats": "like trains come again and again, as from an insect or a trill",
    "interrupted": "much louder calls go on through it",
    "shouted": "it is low, and as loud as the calls, as social trills are",
    "plodding": "it keeps one pace, and that is over 7 ms",
    "endless": "it lasts too long",
    "tail": "it is only the dying echo of one call",
    "clicks": "its pulses reach below any bat's",
}
# These cannot count against a zero-crossing file's trains. It holds no loudness, and it often
# loses a buzz's faint last phase, so that what is left keeps one slow pace.
_UNHEARD_CUES = {"steadiness": 1.0, "presence": 1.0, "shouted": 0.0, "plodding": 0.0, "tail": 0.0}
_MIN_EVIDENCE = 6.0
_FAINTEST = 13  # a band's level; it is 7 in noise
_LOW_ROWS = 50  # up to 33 kHz
_ENDING = 6  # pulses


@dataclass(frozen=True)
class Candidate:
    """In true seconds and hertz."""

    start_s: float
    end_s: float
    pulses: int
    shortest_interval_s: float
    low_hz: float
    high_hz: float
    pause_s: float | None  # until the next call, if one comes within the context
    cues: list[float]


def candidates(sound: BandLevels, calls: Calls, offset: int, has_loudness: bool) -> list[Candidate]:
    """`offset` is the spectrogram's first column in its recording."""
    trains = [train for train in find_trains(sound) if _evidence(train) > _MIN_EVIDENCE]
    facts = np.array([(*t.pulses[[0, -1]], t.bands[-1], _evidence(t), _pace(t)) for t in trains])
    is_audible = (_quantile(sound.levels[t.bands, t.pulses][-10:]) > _FAINTEST for t in trains)
    found = [_measured(t, sound, calls, facts, offset) for t in compress(trains, is_audible)]
    return found if has_loudness else list(map(_without_loudness, found))


def _without_loudness(candidate: Candidate) -> Candidate:
    cues = dict(zip(CUES, candidate.cues, strict=True)) | _UNHEARD_CUES
    return replace(candidate, cues=list(cues.values()))


def _evidence(train: Train) -> float:
    return float((np.minimum(train.clarity, 4.5) - 1.3).sum())


def _pace(train: Train) -> float:
    return float(np.diff(train.pulses[-_ENDING:]).mean())


def _quantile(values: np.ndarray, share: float = 0.5) -> float:
    """NumPy's own takes thirty times as long on a dozen values."""
    return float(np.sort(values)[round(share * (len(values) - 1))])


def _ramp(value: float, zero: float, one: float) -> float:
    return min(max((value - zero) / (one - zero), 0.0), 1.0)


def _measured(
    train: Train, sound: BandLevels, calls: Calls, every_train: np.ndarray, offset: int
) -> Candidate:
    pulses, gaps = train.pulses, np.diff(train.pulses)
    first, last, band = int(pulses[0]), int(pulses[-1]), int(train.bands[-1])
    paces = np.convolve(gaps, np.ones(4) / 4, "valid")
    low_khz, high_khz, end_khz, peaks = _spectrum(train, sound)
    end_level, during = _quantile(peaks[-_ENDING:]), calls.between(pulses[len(pulses) // 3], last)
    before = calls.between(first - 900, first - 6)
    before_khz = before.peak_hz / 1000
    is_same_bat = (before_khz > end_khz - 8) & (before_khz < 2.5 * end_khz + 15)
    steps = np.diff(before.onsets[is_same_bat], append=first)
    steps = steps[steps > 0.9 * gaps[0]]
    call_level = before.levels[is_same_bat].max(initial=0)
    after = calls.between(last + 30, last + CONTEXT)
    loud_after = after.onsets[after.levels > end_level + 10]
    pause = loud_after[0] - last if len(loud_after) else None
    starts, ends, bands, evidence, others_pace = every_train.T
    is_rival = (abs(bands - band) <= 1) & (evidence > 0.4 * _evidence(train))
    is_rival &= abs(np.log(others_pace / _pace(train))) < 0.2
    is_rival &= ((ends < first - 100) | (starts > last)) & (abs(starts - first) < CONTEXT - 600)
    levels = sound.levels[train.bands, pulses]
    lead_in = sound.levels[band, max(first - 40, 0) : first + 1].max()
    quickening = _ramp(paces[: paces.argmin() + 1].max() / paces[-2:].mean(), 1.05, 1.45)
    quickening *= _ramp(_quantile(train.clarity[: len(pulses) // 2]), 2, 4)  # noise shrinks too
    loudest = _quantile(sound.pixels[-_LOW_ROWS:, max(first - 60, 0) : last].max(0), 0.7)
    usual = calls.between(first - 1200, first - 120).levels.max(initial=0)
    cues = {
        "clarity": _ramp(np.log(_evidence(train)), np.log(5), np.log(30)),
        "evenness": _ramp(np.mean(abs(np.diff(gaps[-12:])) / gaps[-12:][1:]), 0.13, 0.05),
        "steadiness": _ramp(np.mean(abs(np.diff(np.log(levels + 5)))), 0.35, 0.15),
        "presence": _ramp(_quantile(levels[-10:], 0.3), 10, 22),
        "burst": _burst(sound.levels[band], pulses),
        "speed": _ramp(paces.min(), 25, 13) * _ramp(_quantile(gaps), 8, 9.7),
        "quickening": quickening,
        "falling": max(
            _ramp(BANDS_KHZ[train.bands[0]].mean() / BANDS_KHZ[band].mean(), 1, 1.5),
            _ramp(_quantile(before_khz[is_same_bat]) / end_khz, 1.05, 1.4) if len(steps) else 0,
        ),
        "approach": _ramp(len(steps), 0, 3) * (0.4 + 0.6 * _hastens(steps)),
        "fainter": _ramp(call_level - end_level, 0, 40),
        "pause": _ramp(CONTEXT if pause is None else pause, 60, 160),
        "repeats": _ramp(len(np.unique(starts[is_rival] // 200)), 0.5, 3),
        "interrupted": _ramp(np.count_nonzero(during.levels > _quantile(peaks) + 45), 0, 2),
        "shouted": _ramp(loudest - usual, -50, -15) * _ramp(loudest, 95, 130),
        "plodding": _ramp(_quantile(gaps), 13.2, 15.5) * (1 - quickening),
        "endless": _ramp(np.count_nonzero(gaps < 1.25 * paces.min()), 30, 60),
        "tail": _ramp(max(lead_in, levels[0]) / max(_quantile(levels[1:]), 1), 1.3, 2)
        * _ramp(len(pulses), 14, 8),
        "clicks": _ramp(_low_ripple(train, sound) / max(levels.mean(), 1), 0.2, 0.6),
    }
    return Candidate(
        start_s=max(offset + first - 2, 0) * BATS.hop_s,
        end_s=(offset + min(last + 3, sound.pixels.shape[1] - 1)) * BATS.hop_s,
        pulses=len(pulses),
        shortest_interval_s=float(paces.min()) * BATS.hop_s,
        low_hz=1000 * float(low_khz),
        high_hz=1000 * float(high_khz),
        pause_s=None if pause is None else float(pause) * BATS.hop_s,
        cues=[float(cues[name]) for name in CUES],
    )


def _burst(level: np.ndarray, pulses: np.ndarray) -> float:
    start, end = pulses[-min(len(pulses), 10)], pulses[-1]
    halves = np.array_split(level[start:end], 2)
    sides = level[max(pulses[0] - 160, 0) : max(pulses[0] - 60, 1)], level[end + 120 : end + 220]
    around = max(_quantile(side) for side in sides if len(side))
    inside = min(half.mean() for half in halves)
    return (
        _ramp(inside / (around + 3), 1.3, 2.5)
        * _ramp(len(pulses), 7, 10)
        * _ramp(end - start, 150, 130)
    )


def _hastens(steps: np.ndarray) -> float:
    half = len(steps) // 2
    return _ramp(steps[:half].mean() / steps[half:].mean(), 1, 1.5) if half else 0.0


def _spectrum(train: Train, sound: BandLevels) -> tuple[float, float, float, np.ndarray]:
    """The band that the pulses cover, the pitch of the last few, and the peak level of each."""
    spectra = sound.pixels[:, train.pulses].T.astype(np.float32)  # (pulses, SIZE)
    edges = BANDS_KHZ[train.bands]
    is_near = (0.8 * edges[:, :1] < ROW_KHZ) & (1.2 * edges[:, 1:] > ROW_KHZ)
    spectra = (spectra[:, :-2] + spectra[:, 1:-1] + spectra[:, 2:]) / 3 * is_near[:, 1:-1]
    peaks = spectra.max(1, keepdims=True)
    covered = spectra >= np.maximum(peaks - 50, np.minimum(35, peaks))
    khz = ROW_KHZ[1:-1]
    high, low = khz[covered.argmax(1)], khz[::-1][covered[:, ::-1].argmax(1)]
    end_khz = khz[spectra[-_ENDING:].sum(0).argmax()]
    return np.sort(low)[1], np.sort(high)[-2], end_khz, peaks[:, 0]


def _low_ripple(train: Train, sound: BandLevels) -> float:
    lowest, pulses = sound.pixels[-11:], train.pulses
    return float(lowest[:, pulses].mean() - lowest[:, (pulses[1:] + pulses[:-1]) // 2].mean())
