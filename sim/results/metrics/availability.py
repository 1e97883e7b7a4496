"""Each workload's availability, which is its ready replicas over its desired ones."""

from __future__ import annotations

import numpy as np

from sim.objects.values.duration import MINUTE
from sim.results.facts import Facts, Replicas
from sim.results.metrics.plain import records
from sim.results.metrics.steps import Steps, changes, ratio
from sim.results.units import Data
from sim.util.arrays import Floats, Mask

# This is a Deployment's default progressDeadlineSeconds.
PROGRESS_DEADLINE = 10 * MINUTE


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

    With a `period`, nothing outside it counts.
    """
    steps, shares = ready_shares(facts)
    window = period or facts.about.window
    start, end = period or (window[0], facts.about.end)
    least = 0.0 - steps.peak(np.where(steps.time <= end, -shares, np.nan), start)
    mean = steps.mean(shares, window)
    down = steps.total((shares == 0) * steps.seconds(start, end))
    rows = records(min=least, mean=mean, final=shares[steps.last], down_seconds=down)
    names = [facts.names.workloads[code] for code in facts.replicas.workload[steps.first]]
    return {names[i]: rows[i] for i in np.lexsort((mean, least))}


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
    ends_so_far = np.cumsum(ends_rollout)
    # The rollout lasts while the count of ends is what it was before the workload's first row.
    ends_before = (ends_so_far - ends_rollout)[steps.first]
    in_rollout: Mask = ends_so_far == ends_before[steps.series]
    return in_rollout
