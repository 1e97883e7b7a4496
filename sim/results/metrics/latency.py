"""How long pods waited and why, and what became of those that were never placed."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sim.engine.causes import SCHEDULING
from sim.engine.ledger import NONE, Codes
from sim.objects.values.duration import NEVER, SECOND
from sim.results.metrics.facts import Facts
from sim.results.metrics.plain import Data, records
from sim.results.metrics.steps import Tally, changes, ratio
from sim.util.arrays import Floats, Ints, Mask

PERCENTILES = {"p50": 50, "p90": 90, "p95": 95, "p99": 99, "max": 100}
STATES = WITHDRAWN, WAITING, UNPLACEABLE = "withdrawn", "waiting", "unplaceable"


class Spells(NamedTuple):
    """The periods in which a pod waited for one cause, by pod and then time."""

    pod: Ints
    start: Ints
    end: Ints
    cause: Ints
    message: Ints


def wait_ends(facts: Facts) -> Ints:
    """When each pod stopped waiting, or NEVER."""
    return np.maximum(np.minimum(facts.pods.bound, facts.pods.ended), facts.pods.submitted)


def waited(facts: Facts) -> Floats:
    """Each pod's wait in seconds, so far if it is still waiting."""
    return (
        np.maximum(np.minimum(wait_ends(facts), facts.about.end) - facts.pods.submitted, 0) / SECOND
    )


def after_warm_up(facts: Facts) -> Mask:
    return np.maximum(facts.pods.submitted, 0) >= facts.about.window[0]


def measured(facts: Facts) -> Mask:
    """The pods that have a latency."""
    return facts.pods.placed & ~facts.pods.initial & after_warm_up(facts)


def states(facts: Facts) -> Ints:
    """For each pod that was never placed, its index in STATES."""
    gone = facts.pods.ended[facts.unplaced.pod] != NEVER
    return np.where(gone, 0, 1 + facts.unplaced.unplaceable)


def statistics(seconds: Floats, group: Ints | None = None, count: int = 1) -> list[Data]:
    """Each group's mean and percentiles, interpolated as numpy does. A wait may be infinite."""
    group = np.zeros(len(seconds), np.int64) if group is None else group
    sizes = np.bincount(group, minlength=count)
    order = np.argsort(group.astype(np.min_scalar_type(count)), kind="stable")
    ordered = np.append(seconds[order], np.nan)
    for own in np.split(ordered, np.cumsum(sizes)):
        own.sort()
    first = np.where(sizes > 0, np.cumsum(sizes) - sizes, len(seconds))
    columns = {"mean": ratio(np.bincount(group, seconds, count), sizes)}
    for name, percent in PERCENTILES.items():
        whole, part = np.divmod(np.maximum(sizes - 1, 0) * percent, 100)
        low, high = ordered[first + whole], ordered[first + whole + (part > 0)]
        rise = np.subtract(high, low, out=np.zeros(count), where=high > low)
        columns[name] = low + rise * part / 100
    return records(**columns)


def latency_by(facts: Facts, of_pod: Ints | None = None, count: int = 1) -> list[Data]:
    """Each group's latency, with the pods that it covers and those that it cannot."""
    rows = measured(facts)
    group = np.zeros_like(facts.pods.shape) if of_pod is None else of_pod
    counts = records(
        pods=np.bincount(group[rows], minlength=count),
        never_placed=np.bincount(group[facts.unplaced.pod], minlength=count),
    )
    found = statistics(waited(facts)[rows], group[rows], count)
    return [each | more for each, more in zip(found, counts, strict=True)]


def pod_counts(facts: Facts, of_pod: Ints, count: int) -> list[Data]:
    def tally(pods: Ints | Mask) -> Ints:
        return np.bincount(of_pod[pods], minlength=count)

    unplaced, state = facts.unplaced.pod, states(facts)
    return records(
        submitted=np.bincount(of_pod, minlength=count),
        placed=tally(facts.pods.placed),
        never_placed=tally(unplaced),
        **{name: tally(unplaced[state == i]) for i, name in enumerate(STATES)},
        preempted=tally(np.unique(facts.preemptions.victim)),
    )


