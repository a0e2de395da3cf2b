"""Levels with a known scale → a spectrogram on the physical grid."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from PIL import Image

from batfm.errors import BadRecording
from batfm.spectrogram.grid import SIZE, Grid
from batfm.spectrogram.transform import segment_bounds, to_pixels

MAX_DURATION_S = 3600
_NOISE_SPREAD_DB = 5.2  # from the median of noise to its 90th percentile, in any spectrogram
_RANGES_DB, _USUAL_RANGE_DB = (30, 260), 80
_QUIET_ROWS = 0.25  # the share of rows that are taken to hold noise alone
_NEPERS = math.log(10) / 10  # of power, in a decibel
# Each axis as a function of hertz in which its rows are even.
_AXES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "linear": lambda hz: hz,
    "log": lambda hz: np.log(np.maximum(hz, 1e-3)),
    "htk": lambda hz: np.log1p(hz / 700),
    "mel": lambda hz: (
        np.minimum(hz, 1000) * 0.015 + np.log(np.maximum(hz, 1000) / 1000) * 27 / math.log(6.4)
    ),
}


@dataclass(frozen=True)
class Scale:
    pixel_s: float
    low_hz: float  # at the lower edge of the last row
    high_hz: float
    axis: str = "linear"
    range_db: float | None = None


def on_grid(
    levels: np.ndarray, scale: Scale, grid: Grid, is_level: bool = False
) -> Iterator[np.ndarray]:
    """Each segment as (SIZE, columns) uint8, above the background of each row as audio is.

    Where the background `is_level` already, all rows share one, however much of a row is calls.
    """
    weights = _row_weights(len(levels), scale, grid)
    db_a_level = _db_per_level(levels, scale.range_db)
    ratio = grid.hop_s / scale.pixel_s  # of the image's columns in one of the grid's
    for first, last in segment_bounds(max(round(levels.shape[1] / ratio), 1)):
        margin = math.ceil(ratio) + 1
        start = max(int(first * ratio) - margin, 0)
        db = levels[:, start : math.ceil(last * ratio) + margin] * np.float32(db_a_level)
        db -= db.max()
        span = first * ratio - start, min(last * ratio - start, db.shape[1])
        db = _resampled(db, partial(_in_time, span=span, columns=last - first), ratio)
        db = _resampled(db, weights.__matmul__, float(np.median(1 / weights.max(1))) / 1.5)
        if is_level:
            above = (db - np.quantile(np.median(db, axis=1), _QUIET_ROWS)) * (255 / grid.range_db)
            pixels = np.zeros((SIZE, last - first), np.uint8)
            pixels[SIZE - len(db) :] = np.clip(above[::-1] + 0.5, 0, 255)
        else:
            magnitudes = np.exp(db.T * np.float32(_NEPERS / 2), order="C")
            pixels = to_pixels(magnitudes, db.max(0) - db.min(0) > 1, grid)
        pixels[grid.hz_of(np.arange(SIZE)) < scale.low_hz] = 0
        yield pixels


def pieces_on_grid(
    pieces: list[tuple[float, np.ndarray]], scale: Scale, grid: Grid, duration_s: float
) -> Iterator[np.ndarray]:
    """Stretches of a recording, each at its start in seconds, with silence between them."""
    strip = np.hstack([levels for _, levels in pieces])
    drawn = np.hstack(list(on_grid(strip, scale, grid, is_level=True)))
    edges = np.cumsum([0, *(levels.shape[1] for _, levels in pieces)])
    edges = np.rint(edges * drawn.shape[1] / strip.shape[1]).astype(int).tolist()
    placed = [
        (round(start_s / grid.hop_s), drawn[:, first:last])
        for (start_s, _), (first, last) in zip(pieces, pairwise(edges), strict=True)
    ]
    end = max(start + pixels.shape[1] for start, pixels in placed)
    for first, last in segment_bounds(round(duration_s / grid.hop_s) or end + SIZE // 2):
        segment = np.zeros((SIZE, last - first), np.uint8)
        for start, pixels in placed:
            shown = pixels[:, max(first - start, 0) : max(last - start, 0)]
            segment[:, max(start - first, 0) :][:, : shown.shape[1]] = shown
        yield segment


def _db_per_level(levels: np.ndarray, range_db: float | None) -> float:
    """Unless it is stated, the noise tells: it spreads over the same decibels in any recording."""
    is_8_bit = levels.dtype == np.uint8
    if range_db and is_8_bit:
        return range_db / 255
    some = levels[:: len(levels) // 64 + 1, :: levels.shape[1] // 2048 + 1].astype(np.float32)
    some = np.sort(some[:, np.ptp(some, axis=0) > 0])  # without digital silence
    span = 255.0 if is_8_bit else max(float(np.ptp(levels)), 1e-30)
    median, ninth = (some[:, int(q * some.shape[1]) :][:, :1] for q in (0.5, 0.9))
    is_noisy = (median > levels.min()) & (ninth > median)  # or else its noise was cut off
    if is_noisy.sum() < len(some) / 4:
        return _USUAL_RANGE_DB / span
    spread = float(np.quantile((ninth - median)[is_noisy], _QUIET_ROWS))
    if not is_8_bit and 0.5 < spread / _NOISE_SPREAD_DB < 2:
        return 1.0  # they are decibels
    return float(np.clip(_NOISE_SPREAD_DB / spread * span, *_RANGES_DB)) / span


def _resampled(
    db: np.ndarray, resample: Callable[[np.ndarray], np.ndarray], ratio: float
) -> np.ndarray:
    """Many pixels average as power, which keeps a thin call. Few are stretched as they are."""
    if ratio < 1.5:
        return resample(db)
    power = resample(np.exp(np.maximum(db, -300) * np.float32(_NEPERS)))
    return np.log(power) / np.float32(_NEPERS)


def _in_time(values: np.ndarray, span: tuple[float, float], columns: int) -> np.ndarray:
    box = span[0], 0, span[1], len(values)
    size = columns, len(values)
    return np.asarray(Image.fromarray(values).resize(size, Image.Resampling.BILINEAR, box))


def _row_weights(height: int, scale: Scale, grid: Grid) -> np.ndarray:
    """(rows, height), from the grid's lowest row to the highest that the image reaches."""
    hz = grid.hz_of(np.arange(SIZE))[::-1]
    hz = hz[hz <= scale.high_hz]
    if np.count_nonzero(hz >= scale.low_hz) < 2:
        raise BadRecording(
            f"its {scale.low_hz:g}–{scale.high_hz:g} Hz lie outside the grid ({grid})"
        )
    even = _AXES[scale.axis]
    low, high = even(np.array([scale.low_hz, scale.high_hz]))
    centres = (high - even(hz)) / (high - low) * height - 0.5
    return triangles(np.clip(centres, 0, height - 1), height).astype(np.float32)


def triangles(centres: np.ndarray, size: int) -> np.ndarray:
    """(len(centres), size): triangles as wide as the spacing, so that no thin line is missed."""
    widths = np.maximum(abs(np.gradient(centres)), 1)[:, None]
    weights = np.maximum(1 - abs(np.arange(size) - centres[:, None]) / widths, 0)
    return weights / weights.sum(1, keepdims=True)
