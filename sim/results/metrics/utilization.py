"""Utilization, which is requested over allocatable, and the cost of the nodes.

Where a function takes `of_version` and `count`, they are the group of each version of a node and
the number of groups. Without them, all nodes are one group.
"""

from __future__ import annotations

import numpy as np

from sim.objects.values.duration import NEVER
from sim.objects.values.quantity import unit_size
from sim.results.facts import Facts
from sim.results.metrics.plain import records
from sim.results.metrics.steps import SpanSums, changes, ratio, seconds_within
from sim.results.units import Data
from sim.util.arrays import Floats, Ints, Numbers


class Usage(SpanSums):
    """What is requested and allocatable in each group of nodes, over time.

    The spans are the stints, followed by the versions of the nodes.
    """

    def __init__(self, facts: Facts, of_version: Ints | None = None, count: int = 1) -> None:
        stints, versions = facts.stints, facts.versions
        group = np.zeros_like(versions.node) if of_version is None else of_version
        super().__init__(
            np.concatenate([group[stints.version], group]),
            np.concatenate([stints.start, versions.start]),
            np.concatenate([stints.end, versions.end]),
            count,
        )
        self._facts = facts

    def requested(self, resource: str) -> Numbers:
        """Return how much of a resource the group's pods hold at each row."""
        facts = self._facts
        asked = facts.held(resource)
        return self.levels(np.concatenate([asked, np.zeros_like(facts.versions.node)]))

    def allocatable(self, resource: str) -> Numbers:
        """Return how much of a resource the group's nodes have at each row."""
        facts = self._facts
        return self.levels(
            np.concatenate([np.zeros_like(facts.stints.pod), facts.allocatable(resource)])
        )


def utilization_of_nodes(
    facts: Facts, of_version: Ints | None = None, count: int = 1
) -> list[Data]:
    """Return the statistics of each resource, for each group of nodes."""
    usage = Usage(facts, of_version, count)
    table = UsageTable(facts, usage)
    for resource in facts.names.resources:
        table.add(resource, usage.requested(resource), usage.allocatable(resource))
    return table.groups


def utilization_of_pods(facts: Facts, of_stint: Ints, count: int) -> list[Data]:
    """Return the statistics of each group's requests, over the whole cluster's allocatable."""
    stints, versions = facts.stints, facts.versions
    cluster = SpanSums(np.zeros_like(versions.node), versions.start, versions.end, 1)
    capacity = {name: cluster.levels(facts.allocatable(name)) for name in facts.names.resources}
    # Empty spans give every group a row at each instant at which the cluster changes size.
    resized = cluster.time[changes(*capacity.values())]
    boundaries = np.tile(resized, count)
    spans = SpanSums(
        np.concatenate([of_stint, np.repeat(np.arange(count), len(resized))]),
        np.concatenate([stints.start, boundaries]),
        np.concatenate([stints.end, boundaries]),
        count,
    )
    row = np.searchsorted(cluster.time, spans.time, side="right") - 1
    table = UsageTable(facts, spans)
    for resource, allocatable in capacity.items():
        asked = np.concatenate([facts.held(resource), np.zeros_like(boundaries)])
        table.add(resource, spans.levels(asked), allocatable[row])
    return table.groups


class UsageTable:
    """The utilization of each series in `groups`, collected one resource at a time."""

    def __init__(self, facts: Facts, spans: SpanSums) -> None:
        self._spans, self._window = spans, facts.about.window
        self._in_window = spans.seconds(*self._window)
        self._in_run = spans.seconds(0, facts.about.end)
        self.groups: list[Data] = [{} for _ in spans.first]

    def add(self, resource: str, requested: Numbers, allocatable: Numbers) -> None:
        """Add a resource, given what is requested and allocatable at each row of the spans."""
        spans, unit = self._spans, unit_size(resource)
        final = ratio(requested[spans.last], allocatable[spans.last])
        used, offered = (spans.total(each * self._in_window) for each in (requested, allocatable))
        rows = records(
            allocatable=allocatable[spans.last] / unit,
            mean=ratio(used, offered) if self._window[0] < self._window[1] else final,
            peak=spans.peak(ratio(requested, allocatable), self._window[0]),
            final=final,
            hours=spans.total(requested * self._in_run) / unit / 3600,
        )
        for group, row in zip(self.groups, rows, strict=True):
            group[resource] = row


def costs(facts: Facts, of_version: Ints, count: int) -> list[Data]:
    """Return the cost of each group of nodes, which is None if none of them has a price."""
    versions, about = facts.versions, facts.about
    priced = np.bincount(of_version, ~np.isnan(versions.price), count) > 0

    def cost(hours: Numbers) -> Floats:
        sums = np.bincount(of_version, np.nan_to_num(versions.price) * hours, count)
        # Sums of cents should not fail `cost.per_hour <= 1.9` by a rounding error.
        return np.where(priced, sums.round(9), np.nan)

    return records(
        per_hour=cost(versions.end == NEVER),
        window=cost(seconds_within(versions.start, versions.end, *about.window) / 3600),
        total=cost(seconds_within(versions.start, versions.end, 0, about.end) / 3600),
    )
