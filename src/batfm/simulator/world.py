"""Sites and recorders, which colour a recording whatever is calling."""

from dataclasses import dataclass

import numpy as np

from batfm.simulator.species import SPECIES

_RATES_HZ = (256_000, 384_000, 192_000, 250_000, 500_000, 300_000)
_RESPONSE_HZ = np.linspace(0, 250_000, 21)


@dataclass(frozen=True)
class Recorder:
    serial: str
    rate_hz: int
    noise_db: float  # self-noise in a 500 Hz band, relative to full scale
    response_db: np.ndarray
    hiss_db: np.ndarray
    whine_hz: float  # a steady tone from the electronics

    def response(self, hz: np.ndarray) -> np.ndarray:
        return np.interp(hz, _RESPONSE_HZ, self.response_db)

    def hiss(self, hz: np.ndarray) -> np.ndarray:
        return self.noise_db + np.interp(hz, _RESPONSE_HZ, self.hiss_db)


@dataclass(frozen=True)
class Site:
    name: str
    lat: float
    lon: float
    clutter: float  # 0 is open ground, 1 is forest
    absorption: float  # scales the air's absorption, as humidity does
    insect_share: float
    insect_hz: float
    has_turbine: bool
    abundance: np.ndarray  # the share of passes by each species


def draw_recorder(seed: int, number: int) -> Recorder:
    rng = np.random.default_rng([seed, 1, number])
    roll_off = np.maximum(_RESPONSE_HZ - rng.uniform(30e3, 70e3), 0) * rng.uniform(0.5e-4, 3e-4)
    return Recorder(
        serial=f"R{seed}-{number}",
        rate_hz=_RATES_HZ[number % len(_RATES_HZ)],
        noise_db=rng.uniform(-80, -68),
        response_db=rng.normal(0, 4, len(_RESPONSE_HZ)) - roll_off,
        hiss_db=rng.normal(0, 2, len(_RESPONSE_HZ)) + 8 * np.exp(-_RESPONSE_HZ / 20e3),
        whine_hz=rng.uniform(15e3, 90e3),
    )


def draw_site(seed: int, number: int) -> Site:
    rng = np.random.default_rng([seed, 2, number])
    return Site(
        name=f"S{seed}-{number}",
        lat=round(rng.uniform(35, 50), 4),
        lon=round(rng.uniform(-120, -75), 4),
        clutter=rng.uniform(0.1, 0.9),
        absorption=rng.uniform(0.7, 1.3),
        insect_share=rng.uniform(0, 0.7),
        insect_hz=rng.uniform(11e3, 38e3),
        has_turbine=number % 4 == 3,
        abundance=rng.dirichlet(np.full(len(SPECIES), 4.0)),
    )
