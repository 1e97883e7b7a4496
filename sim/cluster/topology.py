"""The pods that a selector picks are counted by topology domain as they come and go."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

import numpy as np

from sim.cluster.state import Cluster
from sim.objects.pods.label_index import PodIndex, SelectorIndex
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import PodFilter, Shape
from sim.util.arrays import Ints, Mask
from sim.util.memo import Memo

MISSING = -1
_MOST_CELLS = 2**25


class Domains:
    """The values of one node label, numbered from 0 over the nodes that count."""

    def __init__(self, cluster: Cluster, key: str | None, eligible: Mask | None = None) -> None:
        """With no key, each node is a domain. Only the `eligible` nodes count."""
        column = cluster.columns.names if key is None else cluster.columns.label(key)
        missing = column.among([None])
        counted = (cluster.position >= 0) & ~missing
        if eligible is not None:
            counted &= eligible
        nodes_by_code = np.bincount(column.codes[counted])
        codes = nodes_by_code.nonzero()[0]
        self.nodes: Ints = nodes_by_code[codes]  # So many nodes count in each domain.
        self.size = len(codes)
        numbers = np.full(len(column.code_of), self.size, np.int64)
        numbers[codes] = np.arange(self.size)
        # A row's domain is `size` if no node of that domain counts, and MISSING without the label.
        self.of: Ints = np.where(missing, MISSING, numbers[column.codes])
        self.counted: Mask = counted
        self.counted_in = np.where(counted, self.of, MISSING).data


class DomainCounts:
    """A count of pods for each domain.

    Two more cells at the end stay 0, so that every entry of `Domains.of` is a valid index.
    """

    def __init__(self, domains: Domains, rows: Iterable[int] = ()) -> None:
        self.domains = domains
        self.counts: Ints = np.zeros(domains.size + 2, np.int64)
        self.total = 0
        self._cells = self.counts.data
        for row in rows:
            self.add(row, 1)

    def add(self, row: int, amount: int) -> None:
        domain = self.domains.counted_in[row]
        if domain != MISSING:
            self._cells[domain] += amount
            self.total += amount


class _CountKey(NamedTuple):
    filters: tuple[PodFilter, ...]
    domains: Domains
    terminating: bool


class Topology:
    """A cluster's domains and counts, which plugins share.

    Each is made when it is first asked for, and lasts until nodes or their labels change.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._placed = PodIndex()
        self._reset()
        cluster.track(self)

    def domains(
        self, key: str | None, rule: Hashable = None, eligible: Callable[[], Mask] | None = None
    ) -> Domains:
        """Return the domains of a label. `rule` is the cache key for what `eligible` returns."""
        self._refresh()
        if (key, rule) not in self._domains:
            mask = eligible() if eligible else None
            self._domains[key, rule] = Domains(self._cluster, key, mask)
            self._cells += 3 * len(self._cluster.names)
        return self._domains[key, rule]

    def domain_counts(
        self, filters: tuple[PodFilter, ...], domains: Domains, terminating: bool
    ) -> DomainCounts:
        """Return live counts of the pods that all the filters pick.

        `terminating` says whether pods in their grace period count.
        """
        key = _CountKey(filters, domains, terminating)
        if key not in self._counts:
            rows = [
                pod.row
                for shape in self._placed.candidates(filters[0])
                if self.picks(filters, shape)
                for pod in self._placed.pods_of[shape]
                if terminating or not pod.terminating
            ]
            self._counts[key] = DomainCounts(domains, rows)
            self._keys.add(key, filters[0])
            self._counts_for.clear()
            self._cells += domains.size + 128
        return self._counts[key]

    def picks(self, filters: Iterable[PodFilter], shape: Shape) -> bool:
        """Return whether every one of the filters picks pods of this shape."""
        for pod_filter in filters:
            labels = (
                self._cluster.namespace_labels(shape.namespace)
                if pod_filter.namespace_selector
                else {}
            )
            if not pod_filter.picks(shape, labels):
                return False
        return True

    def tracks(self, shape: Shape) -> bool:
        return True

    def add_pod(self, pod: Pod, row: int) -> None:
        self._placed.add(pod, pod.shape.resized_from or pod.shape)
        self._count(pod, row, 1)
        if self._cells > _MOST_CELLS:
            # This happens between cycles, so no cycle is left with counts that are out of date.
            self._cluster.invalidate()

    def remove_pod(self, pod: Pod, row: int) -> None:
        self._placed.remove(pod, pod.shape.resized_from or pod.shape)
        self._count(pod, row, -1)

    def _count(self, pod: Pod, row: int, amount: int) -> None:
        if self._epoch != self._cluster.label_epoch:
            self._reset()
        for domain_counts, terminating in self._counts_for[pod.shape.resized_from or pod.shape]:
            if terminating or not pod.terminating:
                domain_counts.add(row, amount)

    def _counts_including(self, shape: Shape) -> list[tuple[DomainCounts, bool]]:
        return [
            (self._counts[key], key.terminating)
            for key in self._keys.candidates(shape)
            if self.picks(key.filters, shape)
        ]

    def _refresh(self) -> None:
        if self._epoch != self._cluster.label_epoch:
            self._reset()

    def _reset(self) -> None:
        self._epoch = self._cluster.label_epoch
        self._cells = 0
        self._domains: dict[Hashable, Domains] = {}
        self._counts: dict[_CountKey, DomainCounts] = {}
        self._keys: SelectorIndex[_CountKey] = SelectorIndex()
        self._counts_for = Memo(self._counts_including)