def spells(facts: Facts) -> Spells:
    waits, submitted = facts.waits, facts.pods.submitted
    # Every pod starts out being scheduled.
    everyone = np.arange(len(submitted))
    at = np.searchsorted(waits.pod, everyone)
    pod, start = np.insert(waits.pod, at, everyone), np.insert(waits.time, at, submitted)
    start = np.maximum(start, submitted[pod])
    end = np.where(np.roll(changes(pod), -1), NEVER, np.roll(start, -1))
    end = np.minimum(end, np.minimum(wait_ends(facts), facts.about.end)[pod])
    kept = start < end
    cause = np.insert(waits.cause, at, facts.names.cause_codes.index(SCHEDULING.code))[kept]
    message = np.insert(waits.message, at, facts.names.messages.index(""))[kept]
    return Spells(pod[kept], start[kept], end[kept], cause, message)


def seconds_by_cause(
    facts: Facts, periods: Spells, pods: Mask, by_tier: bool = False
) -> dict[str, float]:
    """The time that these pods spent waiting, longest first."""
    texts: Codes[str] = Codes()
    merged = np.array([texts[tier if by_tier else cause] for tier, cause in facts.names.causes])
    seconds = (periods.end - periods.start) * pods[periods.pod] / SECOND
    sums = np.bincount(merged[periods.cause], seconds, len(texts)).tolist()
    return {
        text: sums[i] for text, i in sorted(texts.items(), key=lambda p: -sums[p[1]]) if sums[i]
    }


def latency_split(facts: Facts) -> dict[str, Data]:
    """By cause and by tier. The means of either add up to the mean latency."""
    pods, periods, found = measured(facts), spells(facts), {}
    for name in ("by_cause", "by_tier"):
        sums = seconds_by_cause(facts, periods, pods, name == "by_tier")
        total, count = sum(sums.values()), int(pods.sum())
        found[name] = {k: {"mean": part / count, "share": part / total} for k, part in sums.items()}
    return found


def reasons(facts: Facts) -> list[Data]:
    """Why pods were never placed, commonest first, each with one pod and its full message."""
    unplaced, names, state = facts.unplaced, facts.names, states(facts)
    _, first, sizes = np.unique(
        unplaced.cause * len(STATES) + state, return_index=True, return_counts=True
    )
    found = []
    for i in np.argsort(-sizes, kind="stable"):
        row = first[i]
        found.append(
            {
                "state": STATES[state[row]],
                "reason": names.causes[unplaced.cause[row]][1],
                "pods": int(sizes[i]),
                "example": facts.pod_key(unplaced.pod[row]),
                "message": names.messages[unplaced.message[row]],
            }
        )
    return found


def recorded_waits(facts: Facts) -> Data:
    """The real cluster's waits beside the simulated ones, over the very same pods."""
    known = (facts.pods.recorded_wait != NONE) & ~facts.pods.initial & after_warm_up(facts)
    rows = known & facts.pods.placed
    return {
        "pods": int(rows.sum()),
        "never_placed": int(known.sum() - rows.sum()),
        "recorded": statistics(facts.pods.recorded_wait[rows] / SECOND)[0],
        "simulated": statistics(waited(facts)[rows])[0],
    }


def pending(facts: Facts, of_pod: Ints | None = None, count: int = 1) -> Tally:
    """Its `counts` are the pods of each group that are waiting."""
    start, end = np.maximum(facts.pods.submitted, 0), np.maximum(wait_ends(facts), 0)
    return Tally(np.zeros_like(start) if of_pod is None else of_pod, start, end, count)


def pending_statistics(facts: Facts, steps: Tally) -> list[Data]:
    counts, window = steps.counts(), facts.about.window
    peak = steps.peak(counts, window[0]).astype(np.int64)
    return records(mean=steps.mean(counts, window), peak=peak, final=counts[steps.last])
