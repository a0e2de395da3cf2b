"""Pulses and surroundings → the samples that a recorder would store, and the true events."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft, rfftfreq

from batfm.simulator.calls import Pulse
from batfm.simulator.world import Recorder, Site

_SOUND_M_S = 340.0
_SOURCE_DB = 6.0  # a call at one metre, relative to full scale
_AUDIBLE_DB = 10.0  # above the recorder's noise; a fainter pulse is not listed as an event


@dataclass(frozen=True)
class Event:
    label: str
    start_s: float
    end_s: float
    low_hz: float
    high_hz: float
    peak_hz: float


def render_bat(
    pulses: list[Pulse], frames: int, site: Site, recorder: Recorder, rng: np.random.Generator
) -> tuple[np.ndarray, list[Event]]:
    """A straight flight past the microphone, with spreading, absorption, Doppler and echoes."""
    rate = recorder.rate_hz
    nearest_m, speed = np.exp(rng.uniform(np.log(3), np.log(16))), rng.uniform(3, 7)
    nearest_s, loudest_at = rng.uniform(0.2, 0.8) * frames / rate, rng.uniform(0.4, 0.7)
    samples, events = np.zeros(frames, np.float32), []
    for pulse in pulses:
        along_m = speed * (pulse.start_s - nearest_s)
        distance_m = np.hypot(nearest_m, along_m)
        doppler = 1 - speed * along_m / distance_m / _SOUND_M_S
        steps = np.linspace(0, 1, len(pulse.contour_hz))
        envelope = np.sin(np.pi / 2 * np.interp(steps, [0, loudest_at, 1], [0, 1, 0])) ** 0.7
        direct_db = _SOURCE_DB - 20 * np.log10(distance_m) + rng.normal(0, 3)
        hz = np.outer(np.arange(1, len(pulse.harmonics_db) + 1), pulse.contour_hz * doppler)
        absorbed_db = site.absorption * distance_m * 1.2 * (hz / 40e3) ** 1.2
        db = np.array(pulse.harmonics_db)[:, None] + direct_db - absorbed_db + recorder.response(hz)
        amplitude = 10 ** (db / 20) * envelope * (hz < 0.48 * rate)  # (harmonics, steps)

        start = round(pulse.start_s * rate)
        at = np.linspace(0, 1, round(pulse.duration_s * rate))[: frames - start]
        phase = np.cumsum(np.interp(at, steps, hz[0])) * (2 * np.pi / rate)
        for order, gains in enumerate(amplitude, 1):
            samples[start : start + len(at)] += np.interp(at, steps, gains) * np.sin(order * phase)

        loudest = amplitude.max(axis=1).argmax()
        is_audible = amplitude[loudest] > 10 ** ((recorder.hiss(hz[loudest]) + _AUDIBLE_DB) / 20)
        if is_audible.any():
            band, peak_hz = hz[loudest, is_audible], hz[loudest, amplitude[loudest].argmax()]
            end_s = pulse.start_s + pulse.duration_s
            events.append(Event(pulse.kind, pulse.start_s, end_s, band.min(), band.max(), peak_hz))
    return _with_echoes(samples, rate, site.clutter, rng), _join_runs(events)


def render_background(
    frames: int, site: Site, recorder: Recorder, has_insects: bool, rng: np.random.Generator
) -> np.ndarray:
    rate = recorder.rate_hz
    length = next_fast_len(frames, real=True)
    hz, time_s = rfftfreq(length, 1 / rate), np.arange(frames) / rate

    def noise(band_db: np.ndarray) -> np.ndarray:
        white = rng.standard_normal(2 * len(hz), np.float32).view(np.complex64)
        scale = np.exp(band_db.astype(np.float32) / 8.686) * (length * rate / 4000) ** 0.5
        return irfft(white * scale, length)[:frames]

    def tone(cycles: np.ndarray) -> np.ndarray:
        return np.sin((cycles - np.floor(cycles)).astype(np.float32) * np.float32(2 * np.pi))

    samples = noise(recorder.hiss(hz))
    samples += 10 ** ((recorder.noise_db + 8) / 20) * tone(recorder.whine_hz * time_s)
    if has_insects:  # a bush-cricket: bursts of fast, noisy syllables
        centre_hz, width_hz = site.insect_hz * rng.normal(1, 0.06), rng.uniform(2e3, 8e3)
        band_db = rng.uniform(-62, -42) - 6 * np.minimum(((hz - centre_hz) / width_hz) ** 2, 15)
        syllables = np.maximum(tone(rng.uniform(25, 140) * time_s), 0) ** 2
        bursts = np.clip(8 * tone(rng.uniform(0.7, 4) * time_s + rng.random()), 0, 1)
        samples += noise(band_db + recorder.response(hz)) * syllables * bursts
    if site.has_turbine:  # the swish of each blade, and a converter's wavering tones
        swish = ((1 + tone(rng.uniform(0.6, 1) * time_s + rng.random())) / 2) ** 6
        samples += noise(rng.uniform(-50, -38) - np.minimum(hz / 1200, 90)) * swish
        cycles = rng.uniform(9e3, 16e3) * time_s + 60 * tone(rng.uniform(1, 3) * time_s)
        samples += 10 ** (rng.uniform(-62, -48) / 20) * (tone(cycles) + tone(2 * cycles) / 2)
    return samples


def _with_echoes(
    samples: np.ndarray, rate: int, clutter: float, rng: np.random.Generator
) -> np.ndarray:
    """A reflection off the ground, a few off trees, and the diffuse tail of foliage."""
    taps = int(0.06 * rate)
    tail = rng.standard_normal(taps) * np.exp(-np.arange(taps) / rate / rng.uniform(0.003, 0.014))
    impulse = tail / np.linalg.norm(tail) * 10 ** ((rng.uniform(-32, -16) + 8 * clutter) / 20)
    impulse[0] = 1
    impulse[int(rng.uniform(0.0002, 0.002) * rate)] += rng.uniform(0, 0.6)
    for _ in range(rng.binomial(3, clutter)):
        impulse[int(rng.uniform(0.004, 0.05) * rate)] += 10 ** (rng.uniform(-28, -10) / 20)
    length = next_fast_len(len(samples) + taps, real=True)
    spectrum = rfft(samples, length) * rfft(impulse.astype(np.float32), length)
    return irfft(spectrum, length)[: len(samples)]


def _join_runs(events: list[Event]) -> list[Event]:
    """A buzz or a trill is one event, however many pulses it has."""
    joined = []
    for label, group in groupby(events, key=lambda event: event.label):
        run = list(group)
        if label != "call":
            low_hz, high_hz = min(e.low_hz for e in run), max(e.high_hz for e in run)
            run = [Event(label, run[0].start_s, run[-1].end_s, low_hz, high_hz, run[0].peak_hz)]
        joined += run
    return joined
