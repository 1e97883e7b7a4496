"""The scheduler's cache of the member clusters, and of the resources that are free in them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from functools import partial

import numpy as np

from sim.cluster.state import Cluster, padded
from sim.engine.ledger import PREEMPTED
from sim.engine.ledger_tables import Codes
from sim.objects.meta import REGION, ZONE
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.values.quantity import PODS
from sim.tiers.multicluster.hub.hub import Hub
from sim.tiers.multicluster.karmada.api import cluster_kind
from sim.tiers.multicluster.karmada.binding import Binding
from sim.tiers.multicluster.karmada.cache.columns import ClusterColumns
from sim.util.arrays import Ints, Mask


class PodRequests:
    """This adds up the requests of a member's pods, whether they are bound or pending.

    The total is what Karmada calls `allocated` plus `allocating`.
    """

    def __init__(self, nodes: Cluster) -> None:
        self.total: defaultdict[str, int] = defaultdict(int)
        self.pods: defaultdict[str, dict[Pod, None]] = defaultdict(dict)  # The key is a workload.
        store = nodes.store
        for pod in store.pods.values():
            self._add(pod)
        store.watch_pods(
            created=self._add,
            reshaped=self._recount,
            terminating=lambda pod: self._recount(pod, pod.shape),
            removed=lambda pod: self._remove(pod, pod.shape),
        )

    def _add(self, pod: Pod) -> None:
        # A victim's room already belongs to its preemptor, and must not be counted twice.
        if pod.outcome != PREEMPTED:
            self.pods[pod.shape.workload][pod] = None
            self._count(pod.shape, 1)

    def _remove(self, pod: Pod, shape: Shape) -> None:
        if pod in (pods := self.pods.get(shape.workload, {})):
            del pods[pod]
            if not pods:
                del self.pods[shape.workload]
            self._count(shape, -1)

    def _count(self, shape: Shape, sign: int) -> None:
        for resource, amount in (shape.requests | {PODS: 1}).items():
            self.total[resource] += sign * amount

    def _recount(self, pod: Pod, shape: Shape) -> None:
        self._remove(pod, shape)
        self._add(pod)


class ClusterCache:
    """The cache has a row for each cluster, and a column for each resource.

    A cluster keeps its row even after it is deleted. The matrices may have spare rows at the
    end.
    """

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self.clusters: list[cluster_kind.Cluster] = []
        self.row_of: dict[str, int] = {}
        self.deleted: set[str] = set()
        self.nodes: dict[int, Cluster] = {}  # Only members with nodes have their row here.
        self.has_nodes: Mask = np.zeros(0, np.bool_)
        self.changes = 0  # This counts the changes to any cluster's object, nodes or pods.
        self.versions: Ints = np.zeros(0, np.int64)  # This counts them for each row.
        self.allocatable: Ints = np.zeros((0, 0), np.int64)
        # In a member with nodes, `used` counts every pod. In any other, it is the reported load.
        self.used = self.allocatable.copy()
        self.held = self.allocatable.copy()  # This is what the bindings' shares take up.
        self._column_of: Codes[str] = Codes()
        self._stale: set[int] = set()
        self._columns: ClusterColumns | None = None

    @property
    def columns(self) -> ClusterColumns:
        """These are the columns of the Cluster objects, which are rebuilt after any change."""
        if self._columns is None:
            self._columns = ClusterColumns(self.clusters, self.deleted)
        return self._columns

    def column(self, resource: str) -> int:
        """Return the resource's column. A new resource replaces the matrices with wider ones."""
        column = self._column_of[resource]
        if column >= self.held.shape[1]:
            self._resize(len(self.held))
        return column

    def rows(self, names: Collection[str]) -> Ints:
        return np.fromiter(map(self.row_of.__getitem__, names), np.int64, len(names))

    def put(self, cluster: cluster_kind.Cluster) -> None:
        """Add or update a cluster, and record it as a member for the results."""
        row = self.row_of.setdefault(cluster.name, len(self.clusters))
        self.clusters[row : row + 1] = [cluster]
        if row >= len(self.held):
            self._resize(2 * row + 8)
        self.deleted.discard(cluster.name)
        self._columns = None
        self._stale.add(row)
        spec, (allocatable, used) = cluster.spec, _reported(cluster)
        fields = {REGION: spec.region, ZONE: ",".join(cluster.zones), "provider": spec.provider}
        labels = cluster.metadata.labels | {key: value for key, value in fields.items() if value}
        self._hub.member(cluster.name).describe(labels, allocatable, used)

    def remove(self, name: str) -> None:
        self.deleted.add(name)
        self._columns = None
        self._hub.member(name).leave()

    def touch(self, name: str) -> None:
        """Note that a member's nodes or pods have changed, for the next `refresh`."""
        if name in self.row_of:
            self._stale.add(self.row_of[name])

    def hold(self, shares: Mapping[str, int], amounts: Mapping[str, int], sign: int) -> None:
        """Add the room that the shares take up, or subtract it if `sign` is -1."""
        # What is held in a member with nodes is never read.
        if any(self.row_of[name] not in self.nodes for name in shares):
            rows, counts = self.rows(shares), np.fromiter(shares.values(), np.int64, len(shares))
            for resource, amount in amounts.items():
                column = self.column(resource)
                self.held[:, column][rows] += sign * amount * counts

    def pods_of(self, binding: Binding, cluster: str) -> list[Pod]:
        """Return the binding's pods in a cluster. A cluster without nodes has none."""
        nodes = self.nodes.get(self.row_of[cluster])
        workload = binding.workload.shapes[0][0].workload
        return list(nodes.part(PodRequests).pods.get(workload, ())) if nodes else []

    def free(self, resource: str) -> Ints:
        """Return how much of the resource is free in each row.

        In a member with nodes, the bindings' replicas are among its pods, so `held` is left out.
        """
        column = self.column(resource)
        held = self.held[:, column]
        held = np.where(self.has_nodes, 0, held) if self.nodes else held
        return self.allocatable[:, column] - self.used[:, column] - held

    def refresh(self) -> None:
        """Work out `allocatable` and `used` again for the clusters that have changed."""
        for row in self._stale:
            cluster = self.clusters[row]
            nodes = self._hub.member(cluster.name).cluster
            if nodes is None:
                allocatable, used = _reported(cluster)
            else:
                self.nodes[row], self.has_nodes[row] = nodes, True
                allocatable = nodes.derived(ClusterCache, partial(_allocatable, nodes))
                used = nodes.part(PodRequests).total
            self.allocatable[row] = self.used[row] = 0
            for resource in (*allocatable, *used):
                column = self.column(resource)
                self.allocatable[row, column] = allocatable.get(resource, 0)
                self.used[row, column] = used.get(resource, 0)
            self.versions[row] += 1
            self.changes += 1
        self._stale.clear()

    def _resize(self, rows: int) -> None:
        width = len(self._column_of)
        self.allocatable = padded(self.allocatable, rows, width)
        self.used = padded(self.used, rows, width)
        self.held = padded(self.held, rows, width)
        self.has_nodes = padded(self.has_nodes, rows)
        self.versions = padded(self.versions, rows)


def free_on_nodes(nodes: Cluster, resource: str) -> Ints:
    """Return how much of the resource is free on each node of one member."""
    column, size = nodes.column_of.get(resource), len(nodes.names)
    if column is None:
        return np.zeros(size, np.int64)
    return nodes.allocatable[:size, column] - nodes.requested[:size, column]


def _reported(cluster: cluster_kind.Cluster) -> tuple[dict[str, int], dict[str, int]]:
    """Return the allocatable and the used amounts in a cluster's resource summary."""
    summary = cluster.status.resource_summary
    used = Counter(summary.allocated.counted())
    used.update(summary.allocating.counted())
    return summary.allocatable.counted(), used


def _allocatable(nodes: Cluster) -> dict[str, int]:
    """Add up what the nodes offer. A column whose name starts with a space is not a resource."""
    totals = nodes.allocatable[nodes.order].sum(0).tolist()
    return {name: totals[column] for name, column in nodes.column_of.items() if name[0] != " "}
