"""Judges whether a variant's difference from the baseline is worth a word, and how sure it is."""

from __future__ import annotations

from statistics import fmean
from typing import Literal

from sim.results.blocks import Summary
from sim.studies.compare.labels import is_cost
from sim.studies.compare.statistics import series_of
from sim.studies.compare.wording import SLIGHT

Change = Literal["same", "about the same", "noise", "unsure", "differs"]

_LARGE = 1.5  # A factor of this size is told even if the seeds are too few to be sure of it.
_NOTABLE, _NOTABLE_COST = 1.1, 1.02  # So are these, if every seed moves the same way.


def change_in(summary: Summary, name: str, metric: str, group: str | None = None) -> Change | None:
    """Judge a difference in whole runs or in a group, if any seed has both figures."""
    part = summary if group is None else summary["groups"][group]
    gap = part["differences"].get(name, {}).get(metric)
    if not gap or not gap["seeds"]:
        return None
    if gap["mean"] == 0 and not gap["high"]:
        return "same"
    less, more = sorted(map(abs, means_of(summary, name, metric, group)))
    if gap["beyond_noise"] or summary["seeds"] == 1:
        if abs(gap["mean"]) <= SLIGHT * more:
            return "about the same"
        # Two differences often agree by chance, which must not make a small one seem sure.
        is_doubtful = gap["seeds"] == 2 and not gap["exact"] and more < _NOTABLE * less
        return "unsure" if is_doubtful else "differs"
    gaps = [new - old for old, new in _pairs(summary, name, metric, group)]
    is_one_way = min(each * gap["mean"] for each in gaps) > 0
    if is_one_way and not less and min(map(abs, gaps)) >= more / 2:
        return "differs"  # One side has none of it, and the other has much on every seed.
    factor = (_NOTABLE_COST if is_cost(metric) else _NOTABLE) if is_one_way else _LARGE
    return "unsure" if more > factor * less else "noise"


def means_of(
    summary: Summary, name: str, metric: str, group: str | None = None
) -> tuple[float, float]:
    """Give the baseline's mean and the variant's, over the seeds that both have."""
    olds, news = zip(*_pairs(summary, name, metric, group), strict=True)
    return fmean(olds), fmean(news)


def _pairs(
    summary: Summary, name: str, metric: str, group: str | None
) -> list[tuple[float, float]]:
    # The runs are in order of variant, so a large grid need not read them all for each cell.
    runs, seeds = summary["runs"], summary["seeds"]
    first = list(summary["changes"]).index(name) * seeds
    series = series_of([*runs[:seeds], *runs[first : first + seeds]], metric, group)
    pairs = zip(series[summary["baseline"]], series[name], strict=True)
    return [(old, new) for old, new in pairs if old is not None and new is not None]
