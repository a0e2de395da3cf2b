"""Whether clusters follow the biology or the equipment. Each recording counts once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import chi2, hypergeom

RECORDER, SITE = "device", "site"
FOLLOWS, SIGNIFICANT = 0.3, 0.01  # Cramér's V, and p
_FEWEST = 20  # recordings, under which finding nothing means nothing
_PERMUTATIONS = 999
_MOST_TO_PERMUTE = 20_000
_ONE_RECORDERS = 0.9  # of a cluster


class Association(NamedTuple):
    key: str
    recordings: int
    values: int
    chi_square: float
    degrees_of_freedom: int
    p: float
    cramers_v: float

    @property
    def is_followed(self) -> bool:
        return self.cramers_v >= FOLLOWS and self.p < SIGNIFICANT


class Verdict(NamedTuple):
    follows_recorder: bool | None  # None where the data cannot tell
    headline: str
    details: list[str]


def association(key: str, first: pd.Series, second: pd.Series) -> Association | None:
    """V has Bergsma's correction. Where cells are sparse, p comes from permutations."""
    is_known = first.notna() & second.notna()
    rows, columns = (pd.factorize(series[is_known])[0] for series in (first, second))
    height, width, count = rows.max(initial=0) + 1, columns.max(initial=0) + 1, len(rows)
    if min(height, width) < 2 or count <= max(height, width):
        return None
    row_totals, column_totals = np.bincount(rows), np.bincount(columns)

    def statistic(columns: np.ndarray) -> float:
        cells, seen = np.unique(rows * width + columns, return_counts=True)
        return count * (
            np.sum(seen**2 / (row_totals[cells // width] * column_totals[cells % width])) - 1
        )

    observed, freedom = statistic(columns), (height - 1) * (width - 1)
    p = chi2.sf(observed, freedom)
    if row_totals.min() * column_totals.min() < 5 * count and count <= _MOST_TO_PERMUTE:
        rng = np.random.default_rng(0)
        as_large = sum(
            statistic(rng.permutation(columns)) >= observed - 1e-9 for _ in range(_PERMUTATIONS)
        )
        p = (as_large + 1) / (_PERMUTATIONS + 1)
    excess = max(observed / count - freedom / (count - 1), 0)
    sides = min(side - (side - 1) ** 2 / (count - 1) for side in (height, width))
    v = min(np.sqrt(excess / (sides - 1)), 1)
    return Association(key, count, int(width), float(observed), int(freedom), float(p), float(v))


def check_bias(
    clusters: pd.Series, keys: pd.DataFrame, tested: Sequence[str], target: str
) -> tuple[list[Association], Verdict]:
    """`clusters` has a row for each of `keys`, and is empty for a recording in none."""
    found = {
        key: a for key in tested if key in keys and (a := association(key, clusters, keys[key]))
    }
    recorder, details = found.get(RECORDER), list[str]()
    if recorder and (own := _owned(clusters, keys[RECORDER])):
        details.append(
            f"Nine in ten recordings or more are from one recorder in: {', '.join(own)}."
        )
    is_biased = bool(recorder and (recorder.is_followed or details))
    if not recorder or (not is_biased and recorder.recordings < _FEWEST):
        headline = (
            "Whether clusters follow the recorder cannot be told: that takes two clusters, two "
            f"recorders (the manifest's `{RECORDER}`) and {_FEWEST} recordings."
        )
    elif is_biased:
        which = "Clusters follow" if recorder.is_followed else "Some clusters follow"
        headline = f"{which} the recorder (Cramér's V {recorder.cramers_v:.2f}). "
        headline += "They may show equipment rather than biology."
        for key, noun in ((SITE, "site"), (target, "species")):
            twin = association(key, keys[RECORDER], keys[key]) if key in keys else None
            if twin and twin.cramers_v >= min(recorder.cramers_v, 0.8):
                details.append(
                    f"Recorder and {noun} go together here (V {twin.cramers_v:.2f}), "
                    "so either could be the cause."
                )
    else:
        headline = (
            f"Clusters do not clearly follow the recorder (Cramér's V {recorder.cramers_v:.2f})."
        )
    if others := [
        f"{a.key} (V {a.cramers_v:.2f})"
        for a in found.values()
        if a.is_followed and a is not recorder
    ]:
        details.append(f"Clusters {'also ' if is_biased else ''}follow: {', '.join(others)}.")
    is_told = recorder and (is_biased or recorder.recordings >= _FEWEST)
    return list(found.values()), Verdict(is_biased if is_told else None, headline, details)


def _owned(clusters: pd.Series, recorders: pd.Series) -> list[str]:
    """One odd recorder among many barely moves V, but still fills a cluster of its own."""
    table = pd.crosstab(clusters, recorders)
    sizes, most, owners = table.sum(axis=1), table.max(axis=1), table.idxmax(axis=1)
    owned = table.sum()[owners].to_numpy()
    by_chance = hypergeom.sf(most - 1, sizes.sum(), owned, sizes) * table.size
    is_own = (
        (most >= _ONE_RECORDERS * sizes) & (by_chance < SIGNIFICANT) & (owned < 0.75 * sizes.sum())
    )
    return [f"cluster {cluster} ({owner})" for cluster, owner in owners[is_own].items()]
