"""Tell the dots of calls from stray ones.

A bat's pitch changes smoothly, so its dots lie on a curve. Those of insects, rain, echoes and
electronics scatter, and only by chance do a few in a row line up. The last pulses of a buzz are too
short to make curves, and are known by their rhythm.
"""

from typing import NamedTuple

import numpy as np

from batfm.audio.anabat import Sequence

STRAY = -1
_LOWEST_HZ, _HIGHEST_HZ = 4000, 250_000  # the range of the format
_CLOCK_S = 1e-6  # intervals are rounded to this, which makes high calls ragged
# In natural logarithms of frequency, from one dot to the next.
_STEEPEST_FALL, _STEEPEST_RISE, _SHARPEST_BEND, _SMOOTH_BEND = -0.22, 0.06, 0.035, 0.008
_LOPSIDED = 1.4  # the longer half of a cycle, to the shorter
# Dots in a row that make a call among scattered dots, a call in the clear, and a piece of a call.
_CLUTTERED_DOTS, _CLEAR_DOTS, _PIECE_DOTS = 14, 5, 3
_CLEAR_S, _CLEAR_SHARE = 0.003, 0.4  # a curve in the clear has this share of the dots this near
_DIN_S, _DIN_DOTS = 0.03, 60  # so many scattered dots this near are an insect's song or a rustle
_ABOVE_DIN = 2.0  # times their mean frequency
_BREAK_S = 0.001  # the longest within one call
# Under the first, a curve is a cricket's. Under the second, insects make short curves by chance.
_LOWEST_CALL_HZ, _INSECT_HZ = 8000, 15_000
_WHINE_S = 0.15  # no bat holds a note this long
_PULSE_LOWEST_HZ, _PULSE_SILENCE_S, _PULSE_LONGEST_S = 17_000, 0.002, 0.005
_TRAIN_GAP_S, _TRAIN_UNEVENNESS, _TRAIN_REACH_S = (0.004, 0.025), 0.25, 0.3
_PULSE_TOP = 0.75  # of a pulse's highest dot; lower ones come from missed crossings


class Dots(NamedTuple):
    """The dots that are on and in range, in order."""

    times_s: np.ndarray
    hz: np.ndarray
    calls: np.ndarray  # a number that the dots of one call share, or STRAY


def sort_dots(sequence: Sequence) -> Dots:
    """A dot's frequency is that of one cycle of the divided wave, which is two intervals."""
    intervals = np.diff(sequence.times_s)
    cycles = intervals[1:] + intervals[:-1]
    shortest, longest = (sequence.division_ratio / hz for hz in (_HIGHEST_HZ, _LOWEST_HZ))
    shown = np.flatnonzero(sequence.is_on[2:] & (cycles >= shortest) & (cycles <= longest))
    times_s, hz = sequence.times_s[shown + 1], sequence.division_ratio / cycles[shown]
    halves = intervals[shown], intervals[shown + 1]
    is_even = np.maximum(*halves) <= _LOPSIDED * np.minimum(*halves)
    may_join = (np.diff(shown) == 1) & is_even[1:] & is_even[:-1]
    dots = Dots(times_s, hz, np.full(len(shown), STRAY))
    _mark_curves(dots, may_join, _CLOCK_S / cycles[shown])
    if (dots.calls != STRAY).any():
        _mark_trains(dots)
    return dots


