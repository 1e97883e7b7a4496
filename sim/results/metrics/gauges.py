"""The metrics that tiers share: gauges of use against capacity, and delays.

A gauge follows something other than a node, such as a device class or a queue. A delay is the
wait of something other than a pod, such as a claim or a gang.
"""

from __future__ import annotations

import numpy as np

from sim.engine.ledger import DEVICES
from sim.objects.values.duration import NEVER, SECOND
from sim.objects.values.quantity import unit_size
from sim.results.facts import Facts
from sim.results.metrics.latency import statistics
from sim.results.metrics.steps import Steps, ratio
from sim.results.units import Data, WaitsSoFar
from sim.util.arrays import Floats, Mask


class GaugeSteps(Steps):
    """All gauges of a run as step functions, in cores, GiB or devices.

    `used`, `capacity` and `wanted` have a value for each row. `names` has the dimension, key and
    resource of each series.
    """

    def __init__(self, facts: Facts) -> None:
        rows = facts.gauges
        super().__init__(rows.series, rows.time)
        self.names = facts.names.series
        units = np.array(
            [1000 if name == DEVICES else unit_size(name) for _, _, name in self.names]
        )
        unit = units[rows.series]
        self.used, self.capacity = rows.used / unit, rows.capacity / unit
        self.wanted: Floats = rows.wanted / unit

    def of(self, dimension: str) -> list[tuple[int, str, str]]:
        """List the number, key and resource of each series of a dimension, in order of key."""
        series = [
            (i, key, resource)
            for i, (kind, key, resource) in enumerate(self.names)
            if kind == dimension
        ]
        return sorted(series, key=lambda each: each[1:])

    def rows_of(self, *dimensions: str) -> Mask:
        """Mark the rows of the series that have one of these dimensions."""
        return np.array([kind in dimensions for kind, _, _ in self.names], np.bool_)[self.series]

    def share(self, amounts: Floats, window: tuple[int, int]) -> Floats:
        """Return each series' mean of the amounts, divided by its mean capacity."""
        return ratio(self.mean(amounts, window), self.mean(self.capacity, window))


def delays(facts: Facts, subject: str) -> Data:
    """Return the statistics of a subject's waits that ended, and how many did and did not."""
    rows = facts.delays
    of_subject = delays_of(facts, subject)
    ended = of_subject & (rows.end != NEVER)
    measured = ended & (rows.start >= facts.about.window[0])
    waits = statistics((rows.end - rows.start)[measured] / SECOND)[0]
    return waits | {"placed": int(ended.sum()), "never_placed": int(of_subject.sum() - ended.sum())}


def delay_waits(facts: Facts, subject: str) -> WaitsSoFar:
    """Return all the waits of a subject, each until it ended or gave up, or else so far."""
    rows, about = facts.delays, facts.about
    until = np.minimum(rows.end, rows.gave_up)
    seconds = np.maximum(np.minimum(until, about.end) - rows.start, 0) / SECOND
    endless, included = (until == NEVER) & about.settled, rows.start >= about.window[0]
    waits = WaitsSoFar(subject, "never placed", seconds, rows.end == NEVER, endless, included)
    return waits.of(delays_of(facts, subject))


def delays_of(facts: Facts, subject: str) -> Mask:
    """Mark the rows of `facts.delays` that belong to one subject, such as claims."""
    is_subject = np.array([name == subject for name in facts.names.subjects], np.bool_)
    return is_subject[facts.delays.subject]
