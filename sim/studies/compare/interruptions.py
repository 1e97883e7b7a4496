"""Adds evictions to preemptions, since schedulers differ in which they call a stopped pod."""

from __future__ import annotations

from sim.results.blocks import Summary
from sim.results.units import Data
from sim.studies.compare.labels import LATER_VICTIMS
from sim.studies.compare.measure import EVICTORS
from sim.studies.compare.statistics import difference, series_of

INTERRUPTED = "pods evicted or preempted"
_EVICTED = "evictions.total"
_PREEMPTED = (LATER_VICTIMS, "preemptions.victims", "pods.preempted")


def is_part(metric: str) -> bool:
    """Tell whether a metric counts only some of the pods that were stopped."""
    return metric in (_EVICTED, *_PREEMPTED) or metric.startswith(EVICTORS)


def with_interruptions(summary: Summary) -> Summary:
    """Return the summary with the sum as one more metric shown, if it has both of the counts."""
    units, shown = summary["units"], summary["headline"]
    preempted = next((metric for metric in _PREEMPTED if metric in units), None)
    if not (preempted and _EVICTED in units and any(map(is_part, shown))):
        return summary

    def summed(run: Data) -> Data:
        counts = [run["values"].get(metric) for metric in (_EVICTED, preempted)]
        total = None if None in counts else sum(counts)
        return run | {"values": run["values"] | {INTERRUPTED: total}}

    runs = list(map(summed, summary["runs"]))
    series = series_of(runs, INTERRUPTED)
    return dict(summary) | {
        "runs": runs,
        "units": units | {INTERRUPTED: "number"},
        "headline": [*shown, INTERRUPTED],
        "differences": {
            name: gaps | {INTERRUPTED: difference(series[name], series[summary["baseline"]])}
            for name, gaps in summary["differences"].items()
        },
    }