def ranges(firsts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """So many numbers from each of `firsts` on, end to end."""
    return np.arange(counts.sum()) + np.repeat(firsts + counts - np.cumsum(counts), counts)


def _mark_curves(dots: Dots, may_join: np.ndarray, rounding: np.ndarray) -> None:
    steps = np.diff(np.log(dots.hz))
    may_join = may_join & (steps > _STEEPEST_FALL) & (steps < _STEEPEST_RISE)
    may_join &= ~_in_whines(dots, steps)
    bends = abs(np.diff(steps)) - rounding[1:-1]
    is_straight = (bends < _SHARPEST_BEND) & may_join[1:] & may_join[:-1]
    is_smooth = may_join & (abs(steps) < _SHARPEST_BEND)
    is_smooth[1:] |= is_straight
    is_smooth[:-1] |= is_straight
    firsts, lasts = _runs(is_smooth)
    is_piece = (lasts - firsts + 1 >= _PIECE_DOTS) & (dots.hz[firsts] > _LOWEST_CALL_HZ)
    firsts, lasts = firsts[is_piece], lasts[is_piece]
    if not len(firsts):
        return
    counts, total = lasts - firsts + 1, np.append(0, np.cumsum(bends))
    is_clean = (total[lasts - 1] - total[firsts]) / (counts - 2) < _SMOOTH_BEND
    is_call = (counts >= _CLUTTERED_DOTS) & is_clean
    may_be_short = (dots.hz[firsts] > _INSECT_HZ) & _stand_clear(dots, firsts, lasts)
    is_call |= (counts >= _CLEAR_DOTS) & may_be_short

    # A missed crossing breaks a call into pieces, each of which goes on from the last.
    jumps = np.log(dots.hz[firsts[1:]] / dots.hz[lasts[:-1]])
    goes_on = dots.times_s[firsts[1:]] - dots.times_s[lasts[:-1]] < _BREAK_S
    goes_on &= (jumps > _STEEPEST_FALL) & (jumps < _SHARPEST_BEND)
    numbers = np.append(0, np.cumsum(~goes_on))
    kept = np.bincount(numbers, is_call)[numbers] > 0
    dots.calls[ranges(firsts[kept], counts[kept])] = np.repeat(numbers[kept], counts[kept])


def _runs(joins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and last dot of each run. `joins` says whether each dot goes with the next."""
    edges = np.flatnonzero(np.diff(joins, prepend=False, append=False))
    return edges[::2], edges[1::2]


def _in_whines(dots: Dots, steps: np.ndarray) -> np.ndarray:
    """Whether each step lies in an endless tone, as from electronics or a file's zeroed end."""
    is_unbroken = np.diff(dots.times_s) < _BREAK_S
    firsts, lasts = _runs(is_unbroken & (abs(steps) < -_STEEPEST_FALL / 2))
    is_long = dots.times_s[lasts] - dots.times_s[firsts] > _WHINE_S
    found = np.zeros(len(steps), bool)
    found[ranges(firsts[is_long], (lasts - firsts)[is_long])] = True
    return found


def _stand_clear(dots: Dots, firsts: np.ndarray, lasts: np.ndarray) -> np.ndarray:
    """Whether each curve outweighs the dots right beside it, and is in no din at its own pitch."""

    def within(reach_s: float) -> tuple[np.ndarray, np.ndarray]:
        stops = np.searchsorted(dots.times_s, dots.times_s[lasts] + reach_s)
        return np.searchsorted(dots.times_s, dots.times_s[firsts] - reach_s), stops

    counts, (start, stop) = lasts - firsts + 1, within(_CLEAR_S)
    is_foremost = counts >= _CLEAR_SHARE * (stop - start)
    is_scattered, is_long = np.ones(len(dots.hz)), counts >= _CLEAR_DOTS
    is_scattered[ranges(firsts[is_long], counts[is_long])] = 0
    totals = np.zeros((2, len(dots.hz) + 1))
    np.cumsum([is_scattered, is_scattered * dots.hz], axis=1, out=totals[:, 1:])
    start, stop = within(_DIN_S)
    scattered, summed_hz = totals[:, stop] - totals[:, start]
    is_above = dots.hz[lasts] * scattered > _ABOVE_DIN * summed_hz
    return is_foremost & (is_above | (scattered < np.maximum(_DIN_DOTS, 3 * counts)))


def _mark_trains(dots: Dots) -> None:
    """Five or more brief bursts of dots at a quick and even pace, close to a call."""
    high = np.flatnonzero(dots.hz > _PULSE_LOWEST_HZ)
    times_s, hz = dots.times_s[high], dots.hz[high]
    firsts = np.flatnonzero(np.diff(times_s, prepend=-np.inf) > _PULSE_SILENCE_S)
    counts, starts_s = np.diff(firsts, append=len(high)), times_s[firsts]
    if len(firsts) < 5:
        return
    is_brief, gaps_s = times_s[firsts + counts - 1] - starts_s < _PULSE_LONGEST_S, np.diff(starts_s)
    is_quick = (gaps_s > _TRAIN_GAP_S[0]) & (gaps_s < _TRAIN_GAP_S[1]) & is_brief[1:]
    is_even = (abs(np.diff(np.log(gaps_s))) < _TRAIN_UNEVENNESS) & is_quick[1:] & is_quick[:-1]
    openings = np.flatnonzero(is_even[:-2] & is_even[1:-1] & is_even[2:])
    pulses = np.unique(openings[:, None] + np.arange(5))

    # A train is near a call if any of its pulses is.
    is_call = dots.calls != STRAY
    window_s = starts_s[pulses] + np.array([[-_TRAIN_REACH_S], [_TRAIN_REACH_S]])
    before, after = np.searchsorted(dots.times_s[is_call], window_s)
    trains = np.cumsum(np.diff(pulses, prepend=-1) > 1)
    pulses = pulses[np.bincount(trains, before < after)[trains] > 0]
    pulses = pulses[~np.logical_or.reduceat(is_call[high], firsts)[pulses]]

    members, owners = ranges(firsts[pulses], counts[pulses]), np.repeat(pulses, counts[pulses])
    is_top = hz[members] >= _PULSE_TOP * np.maximum.reduceat(hz, firsts)[owners]
    dots.calls[high[members[is_top]]] = dots.calls.max() + 1 + owners[is_top]
