"""The ecoacoustic global complexity index (Colonna, Carvalho and Rosso, 2020)."""

from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.linalg import hankel, toeplitz
from scipy.special import entr

from batfm.errors import BatfmError

LAG = 256
_BLOCKS_AT_ONCE = 16


class Complexity(NamedTuple):
    entropy: float
    egci: float


def egci(samples: np.ndarray, lag: int = LAG) -> Complexity:
    """The entropy and EGCI of a sound. Both are NaN for silence, or under two lags of sound.

    Args:
        samples: Of one channel.
        lag: The autocorrelation is taken at lags from 0 to this, in samples.
    """
    if lag < 2 or np.ndim(samples) != 1:
        raise BatfmError("EGCI takes the samples of one channel, and a lag of 2 or more")
    if len(samples) < 2 * lag or np.ptp(samples) == 0:
        return Complexity(np.nan, np.nan)
    values = singular_values(autocorrelation(np.asarray(samples), lag))
    shares, most = values / values.sum(), np.log(len(values))
    entropy = entr(shares).sum() / most
    certain = np.eye(1, len(values))[0]
    return Complexity(float(entropy), float(entropy * _divergence(shares) / _divergence(certain)))


def autocorrelation(samples: np.ndarray, lag: int) -> np.ndarray:
    """Unbiased. Short transforms stay in the cache; the pairs across their borders are added."""
    size = next_fast_len(16 * lag, real=True)
    step, mean = size - lag, samples.mean(dtype=np.float64)
    power, across = np.zeros(2 * (size // 2 + 1)), []
    blocks = np.zeros((_BLOCKS_AT_ONCE, size))
    for at in range(0, len(samples), _BLOCKS_AT_ONCE * step):
        part = np.subtract(samples[at : at + _BLOCKS_AT_ONCE * step], mean, dtype=np.float64)
        count = -(-len(part) // step)
        if short := count * step - len(part):
            part = np.pad(part, (0, short))
        blocks[:count, :step] = part.reshape(count, step)
        spectra = rfft(blocks[:count]).view(np.float64)
        power += np.einsum("bf,bf->f", spectra, spectra)
        across.append(np.stack([blocks[:count, :lag], blocks[:count, step - lag : step]]))
    heads, tails = np.concatenate(across, 1)
    crossed = (rfft(tails[:-1], 2 * lag).conj() * rfft(heads[1:], 2 * lag)).sum(0)
    sums = irfft(power[::2] + power[1::2], size)[: lag + 1]
    sums[1:] += np.roll(irfft(crossed, 2 * lag), lag - 1)[:lag]
    unbiased = sums / (len(samples) - np.arange(lag + 1))
    return unbiased / unbiased[0]


def singular_values(row: np.ndarray) -> np.ndarray:
    """Of a symmetric Toeplitz matrix: the sizes of its even and odd halves' eigenvalues."""
    half, is_odd = divmod(len(row), 2)
    near, far = toeplitz(row[:half]), hankel(row[::-1][:half], row[::-1][half - 1 : 2 * half - 1])
    even = near + far
    if is_odd:
        middle = np.sqrt(2) * row[half:0:-1, None]
        even = np.block([[even, middle], [middle.T, row[0]]])
    return abs(np.concatenate([np.linalg.eigvalsh(even), np.linalg.eigvalsh(near - far)]))


def _divergence(shares: np.ndarray) -> float:
    """Jensen–Shannon, from uniform."""
    mixed = (shares + 1 / len(shares)) / 2
    return entr(mixed).sum() - (entr(shares).sum() + np.log(len(shares))) / 2
