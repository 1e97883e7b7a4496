"""One pod set's demand on the domains of a flavor, and how many of its pods each could take."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from sim.cluster.state import Cluster
from sim.objects.pods.shape import Shape
from sim.objects.values.quantity import PODS
from sim.tiers.kueue.api.topology_request import TopologyRequest
from sim.tiers.kueue.topology.domains import Domains
from sim.util.arrays import Ints, Mask
from sim.util.jit import lean_kernel


class Demand:
    """So many pods of one shape, which want places by one request.

    A level is an index into the Topology's levels. Without slices, each pod is a slice of the
    lowest level.
    """

    def __init__(
        self,
        cluster: Cluster,
        domains: Domains,
        pod_set: int,
        shape: Shape,
        count: int,
        request: TopologyRequest,
    ) -> None:
        self.domains, self.pod_set, self.count, self.request = domains, pod_set, count, request
        asked = {name: n for name, n in shape.requests.items() if n} | {PODS: 1}
        # A pod's request has a row of the cluster's columns, and a row of amounts.
        self.per_pod: Ints = np.array([[*map(cluster.column, asked)], [*asked.values()]], np.int64)
        self.tolerations = shape.spec.tolerations + domains.spec.tolerations
        self.open: Mask = domains.open_to(shape.node_selector, self.tolerations)
        levels = domains.levels
        lowest = len(levels) - 1
        layers = [(levels.index(each.topology), each.size) for each in request.layers]
        self.slice_level, self.slice_size = layers[0] if layers else (lowest, 1)
        self.slices = count // self.slice_size
        self.level = levels.index(request.level) if request.level else 0 if layers else lowest
        self.in_order = self.level <= self.slice_level and all(
            wider[0] < each[0] for wider, each in pairwise(layers)
        )
        # Below the slice level, a domain takes pods only in multiples of its level's unit.
        self.units = [
            next((size for at, size in layers[1:] if at >= level > self.slice_level), 1)
            for level in range(len(levels))
        ]
        self._by_level: Ints = np.array(
            [(each.stop, unit) for each, unit in zip(domains.of_level, self.units, strict=True)],
            np.int64,
        )
        # For each domain, `count_room` writes how many pods it could take, and how many slices.
        self.room: Ints = np.zeros((2, len(domains.paths)), np.int64)
        self.most = 0  # This is its last answer.

    def count_room(self, used: Ints) -> int:
        """Fill in `room`, and return the most slices that the request could be given."""
        domains = self.domains
        if not self.in_order:
            return -1
        self.most = _count_room(
            domains.capacity,
            used,
            domains.accounts,
            self.open,
            self.per_pod,
            domains.parents,
            self._by_level,
            self.slice_level,
            self.slice_size,
            self.level if self.request.required else -1,
            self.room,
        )
        return self.most


@lean_kernel
def _count_room(
    capacity: Ints,
    used: Ints,
    accounts: Ints,
    is_open: Mask,
    per_pod: Ints,
    parents: Ints,
    by_level: Ints,
    slice_level: int,
    slice_size: int,
    required_level: int,
    room: Ints,
) -> int:
    first_leaf = len(parents) - len(accounts)
    for domain in range(len(parents)):
        room[0, domain] = room[1, domain] = 0
    for leaf in range(len(accounts)):
        pods = 2**31 if is_open[leaf] else 0
        for at in range(per_pod.shape[1]):
            column, amount = per_pod[0, at], per_pod[1, at]
            free = capacity[leaf, column] - used[accounts[leaf], column]
            if free < amount or not pods:
                pods = 0
                break
            pods = min(pods, free // amount)
        room[0, first_leaf + leaf] = pods
    most = 0
    for level in range(len(by_level) - 1, -1, -1):
        unit = by_level[level, 1]
        for domain in range(by_level[level - 1, 0] if level else 0, by_level[level, 0]):
            pods = room[0, domain]
            if not pods:
                continue
            if level == slice_level:
                room[1, domain] = pods // slice_size
            if level == required_level:
                most = max(most, room[1, domain])
            if level:
                room[0, parents[domain]] += pods - pods % unit
                room[1, parents[domain]] += room[1, domain]
            elif required_level < 0:
                most += room[1, domain]
    return most
