"""The room that would be freed if some shares were evicted, for trials of preemption."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sim.objects.pods.pod import Pod
from sim.objects.values.quantity import PODS
from sim.tiers.multicluster.karmada.binding import Binding
from sim.tiers.multicluster.karmada.cache.cache import ClusterCache
from sim.util.arrays import Ints


class Share(NamedTuple):
    """A share is all the replicas that one binding has in one cluster."""

    binding: Binding
    cluster: str
    pods: Sequence[Pod]  # This is empty unless the cluster has nodes.


class FreedRoom:
    """This adds up the room of the shares that are taken out of a trial.

    At first all the shares are taken out. Nothing in the cache is changed.
    """

    def __init__(self, cache: ClusterCache, shares: list[Share]) -> None:
        self._cache, self._shares = cache, shares
        self._rows = cache.rows([share.cluster for share in shares])
        self._with_nodes = np.flatnonzero(cache.has_nodes[self._rows])
        self._taken_out = np.zeros(len(shares), np.bool_)
        self._amounts: dict[str, Ints] = {}
        self._on_nodes: defaultdict[str, dict[int, Ints]] = defaultdict(dict)
        self.take_out(0, len(shares))

    @property
    def victims(self) -> list[Share]:
        """These are the shares that are taken out now."""
        return [self._shares[index] for index in np.flatnonzero(self._taken_out)]

    def take_out(self, start: int, stop: int) -> None:
        """Count the room of the shares from `start` up to `stop` as free."""
        self._move(start, stop, 1)

    def put_back(self, start: int, stop: int) -> None:
        """Count the room of the shares from `start` up to `stop` as taken again."""
        self._move(start, stop, -1)

    def in_summary(self, resource: str) -> Ints:
        """Return how much of the resource is freed in each row of the cache."""
        if resource not in self._amounts:
            amounts = [self._amount(share, resource) for share in self._shares]
            self._amounts[resource] = np.array(amounts, np.int64)
        freed = np.zeros(len(self._cache.held), np.int64)
        np.add.at(freed, self._rows, self._amounts[resource] * self._taken_out)
        return freed

    def on_nodes(self, resource: str) -> dict[int, Ints]:
        """Return how much of the resource is freed on each node, by the row of its cluster."""
        return self._on_nodes[resource]

    def _amount(self, share: Share, resource: str) -> int:
        binding, cluster, pods = share
        if self._cache.row_of[cluster] not in self._cache.nodes:
            return binding.shares[cluster] * binding.requirements.amounts.get(resource, 0)
        if resource == PODS:
            return len(pods)
        return sum(pod.shape.requests.get(resource, 0) for pod in pods)

    def _move(self, start: int, stop: int, sign: int) -> None:
        self._taken_out[start:stop] = sign > 0
        first, last = self._with_nodes.searchsorted([start, stop])
        for index in self._with_nodes[first:last].tolist():
            row = int(self._rows[index])
            size = len(self._cache.nodes[row].names)
            for pod in self._shares[index].pods:
                if pod.row < 0:  # A pending pod frees nothing on any node.
                    continue
                for resource, amount in (pod.shape.requests | {PODS: 1}).items():
                    freed = self._on_nodes[resource]
                    if row not in freed:
                        freed[row] = np.zeros(size, np.int64)
                    freed[row][pod.row] += sign * amount
