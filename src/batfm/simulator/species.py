"""Twelve invented species, in families whose frequencies and durations overlap.

Within a family, species differ mainly in the shape of the call and in its harmonics, which is
what call parameters miss.
"""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Species:
    """Ranges run from flight in the open to flight in clutter."""

    code: str
    call_type: Literal["FM", "QCF", "CF"]
    end_khz: float  # where the sweep levels out; for CF calls, the constant frequency
    sweep_khz: tuple[float, float]
    duration_ms: tuple[float, float]
    interval_ms: tuple[float, float]
    bend: float  # 0 is a straight sweep; more falls early and flattens; under 0 falls late
    hook_khz: float = 0.0  # the last fifth of the call turns up (+) or down (−) by this much
    harmonics_db: tuple[float, ...] = (0, -25)
    alternation_khz: float = 0.0  # every other call is this much higher


SPECIES = (
    Species("SIMFMA", "FM", 33, (45, 65), (6, 3), (105, 70), bend=0.3),
    Species("SIMFMB", "FM", 40, (38, 60), (6, 3), (100, 70), bend=2.5, hook_khz=-10),
    Species("SIMFMC", "FM", 27, (16, 26), (6, 2.5), (115, 70), 1.2, -3, (0, -2, -16)),
    Species("SIMFMD", "FM", 30, (14, 24), (5, 3), (110, 75), -1.5, alternation_khz=6),
    Species("SIMQCA", "QCF", 24, (5, 28), (17, 8), (230, 130), bend=5),
    Species("SIMQCB", "QCF", 26, (9, 30), (15, 7), (200, 120), 2.2, -2, (0, -7, -18)),
    Species("SIMQCC", "QCF", 23, (4, 24), (18, 8), (240, 130), 4, alternation_khz=4),
    Species("SIMQCD", "QCF", 42, (8, 40), (9, 4.5), (120, 80), bend=6),
    Species("SIMQCE", "QCF", 44, (8, 38), (9, 4.5), (115, 80), bend=4, hook_khz=4),
    Species("SIMQCF", "QCF", 41, (10, 40), (10, 5), (125, 85), 5, -5, (0, -10)),
    Species("SIMCFA", "CF", 80, (10, 16), (52, 36), (95, 70), 0, harmonics_db=(-22, 0)),
    Species("SIMCFB", "CF", 82, (14, 20), (44, 28), (85, 62), 0, harmonics_db=(-9, 0)),
)
