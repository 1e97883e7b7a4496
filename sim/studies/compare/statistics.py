"""Means and paired differences over seeds, with Student's 95% intervals."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache

from sim.results.units import Data

Series = Sequence[float | None]  # It has a value for each seed, or None where a run has none.

_ROUNDING = 1e-9  # Sums of the same numbers in another order differ by less than this.


def estimate(series: Series) -> Data:
    """Give the mean, its interval, and the number of seeds that have a value."""
    values = [value for value in series if value is not None]
    count = len(values)
    if count < 2:
        return {
            "mean": float(values[0]) if values else None,
            "low": None,
            "high": None,
            "seeds": count,
        }
    mean = float(values[0]) if min(values) == max(values) else math.fsum(values) / count
    variance = math.fsum((value - mean) ** 2 for value in values) / (count - 1)
    half = _student(count - 1) * math.sqrt(variance / count)
    return {"mean": mean, "low": mean - half, "high": mean + half, "seeds": count}


def difference(series: Series, baseline: Series) -> Data:
    """Estimate the paired difference from the baseline, over the seeds that both have."""
    paired = estimate(
        [
            0 if math.isclose(a, b, rel_tol=_ROUNDING, abs_tol=_ROUNDING) else a - b
            for a, b in zip(series, baseline, strict=True)
            if a is not None and b is not None
        ]
    )
    return paired | {
        "beyond_noise": paired["seeds"] > 1 and not paired["low"] <= 0 <= paired["high"]
    }


@cache
def _student(degrees: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees, 0.975))
