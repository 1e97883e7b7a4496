"""Each workload's availability, which is its ready replicas over its desired ones."""

from __future__ import annotations

import numpy as np

from sim.objects.values.duration import MINUTE
from sim.results.blocks import Summary
from sim.results.facts import Facts, Replicas
from sim.results.metrics.plain import records
from sim.results.metrics.steps import Steps, changes, ratio
from sim.results.units import Data
from sim.util.arrays import Floats, Mask

# This is a Deployment's default progressDeadlineSeconds.
PROGRESS_DEADLINE = 10 * MINUTE
STATISTICS = ("min", "mean", "final")


def ready_shares(facts: Facts) -> tuple[Steps, Floats]:
    """Return the steps of `facts.replicas`, and the availability at each of its rows.

    It is NaN while no replica is desired, and during a workload's first rollout from zero.
    """
    rows = facts.replicas
    steps = Steps(np.cumsum(changes(rows.workload)) - 1, rows.time)
    shares = np.minimum(ratio(rows.ready, rows.desired), 1)
    return steps, np.where(_in_first_rollout(rows, steps), np.nan, shares)


def available(facts: Facts, period: tuple[int, int] | None = None) -> dict[str, Data]:
    """Return each workload's availability, the least available first.

    With a `period`, only the states that begin by its end count.
    """
    steps, shares = ready_shares(facts)
    window = period or facts.about.window
    start, end = period or (window[0], facts.about.end)
    counted = np.where(steps.time <= end, shares, np.nan)
    least = 0.0 - steps.peak(-counted, start)
    fallen = _has_fallen(facts.replicas, steps)
    mean = steps.mean(shares, window)
    down = (counted == 0) * steps.seconds(start, facts.about.end)
    rows = records(
        min=least,
        mean=mean,
        final=shares[steps.last],
        down_seconds=steps.total(down),
        outage_seconds=steps.total(down * fallen),
        fell_to=0.0 - steps.peak(np.where(fallen, -counted, np.nan), start),
    )
    names = [facts.names.workloads[code] for code in facts.replicas.workload[steps.first]]
    return {names[i]: rows[i] for i in np.lexsort((mean, least))}


def is_down_from_start(row: Summary) -> bool:
    """Tell whether a workload had no ready replica at first."""
    before_any_fall = row["fell_to"] != 0 or row["down_seconds"] > row["outage_seconds"]
    return bool(row["min"] == 0 and before_any_fall)


def least_available(by_workload: dict[str, Data]) -> Data:
    """Return the least of each statistic, and the workload that has the least `min`.

    Being down from the start does not count, since it would hide what becomes of the others.
    """
    rows = {
        name: row | {"min": row["fell_to"]} if is_down_from_start(row) else row
        for name, row in by_workload.items()
    }
    rows = {name: row for name, row in rows.items() if row["min"] is not None}
    worst = {
        key: min((row[key] for row in rows.values() if row[key] is not None), default=None)
        for key in STATISTICS
    }
    return worst | {
        "workloads_down": sum(row["min"] == 0 for row in rows.values()),
        "workloads_down_from_start": sum(map(is_down_from_start, by_workload.values())),
        "workload": min(rows, key=lambda name: rows[name]["min"], default=None),
    }


def _has_fallen(rows: Replicas, steps: Steps) -> Mask:
    """Mark the rows from each fall until all replicas are ready again.

    A fall is a loss of ready replicas that lowers their share, or a wish for some after none.
    """
    shares = np.minimum(ratio(rows.ready, rows.desired), 1)
    falls = (shares < np.roll(shares, 1)) & (rows.ready < np.roll(rows.ready, 1))
    has_run = np.roll(_from_first(rows.ready > 0, steps), 1)
    falls |= has_run & (np.roll(rows.desired, 1) == 0) & (shares == 0)
    falls[steps.first] = False
    decides = falls | ~(shares < 1)
    decides[steps.first] = True
    fallen: Mask = falls[np.flatnonzero(decides)[np.cumsum(decides) - 1]]
    return fallen


def _from_first(marked: Mask, steps: Steps) -> Mask:
    """Mark each series' rows from its first marked one on."""
    so_far = np.cumsum(marked)
    reached: Mask = so_far > (so_far - marked)[steps.first][steps.series]
    return reached


def _in_first_rollout(rows: Replicas, steps: Steps) -> Mask:
    """Mark the rows of each workload's first rollout.

    That starts with no replica ready, and lasts while one more gets ready within the deadline.
    """
    ready_changed = changes(rows.workload, rows.ready)
    # Find the next row at which the number ready differs, or else the very last row.
    next_change = np.append(np.flatnonzero(ready_changed)[1:], len(ready_changed) - 1)[
        np.cumsum(ready_changed) - 1
    ]
    progressing = (
        (rows.ready < rows.desired)
        & (rows.workload[next_change] == rows.workload)
        & (rows.ready[next_change] > rows.ready)
        & (rows.time[next_change] - rows.time <= PROGRESS_DEADLINE)
    )
    ends_rollout = ~progressing & (rows.desired > 0)
    ends_rollout[steps.first] |= rows.ready[steps.first] > 0
    return ~_from_first(ends_rollout, steps)
