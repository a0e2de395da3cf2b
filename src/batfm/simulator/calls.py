"""What one bat says during a pass: search calls, perhaps a feeding buzz or a social trill."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from batfm.simulator.species import Species

_POINTS = np.linspace(0, 1, 65)


@dataclass(frozen=True)
class Pulse:
    kind: Literal["call", "buzz", "social"]
    start_s: float
    duration_s: float
    contour_hz: np.ndarray  # the fundamental, at even steps through the pulse
    harmonics_db: tuple[float, ...]


def bat_pass(
    species: Species, duration_s: float, clutter: float, rng: np.random.Generator
) -> list[Pulse]:
    voice = replace(
        species,
        end_khz=species.end_khz * rng.normal(1, 0.025 if species.call_type == "CF" else 0.05),
        bend=species.bend * rng.uniform(0.75, 1.25),
        harmonics_db=tuple(db and db + rng.normal(0, 3) for db in species.harmonics_db),
    )
    buzz_s = rng.uniform(0.1, 0.5) * duration_s if rng.random() < 0.2 else np.inf
    social_s = rng.uniform(0.1, 0.8) * duration_s if rng.random() < 0.12 else np.inf
    pulses: list[Pulse] = []
    time_s = rng.uniform(0.02, 0.2) * duration_s
    while time_s < duration_s:
        if time_s >= buzz_s:
            pulses += _buzz(voice, time_s, rng)
            buzz_s, time_s = np.inf, pulses[-1].start_s + rng.uniform(0.12, 0.35)
        elif time_s >= social_s:
            pulses += _trill(voice, time_s, rng)
            social_s, time_s = np.inf, pulses[-1].start_s + rng.uniform(0.06, 0.12)
        else:
            clutter = float(np.clip(clutter + rng.normal(0, 0.08), 0, 1))
            lift_khz = voice.alternation_khz * (len(pulses) % 2) + rng.normal(0, 0.3)
            pulses.append(_search_call(voice, time_s, clutter, lift_khz))
            skipped = 2 if rng.random() < 0.08 else 1  # a wingbeat without a call
            time_s += _between(voice.interval_ms, clutter) * rng.normal(1, 0.08) * skipped / 1000
    return [pulse for pulse in pulses if pulse.start_s + pulse.duration_s < duration_s]


def _between(ends: tuple[float, float], share: float) -> float:
    return ends[0] + (ends[1] - ends[0]) * share


def _search_call(voice: Species, start_s: float, clutter: float, lift_khz: float) -> Pulse:
    sweep_khz = _between(voice.sweep_khz, clutter)
    if voice.call_type == "CF":  # a rise, a long plateau and a fall, loudest in the 2nd harmonic
        edges = np.interp(_POINTS, [0, 0.06, 0.93, 1], [0.6, 0, 0, 1])
        khz = (voice.end_khz + lift_khz / 3 - sweep_khz * edges) / 2
    else:
        fall = (np.exp(-voice.bend * _POINTS) - np.exp(-voice.bend)) / (1 - np.exp(-voice.bend))
        hook = np.clip((_POINTS - 0.8) / 0.2, 0, 1) ** 1.5
        khz = voice.end_khz * (1 + 0.06 * clutter) + lift_khz
        khz = khz + sweep_khz * fall + voice.hook_khz * hook
    duration_s = _between(voice.duration_ms, clutter) / 1000
    return Pulse("call", start_s, duration_s, khz * 1000, voice.harmonics_db)


def _buzz(voice: Species, start_s: float, rng: np.random.Generator) -> list[Pulse]:
    """Intervals shrink to 4–8 ms while the pulses get shorter, lower and much fainter."""
    shortest_s, interval_s = rng.uniform(0.0045, 0.008), 0.05
    terminal_pulses, last_khz = rng.integers(8, 20), rng.uniform(16, 24)
    call = _search_call(voice, start_s, 1.0, 0.0)
    pulses, done = [], 0
    while done < terminal_pulses:
        urgency = np.log(0.05 / interval_s) / np.log(0.05 / shortest_s)  # from 0 to 1
        done += interval_s == shortest_s
        contour_hz = call.contour_hz
        if voice.call_type != "CF":
            final_hz = (last_khz + 12 * (1 - _POINTS)) * 1000
            contour_hz = contour_hz + (final_hz - contour_hz) * min(1, 0.3 * urgency + done / 5)
        duration_s = min(call.duration_s * (1 - 0.6 * urgency), interval_s * 0.25)
        levels = tuple(db - 12 * urgency - 0.4 * done for db in voice.harmonics_db)
        kind: Literal["call", "buzz"] = "buzz" if interval_s < 0.02 else "call"
        pulses.append(Pulse(kind, start_s, duration_s, contour_hz, levels))
        start_s += interval_s
        interval_s = max(interval_s * rng.uniform(0.72, 0.88), shortest_s)
    return pulses


def _trill(voice: Species, start_s: float, rng: np.random.Generator) -> list[Pulse]:
    """A few loud, low, warbled notes at an even pace."""
    base_hz = min(voice.end_khz * 0.5, 24) * 1000 + rng.uniform(2000, 5000)
    note_s = rng.uniform(0.005, 0.009)
    contour_hz = base_hz + rng.uniform(6000, 12000) * (1 + np.cos(1.5 * np.pi * _POINTS)) / 2
    return [
        Pulse("social", start_s + 1.4 * note_s * n, note_s, contour_hz, (2, -10, -20))
        for n in range(rng.integers(3, 7))
    ]
