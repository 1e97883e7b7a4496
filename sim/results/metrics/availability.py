"""Each workload's ready over desired replicas."""

from __future__ import annotations

import numpy as np

from sim.objects.values.duration import MINUTE
from sim.results.metrics.facts import Facts, Replicas
from sim.results.metrics.plain import Data, records
from sim.results.metrics.steps import Steps, changes, ratio
from sim.util.arrays import Floats, Mask

# A Deployment's default progressDeadlineSeconds.
PROGRESS_DEADLINE = 10 * MINUTE


def availability(facts: Facts) -> tuple[Steps, Floats]:
    """For each row of `facts.replicas`; NaN while none is desired, and in the first roll-up."""
    rows = facts.replicas
    steps = Steps(np.cumsum(changes(rows.workload)) - 1, rows.time)
    shares = np.minimum(ratio(rows.ready, rows.desired), 1)
    return steps, np.where(_rolling_up(rows, steps), np.nan, shares)


def available(facts: Facts) -> dict[str, Data]:
    """By workload, the least available first."""
    steps, shares = availability(facts)
    least = 0.0 - steps.peak(-shares, facts.about.window[0])
    mean = steps.mean(shares, facts.about.window)
    rows = records(min=least, mean=mean, final=shares[steps.last])
    names = [facts.names.workloads[code] for code in facts.replicas.workload[steps.first]]
    return {names[i]: rows[i] for i in np.lexsort((mean, least))}


def _rolling_up(rows: Replicas, steps: Steps) -> Mask:
    """From no replica ready, for as long as the next one follows within the deadline."""
    moved = changes(rows.workload, rows.ready)
    # The next row at which the number ready differs. The last row of all is its own.
    ahead = np.append(np.flatnonzero(moved)[1:], len(moved) - 1)[np.cumsum(moved) - 1]
    progressing = (
        (rows.ready < rows.desired)
        & (rows.workload[ahead] == rows.workload)
        & (rows.ready[ahead] > rows.ready)
        & (rows.time[ahead] - rows.time <= PROGRESS_DEADLINE)
    )
    over = ~progressing & (rows.desired > 0)
    over[steps.first] |= rows.ready[steps.first] > 0
    seen = np.cumsum(over)
    return seen == (seen - over)[steps.first][steps.series]
