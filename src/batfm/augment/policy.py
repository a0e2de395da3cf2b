"""One policy for both backends: what may happen to a view, and the draw that says what does.

Views keep what tells species apart, so nothing is flipped and frequency shifts are small. They
vary what tells recorders and surroundings apart.
"""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from batfm.config.sections import Section
from batfm.spectrogram.grid import SIZE

Share = Annotated[float, Field(ge=0, le=1)]
Swing = Annotated[float, Field(ge=0, le=0.45)]
_MIDDLE_ROWS_UP = 127.5  # from 0 Hz, on the default grid
_EQ_WAVES = np.cos(np.pi * np.outer(np.arange(1, 6), np.linspace(0, 1, SIZE)))


class Policy(Section):
    """What may happen to a view. Its fields are the `augment` section of a run's settings."""

    backend: Literal["torch", "imgaug"] = "torch"
    """`torch` works on the whole batch on the training device; `imgaug` works in the workers."""
    strength: Annotated[float, Field(ge=0, le=2)] = 1.0
    """Scales the size of every change. At 0 a view is its patch."""
    same_recording: Share = 0.9
    """Chance that the second view comes from another patch of the same recording."""
    time_shift: Swing = 0.12
    """Largest shift, as a share of the width."""
    time_stretch: Swing = 0.15
    """Largest change of duration."""
    frequency_shift: Swing = 0.01
    """Largest shift, as a share of the height."""
    frequency_scale: Annotated[float, Field(ge=0, le=0.2)] = 0.03
    """Largest change of pitch, as between individuals."""
    distance: Share = 0.7
    """Most that a call loses of its lead over the faintest usable one."""
    absorption: Annotated[float, Field(ge=0, le=4)] = 0.75
    """Most that air takes off each row above the call's peak, in pixel levels a row."""
    reverb: Share = 0.6
    """Chance of a decaying tail, as from foliage."""
    gain: Swing = 0.4
    """Largest change of brightness."""
    contrast: Swing = 0.4
    """Largest change of gamma."""
    eq: Swing = 0.35
    """Typical size of a smooth gain curve over frequency."""
    fade: Swing = 0.12
    """Most that is taken off every pixel, as a share of the range."""
    noise_mix: Share = 0.8
    """Chance of a background from the noise bank, drawn for each view."""
    echo: Share = 0.5
    """Chance of a delayed, fainter copy."""
    top_cut: Share = 0.25
    """Chance of losing the top band, as a slower recorder does."""
    blur: Share = 0.3
    """Chance of a blur."""
    gaussian_noise: Share = 0.3
    """Chance of pixel noise."""
    mask: Share = 0.3
    """Chance of a time mask, and of a frequency mask."""


@dataclass(frozen=True)
class Draw:
    """The changes to each of N views, in the order in which they apply."""

    air: np.ndarray  # (N, 4) distance, absorption, and the reverb's drop and slope
    stretch: np.ndarray  # (N,) about the middle
    stretch_rows: np.ndarray  # (N,)
    shift_columns: np.ndarray  # (N,) to the right
    shift_rows: np.ndarray  # (N,) down
    echo_columns: np.ndarray  # (N,) delay
    echo_drop: np.ndarray  # (N,) pixel levels; 255 is no echo
    fade: np.ndarray  # (N,) pixel levels
    gamma: np.ndarray  # (N,)
    row_gain: np.ndarray  # (N, SIZE) gain and EQ
    noise_row: np.ndarray  # (N,) in the bank
    noise_gain: np.ndarray  # (N,) 0 is no background
    blur_sigma: np.ndarray  # (N,) pixels
    noise_sd: np.ndarray  # (N,) pixel levels
    keep_rows: np.ndarray  # (N, SIZE) 0 under the frequency mask and in the cut top band
    keep_columns: np.ndarray  # (N, columns) 0 under the time mask
    noise_seed: np.ndarray  # (N,)

    def __getitem__(self, views: slice | np.ndarray) -> "Draw":
        return Draw(**{name: values[views] for name, values in vars(self).items()})


def draw(
    policy: Policy, count: int, columns: int, bank_size: int, rng: np.random.Generator
) -> Draw:
    strength = policy.strength

    def swing(size: float) -> np.ndarray:
        return rng.uniform(-size, size, count) * strength

    def sometimes(chance: float, low: float, high: float) -> np.ndarray:
        return (rng.random(count) < chance) * rng.uniform(low, high, count) * strength

    def outside_mask(widest: float, size: int) -> np.ndarray:
        width, pixels = sometimes(policy.mask, 0, widest * size)[:, None], np.arange(size)
        start = rng.random((count, 1)) * (size - width)
        return (pixels < start) | (pixels >= start + width)

    curve = np.einsum("nw,wr->nr", rng.normal(0, 0.45, (count, len(_EQ_WAVES))), _EQ_WAVES)
    echo = np.minimum(sometimes(policy.echo, 0.65, 0.9), 0.9)
    top_rows = np.minimum(sometimes(policy.top_cut, 0.05, 0.3), 0.6) * SIZE
    pitch = swing(policy.frequency_scale)
    air = [
        np.minimum(sometimes(1, 0, policy.distance), 1),
        sometimes(1, -0.3 * policy.absorption, policy.absorption),
        255 * (1 - np.minimum(sometimes(policy.reverb, 0.58, 0.85), 0.85)),
        rng.uniform(0.8, 3, count),
    ]
    return Draw(
        air=np.column_stack(air),
        stretch=1 + swing(policy.time_stretch),
        stretch_rows=1 + pitch,
        shift_columns=np.rint(swing(policy.time_shift) * columns),
        shift_rows=np.rint(swing(policy.frequency_shift) * SIZE - pitch * _MIDDLE_ROWS_UP),
        echo_columns=rng.integers(4, 90, count),
        echo_drop=np.rint(255 * (1 - echo)),
        fade=np.rint(sometimes(1, 0, 255 * policy.fade)),
        gamma=1 + swing(policy.contrast),
        row_gain=(1 + swing(policy.gain))[:, None] * np.exp(strength * policy.eq * curve),
        noise_row=rng.integers(max(bank_size, 1), size=count),
        noise_gain=sometimes(policy.noise_mix * (bank_size > 0), 0.7, 1.1),
        blur_sigma=sometimes(policy.blur, 0.3, 0.9),
        noise_sd=sometimes(policy.gaussian_noise, 0, 8),
        keep_rows=outside_mask(0.06, SIZE) & (np.arange(SIZE) >= top_rows[:, None]),
        keep_columns=outside_mask(0.1, columns),
        noise_seed=rng.integers(2**31 - 1, size=count),
    )


def blur_kernel(sigma: np.ndarray) -> np.ndarray:
    """The weight of each neighbour in a three-tap Gaussian. Zero where `sigma` is."""
    side = np.exp(-0.5 / np.maximum(sigma, 0.01) ** 2)
    return side / (1 + 2 * side)
