"""Means and paired differences over seeds, with Student's 95% intervals."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple, cast

from sim.results.units import Data

Series = Sequence[float | None]  # It has a value for each seed, or None where a run has none.

_FEW_SEEDS = 5
_ROUNDING = 1e-9  # Sums of the same numbers in another order differ by less than this.
_EXACT = 1e-6  # An interval that is narrower than this share comes from rounding.
_CLOSE = 0.2  # Means that differ by more than this share of the larger are never called a tie.
_ONE_WAY = 0.1  # This takes its place for a mean that is higher on every seed, or on the only one.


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
    pairs = [(a, b) for a, b in zip(series, baseline, strict=True) if None not in (a, b)]
    paired = estimate(
        [
            0 if math.isclose(a, b, rel_tol=_ROUNDING, abs_tol=_ROUNDING) else a - b
            for a, b in cast("list[tuple[float, float]]", pairs)
        ]
    )
    are_counts = all(float(value or 0).is_integer() for pair in pairs for value in pair)
    if are_counts and 1 < len(pairs) < _FEW_SEEDS and paired["low"] == paired["high"] != 0:
        # A few counts often differ alike by chance, so the spread of each side stands in.
        own = estimate([value for value, _ in pairs])
        half = math.sqrt(2) * (own["high"] - own["mean"])
        paired |= {"low": paired["mean"] - half, "high": paired["mean"] + half}
    has_interval = paired["seeds"] > 1
    return paired | {
        "beyond_noise": has_interval and not paired["low"] <= 0 <= paired["high"],
        # A spread of zero measures no noise, so no page calls such a difference beyond noise.
        "exact": has_interval and math.isclose(paired["low"], paired["high"], rel_tol=_EXACT),
    }


def series_of(
    runs: Iterable[Data], metric: str, group: str | None = None, key: str = "groups"
) -> dict[str, list[float | None]]:
    """Return each variant's value on each seed, for whole runs or for a group under `key`."""
    series: dict[str, list[float | None]] = {}
    for run in runs:
        values = run["values"] if group is None else run[key].get(group, {})
        series.setdefault(run["variant"], []).append(values.get(metric))
    return series


class Ranking(NamedTuple):
    """The variants, from the least mean to the greatest."""

    means: dict[str, float]
    tied: list[str]  # The first has the least mean. The others are close, and within noise of it.
    unsure: list[str]  # These are far above it, but the seeds are too few to be sure.
    above: list[str]


def ranking(series: Mapping[str, Series]) -> Ranking:
    means = {name: estimate(values)["mean"] for name, values in series.items()}
    names = sorted((name for name in means if means[name] is not None), key=means.__getitem__)
    found = Ranking({name: means[name] for name in names}, [], [], [])
    for name in names:
        gap = difference(series[name], series[names[0]])
        is_far = len(series[name]) == 1 and (gap["mean"] or 0) > _ONE_WAY * abs(means[name])
        if is_far or (gap["beyond_noise"] and gap["mean"] > 0):
            found.above.append(name)
        elif means[name] - means[names[0]] > _closeness(series[name], series[names[0]]) * abs(
            means[name]
        ):
            found.unsure.append(name)
        else:
            found.tied.append(name)
    return found


def _closeness(series: Series, least: Series) -> float:
    """Give the share within which a mean ties with the least: less if it is above on every seed."""
    pairs = zip(series, least, strict=True)
    return _ONE_WAY if all(a is None or b is None or a > b for a, b in pairs) else _CLOSE


@cache
def _student(degrees: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees, 0.975))
