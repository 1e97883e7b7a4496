"""Kueue's own account of the room on nodes. It does not ask the scheduler."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from sim.cluster.state import Cluster, padded
from sim.engine.ledger_tables import Codes
from sim.objects.kinds.node import Node
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.tiers.kueue.api.kinds import FlavorSpec
from sim.tiers.kueue.api.topology_request import TopologyRequest
from sim.tiers.kueue.topology.demand import Demand
from sim.tiers.kueue.topology.domains import Domains
from sim.tiers.kueue.topology.places import WorkloadPlaces
from sim.util.arrays import Ints


class Room:
    """What admitted jobs hold of each leaf, and what other pods use of each node.

    A job holds its places whether or not its pods run, so those pods are not counted again. The
    room watches nothing until a flavor has a Topology. `on_growth` is called when a node changes
    or another pod leaves.
    """

    def __init__(self, cluster: Cluster, on_growth: Callable[[], None]) -> None:
        self._cluster, self._store, self._on_growth = cluster, cluster.store, on_growth
        self.levels: Mapping[str, tuple[str, ...]] = {}  # It has the flavors with a Topology.
        self.started = False
        self.accounts: Codes[Hashable] = Codes()
        # Both have a row for each account. The second stands for nodes that no job is placed on.
        self.used: Ints = np.zeros((0, 0), np.int64)
        self.unused: Ints = self.used.copy()
        self.version = 0  # This grows whenever the leaves' capacities change.
        self.plans: dict[Hashable, object] = {}  # `Plan.of` keeps them here until a node changes.
        self._flavors: Mapping[str, FlavorSpec] = {}
        self._domains: dict[str, Domains] = {}
        self._label_epoch = -1
        self._stale = True
        self._by_others: Ints = self.used.copy()  # It has a row for each node.
        self._others: dict[Pod, tuple[int, Ints]] = {}
        self._placed: set[Pod] = set()
        self._closed: set[int] = set()  # These are the rows of cordoned and unready nodes.

    @property
    def has_nodes(self) -> bool:
        """Whether pods need nodes. If they do not, quota alone decides."""
        unlimited = self._store.unlimited
        return bool(self._store.ledger.node_changes) if unlimited is None else not unlimited

    def configure(
        self, flavors: Mapping[str, FlavorSpec], levels: Mapping[str, tuple[str, ...]]
    ) -> None:
        """Take the flavors, and the levels of those that have a Topology."""
        self._flavors, self.levels, self._label_epoch, self._stale = flavors, levels, -1, True
        if levels and not self.started:
            self.started, store = True, self._store
            store.watch([Node], self._node_changed)
            store.watch_pods(bound=self._bound, reshaped=self._reshaped, removed=self._removed)
            for node in store.all(Node).values():
                self._node_changed(None, node)
            for pod in store.pods.values():
                if pod.node:
                    self._bound(pod)

    def add(self, places: WorkloadPlaces, sign: int) -> None:
        """Take a workload's places, or give them back if `sign` is -1."""
        for each in places:
            each.charge(self.used, sign)

    @contextmanager
    def without(self, workloads: Iterable[WorkloadPlaces]) -> Iterator[None]:
        """Give these places back for the length of a `with` block."""
        places = [each for of_workload in workloads for each in of_workload]
        self.add(places, -1)
        yield
        self.add(places, 1)

    def note_placed(self, pod: Pod) -> None:
        """Note that a pod uses one of its job's places."""
        self._placed.add(pod)
        self._forget_other(pod)

    def labels_of(self, pod: Pod) -> Mapping[str, str]:
        """Return the labels of the pod's node, or else those that it selects."""
        return self._cluster.nodes[pod.row].labels if pod.row >= 0 else pod.spec.node_selector

    def demand(
        self, flavor: str, pod_set: int, shape: Shape, count: int, request: TopologyRequest
    ) -> Demand:
        """Return a demand that holds until a node changes. Call `refresh` before counting it."""
        self.refresh()
        demand = Demand(self._cluster, self._domains[flavor], pod_set, shape, count, request)
        self.refresh()  # The pod may ask for a resource that had no column.
        return demand

    def refresh(self) -> None:
        """Bring the trees and their capacities up to date."""
        cluster = self._cluster
        if not self._stale and cluster.allocatable.shape[1] == self.used.shape[1]:
            return
        if self._label_epoch != cluster.label_epoch:
            self._label_epoch = cluster.label_epoch
            self.plans.clear()
            self._domains = {
                name: Domains(cluster, name, self._flavors[name], levels, self.accounts)
                for name, levels in self.levels.items()
            }
        self._stale = False
        self.version += 1
        self._by_others = padded(self._by_others, *cluster.allocatable.shape)
        free = cluster.allocatable - self._by_others
        free[list(self._closed)] = 0
        for domains in self._domains.values():
            domains.set_capacity(free)
        size = len(self.accounts), cluster.allocatable.shape[1]
        self.used, self.unused = padded(self.used, *size), padded(self.unused, *size)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        self._stale = True
        self.plans.clear()
        if new:
            row = self._cluster.row_of[new.name]
            if new.ready and not new.spec.unschedulable:
                self._closed.discard(row)
                self._on_growth()
            else:
                self._closed.add(row)

    def _bound(self, pod: Pod) -> None:
        if pod not in self._placed and pod.row >= 0:
            vector = self._cluster.footprints[pod.shape].vector
            self._by_others = padded(self._by_others, *self._cluster.allocatable.shape)
            self._by_others[pod.row, : len(vector)] += vector
            self._others[pod], self._stale = (pod.row, vector), True

    def _reshaped(self, pod: Pod, old: Shape) -> None:
        if self._forget_other(pod):
            self._bound(pod)
            self._on_growth()

    def _removed(self, pod: Pod) -> None:
        self._placed.discard(pod)
        if self._forget_other(pod):
            self._on_growth()

    def _forget_other(self, pod: Pod) -> bool:
        """Stop counting a pod among the others, and return whether it was one."""
        if counted := self._others.pop(pod, None):
            row, vector = counted
            self._by_others[row, : len(vector)] -= vector
            self._stale = True
        return bool(counted)
