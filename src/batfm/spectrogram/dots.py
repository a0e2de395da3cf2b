"""Tell the dots of calls from stray ones.

A bat's pitch changes smoothly, so its dots lie on a curve. Those of insects, rain, echoes and
electronics scatter, and only by chance do a few in a row line up.
"""

from typing import NamedTuple

import numpy as np

from batfm.audio.anabat import Sequence

_LOWEST_HZ, _HIGHEST_HZ = 4000, 250_000  # the range of the format
# In natural logarithms of frequency, from one dot to the next.
_STEEPEST_FALL, _STEEPEST_RISE, _SHARPEST_BEND = -0.22, 0.06, 0.035
_LOPSIDED = 1.4  # the longer half of a cycle, to the shorter
# Dots in a row on one curve: to be a call among scattered dots, a call in the clear, and a pulse.
_SURE_DOTS, _CLEAR_DOTS, _PULSE_DOTS = 14, 5, 2
_CLEAR_S, _CLEAR_SHARE = 0.003, 0.4  # a curve in the clear has this share of the dots this near
_PULSE_SHARE = 0.2
_PULSE_GAP_S, _PULSE_PITCH, _AFTER_CALL_S = (0.003, 0.025), 0.25, 0.6


class Dots(NamedTuple):
    """The dots that are on and in range, in order, and the curves among them that are calls."""

    times_s: np.ndarray
    hz: np.ndarray
    firsts: np.ndarray  # each curve's first dot
    lasts: np.ndarray


def find_curves(sequence: Sequence) -> Dots:
    """A dot's frequency is that of the divided wave's whole cycle, which ends with it."""
    times_s, intervals = sequence.times_s, np.diff(sequence.times_s)
    cycles = intervals[1:] + intervals[:-1]
    shortest, longest = (sequence.division_ratio / hz for hz in (_HIGHEST_HZ, _LOWEST_HZ))
    shown = np.flatnonzero(sequence.is_on[2:] & (cycles >= shortest) & (cycles <= longest))
    times_s, hz = times_s[shown + 1], sequence.division_ratio / cycles[shown]
    halves = intervals[shown], intervals[shown + 1]
    is_even = np.maximum(*halves) <= _LOPSIDED * np.minimum(*halves)
    may_join = (np.diff(shown) == 1) & is_even[1:] & is_even[:-1]
    firsts, lasts = _smooth_runs(np.diff(np.log(hz)), may_join)
    kept = _are_calls(Dots(times_s, hz, firsts, lasts))
    return Dots(times_s, hz, firsts[kept], lasts[kept])


def _smooth_runs(steps: np.ndarray, may_join: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and last dot of each run in which every step is small, or like one beside it."""
    may_join = may_join & (steps > _STEEPEST_FALL) & (steps < _STEEPEST_RISE)
    is_straight = (abs(np.diff(steps)) < _SHARPEST_BEND) & may_join[1:] & may_join[:-1]
    is_smooth = may_join & (abs(steps) < _SHARPEST_BEND)
    is_smooth[1:] |= is_straight
    is_smooth[:-1] |= is_straight
    edges = np.flatnonzero(np.diff(is_smooth, prepend=False, append=False))
    return edges[::2], edges[1::2]


def _are_calls(runs: Dots) -> np.ndarray:
    """The fewer dots a curve has, the clearer it must stand of others."""
    times_s, counts = runs.times_s, runs.lasts - runs.firsts + 1
    starts_s, ends_s = times_s[runs.firsts], times_s[runs.lasts]
    near = np.searchsorted(times_s, ends_s + _CLEAR_S)
    near -= np.searchsorted(times_s, starts_s - _CLEAR_S)
    is_call = (counts >= _SURE_DOTS) | ((counts >= _CLEAR_DOTS) & (counts >= _CLEAR_SHARE * near))
    if not is_call.any():
        return is_call

    # A buzz's last pulses have two or three dots. They count in a quick train, close to a call.
    pulses = np.flatnonzero(is_call | ((counts >= _PULSE_DOTS) & (counts >= _PULSE_SHARE * near)))
    gaps_s, pitch = np.diff(starts_s[pulses]), np.log(runs.hz[runs.lasts[pulses]])
    is_linked = (gaps_s > _PULSE_GAP_S[0]) & (gaps_s < _PULSE_GAP_S[1])
    is_linked &= abs(np.diff(pitch)) < _PULSE_PITCH
    middles = np.flatnonzero(is_linked[1:] & is_linked[:-1]) + 1
    in_train = pulses[np.concatenate([middles - 1, middles, middles + 1])]
    window_s = starts_s[in_train] + np.array([[-_AFTER_CALL_S], [_AFTER_CALL_S]])
    first, stop = np.searchsorted(starts_s[is_call], window_s)
    is_call[in_train[first < stop]] = True
    return is_call
