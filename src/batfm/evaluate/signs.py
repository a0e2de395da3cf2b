"""What a run's logged metrics say of its health."""

import math
from dataclasses import dataclass
from statistics import median
from typing import Any

# The std of unit vectors cannot pass 1/√D, so it is judged as std·√D. These are the field's
# bands of 0.02 and 0.05 at D = 128.
COLLAPSED_SPREAD = 0.02 * math.sqrt(128)
HEALTHY_SPREAD = 0.05 * math.sqrt(128)
HEALTHY_RANK = 20


@dataclass(frozen=True)
class Sign:
    name: str
    is_good: bool
    text: str


def health_signs(metrics: list[dict[str, Any]], dimensions: int, batch_size: int) -> list[Sign]:
    """Judge the median of the last fifth of the log."""
    if not metrics:
        return []
    fifth = max(len(metrics) // 5, 1)

    def late(key: str, rows: list[dict[str, Any]] = metrics[-fifth:]) -> float:
        return median(row[key] for row in rows)

    spread, rank = late("ssl_emb_std") * math.sqrt(dimensions), late("ssl_effective_rank")
    wanted_rank = min(HEALTHY_RANK, batch_size / 4, dimensions / 4)
    gradient, earlier = late("grad_norm"), late("grad_norm", metrics[: 3 * fifth][-fifth:])
    waiting = late("data_wait_share")
    state = "collapsed" if spread < COLLAPSED_SPREAD else "narrow"
    return [
        Sign(
            "Spread",
            spread >= HEALTHY_SPREAD,
            f"std·√D is {spread:.2f} of a possible 1"
            + ("" if spread >= HEALTHY_SPREAD else f": the embedding is {state}"),
        ),
        Sign(
            "Effective rank",
            rank >= wanted_rank,
            f"{rank:.1f}; at least {wanted_rank:g} is healthy at batch {batch_size}",
        ),
        Sign(
            "Gradient",
            1e-4 < gradient < 5 * earlier,
            f"its norm is {gradient:.3g}, against {earlier:.3g} in mid-run",
        ),
        Sign("Data supply", waiting < 0.2, f"{waiting:.0%} of the time goes to waiting for data"),
    ]
