"""What is not a node's resource or a pod's wait: devices, queues' shares, claims and gangs."""

from __future__ import annotations

import numpy as np

from sim.engine.ledger import DEVICES
from sim.objects.values.duration import NEVER, SECOND
from sim.objects.values.quantity import unit_size
from sim.results.metrics.facts import Facts
from sim.results.metrics.latency import statistics
from sim.results.metrics.plain import Data
from sim.results.metrics.steps import Steps, ratio
from sim.util.arrays import Floats, Mask


class Readings(Steps):
    """Every gauge, in cores, GiB or devices."""

    def __init__(self, facts: Facts) -> None:
        rows = facts.gauges
        super().__init__(rows.series, rows.time)
        self.names = facts.names.series
        units = np.array([1000 if r == DEVICES else unit_size(r) for _, _, r in self.names])
        unit = units[rows.series]
        self.used, self.capacity = rows.used / unit, rows.capacity / unit
        self.wanted: Floats = rows.wanted / unit

    def of(self, dimension: str) -> list[tuple[int, str, str]]:
        """The number, key and resource of each series, by key."""
        found = [(i, key, r) for i, (kind, key, r) in enumerate(self.names) if kind == dimension]
        return sorted(found, key=lambda each: each[1:])

    def rows_of(self, *dimensions: str) -> Mask:
        return np.array([kind in dimensions for kind, _, _ in self.names], np.bool_)[self.series]

    def share(self, amounts: Floats, window: tuple[int, int]) -> Floats:
        """The mean of the amounts over that of the capacity."""
        return ratio(self.mean(amounts, window), self.mean(self.capacity, window))


def delays(facts: Facts, subject: str) -> Data:
    """The statistics of the waits that ended, and how many did and did not."""
    rows = facts.delays
    own = delays_of(facts, subject)
    ended = own & (rows.end != NEVER)
    measured = ended & (rows.start >= facts.about.window[0])
    found = statistics((rows.end - rows.start)[measured] / SECOND)[0]
    return found | {"placed": int(ended.sum()), "never_placed": int(own.sum() - ended.sum())}


def delays_of(facts: Facts, subject: str) -> Mask:
    return np.array([each == subject for each in facts.names.subjects], np.bool_)[
        facts.delays.subject
    ]
