"""Sounds built by hand, with no help from the simulator."""

import numpy as np
from helpers import hiss

RATE = 256_000


def add_sweep(samples, start_s, length_s, from_hz, to_hz, level):
    count, at = round(length_s * RATE), round(start_s * RATE)
    phase = np.cumsum(np.linspace(from_hz, to_hz, count)) * 2 * np.pi / RATE
    samples[at : at + count] += level * np.hanning(count) * np.sin(phase)


def add_calls(samples, start_s, end_s, interval_s=0.09, hz=45_000):
    for time_s in np.arange(start_s, end_s - 0.01, interval_s):
        add_sweep(samples, time_s, 0.005, hz + 20_000, hz, 0.2)


def add_capture(samples, start_s):
    """An approach, and a buzz whose last 12 pulses are 5.5 ms apart. Returns the last's time."""
    time_s = start_s
    for interval_ms in (80, 70, 55, 40, 30, 22, 16, 13, 11, 9.5, 8.5, 7.5, 6.7, 6):
        add_sweep(samples, time_s, min(0.004, interval_ms / 4000), 70_000, 42_000, 0.1)
        time_s += interval_ms / 1000
    for n in range(12):
        add_sweep(samples, time_s + 0.0055 * n, 0.001, 36_000, 20_000, 0.03)
    return time_s + 0.0055 * 11


def feeding(seconds=1.5, at_s=0.3, seed=0):
    samples = hiss(seconds, seed=seed)
    end_s = add_capture(samples, at_s)
    add_calls(samples, end_s + 0.2, min(end_s + 0.6, seconds))
    return samples, end_s


def with_echoes(samples):
    delayed = [np.roll(samples, round(delay * RATE)) for delay in (0.006, 0.012, 0.018, 0.024)]
    return samples + sum(0.6**n * echo for n, echo in enumerate(delayed, 1))


def decoys():
    rng = np.random.default_rng(0)
    sounds = {name: hiss(2, seed=n) for n, name in enumerate(["rain", "insect", "trill", "two"])}
    for at in rng.integers(2 * RATE - 99, size=240):
        sounds["rain"][at : at + 99] += rng.normal(
            0, rng.uniform(0.01, 0.2), 99
        ) * 0.93 ** np.arange(99)
    for burst_s in np.arange(0.1, 1.8, 0.3):
        for n in range(18):
            add_sweep(sounds["insect"], burst_s + 0.006 * n, 0.001, 30_000, 20_000, 0.03)
    add_calls(sounds["trill"], 0.1, 0.8)
    for n in range(7):
        add_sweep(sounds["trill"], 0.9 + 0.009 * n, 0.006, 32_000, 18_000, 0.3)
    add_calls(sounds["two"], 0.1, 1.9, 0.05)
    add_calls(sounds["two"], 0.112, 1.9, 0.047, 38_000)
    calls = hiss(2)
    add_calls(calls, 0.1, 1.8)
    return sounds | {"echoes": with_echoes(calls), "noise": hiss(2), "silence": np.zeros(RATE)}
