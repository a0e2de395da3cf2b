"""Trains of quick, evenly spaced pulses: the places where a buzz may be.

Times are columns of the default grid, which are half a millisecond, and levels are pixel values.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from batfm.spectrogram.grid import BATS, SIZE

ROW_KHZ = BATS.hz_of(np.arange(SIZE)) / 1000
# The ninth and the last are narrow, for horseshoe bats.
BANDS_KHZ = np.reshape(
    [14, 22, 18, 27, 22, 33, 27, 40, 34, 48, 42, 58, 52, 72, 66, 92, 77, 85, 85, 120, 104, 113],
    (-1, 2),
)
SHORTEST, LONGEST = 8, 32  # intervals within a train
MAX_PULSES = 80
_SEED_Z, _COMB_Z, _PULSE_Z, _CAP_Z, _MOVE_Z = 2.0, 1.9, 1.7, 3.0, 1.5
_PATIENCE = 2.5
_IN_BAND = (BANDS_KHZ[:, :1] <= ROW_KHZ) & (BANDS_KHZ[:, 1:] > ROW_KHZ)
_BAND_WEIGHTS = (_IN_BAND / _IN_BAND.sum(1, keepdims=True)).astype(np.float32)
_NOISE_SD = (12 / np.sqrt(_IN_BAND.sum(1, keepdims=True))).astype(np.float32)  # of a ripple
_GAPS = [
    *(
        first * shrink ** np.arange(5)
        for first in np.geomspace(SHORTEST + 0.5, LONGEST, 40)
        for shrink in (1, 0.95, 0.89)
    ),
    *(np.full(10, gap) for gap in np.arange(9, 15, 0.2)),  # a last phase that echoes have smeared
]
_COMBS = sorted(
    {(0, *np.rint(g.cumsum()).astype(int).tolist()) for g in _GAPS if g[-1] >= SHORTEST}
)
_REACH = max(map(max, _COMBS)) + 1
# More teeth need less of each.
_COMB_WEIGHTS = np.array(
    [np.isin(range(_REACH), c) / (6 * len(c)) ** 0.5 for c in _COMBS], np.float32
).T


@dataclass(frozen=True)
class BandLevels:
    """A spectrogram, and the level of each band in it."""

    pixels: np.ndarray
    levels: np.ndarray  # (bands, columns)
    ripple: np.ndarray  # how far each stands above its surroundings, in sds of noise

    @classmethod
    def of(cls, pixels: np.ndarray) -> "BandLevels":
        columns = pixels.shape[1]
        levels = np.empty((len(BANDS_KHZ), columns), np.float32)
        for at in range(0, columns, 256):  # small products stay in the cache, on one thread
            levels[:, at : at + 256] = _BAND_WEIGHTS @ pixels[:, at : at + 256].astype(np.float32)
        padded = np.pad(levels, ((0, 0), (5, 5)), "edge")
        around = sum(padded[:, n : n + columns] for n in range(11)) / np.float32(11)
        # Half of plain noise is clipped to zero, so echoes and insects flicker more than it does.
        flicker = _NOISE_SD * np.clip(0.72 + around / 22, 1, 2.3)
        return cls(pixels, levels, (levels - around) / flicker)


@dataclass(frozen=True)
class Train:
    pulses: np.ndarray  # columns
    bands: np.ndarray  # where each is clearest
    clarity: np.ndarray  # the ripple of each


def find_trains(sound: BandLevels) -> list[Train]:
    """Lay combs on the clearest pulses, and follow those that fit both ways. Trains may overlap."""
    ripple = sound.ripple
    # One loud call must not make up for missing teeth.
    worth = np.pad(np.minimum(ripple, _CAP_Z) + np.minimum(ripple - 1, 0), ((0, 0), (0, _REACH)))
    inner = ripple[:, 1:-1]
    bands, columns = np.nonzero(
        (inner > _SEED_Z) & (inner >= ripple[:, :-2]) & (inner > ripple[:, 2:])
    )
    ahead = sliding_window_view(worth, _REACH, 1)
    seeds: list[tuple[float, int, int, int]] = []
    for at in range(0, len(bands), 256):
        places = bands[at : at + 256], columns[at : at + 256] + 1
        fits = ahead[places] @ _COMB_WEIGHTS
        combs = fits.argmax(1)
        best = fits[np.arange(len(fits)), combs]
        seeds += zip(*(x[best > _COMB_Z].tolist() for x in (best, *places, combs)), strict=True)
    trains, taken = [], np.zeros(worth.shape, bool)
    for _, band, column, comb in sorted(seeds, reverse=True):
        pulses = column + np.array(_COMBS[comb])
        if pulses[-1] < ripple.shape[1] and not taken[band, pulses].any():
            train = _followed(ripple, band, pulses.tolist())
            taken[band, train.pulses[0] : train.pulses[-1] + 1] = True
            trains.append(train)
    return trains


def _followed(ripple: np.ndarray, band: int, pulses: list[int]) -> Train:
    """Each interval is nearly the last, or a little shorter, and the pitch may fall.

    The train ends where its evidence peaked, so it bridges a few faint pulses.
    """
    found = [(pulse, band, float(ripple[band, pulse])) for pulse in pulses]
    for direction in (1, -1):
        here, kept, evidence = band, len(found), 0.0
        while len(found) < MAX_PULSES and evidence > -_PATIENCE:
            gap = abs(found[-1][0] - found[-3][0]) / 2
            shortest, longest = (0.87, 1.04) if direction > 0 else (0.96, 1.17)
            reach = (max(shortest * gap - 0.4, SHORTEST), min(longest * gap + 0.4, LONGEST + 6))
            first, last = sorted(found[-1][0] + direction * round(step) for step in reach)
            if first < 0 or last >= ripple.shape[1]:
                break
            low = max(here - 3, 0) if direction > 0 else here
            near = ripple[low : here + 1 if direction > 0 else here + 4, first : last + 1] - _MOVE_Z
            near[here - low] += _MOVE_Z
            row, column = divmod(int(near.argmax()), near.shape[1])
            clarity = float(near[row, column])
            here = low + row if clarity > _CAP_Z - 0.5 else here
            found.append((first + column, here, clarity))
            evidence += min(clarity, _CAP_Z + 0.5) - _PULSE_Z - gap / 24
            if evidence >= 0:
                kept, evidence = len(found), 0.0
        found = found[:kept][::-1]
    return Train(*map(np.array, zip(*found, strict=True)))
