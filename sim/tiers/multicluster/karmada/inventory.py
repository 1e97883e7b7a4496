"""The member clusters as rows, and their room as columns."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

import numpy as np

from sim.cluster.state import Cluster as NodeCluster
from sim.cluster.state import padded
from sim.engine.ledger import PREEMPTED, Codes
from sim.objects.meta import REGION, ZONE
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.values.quantity import PODS
from sim.tiers.multicluster.hub.hub import Hub
from sim.tiers.multicluster.karmada.binding import Binding
from sim.tiers.multicluster.karmada.cluster import Cluster
from sim.tiers.multicluster.karmada.columns import ClusterColumns
from sim.util.arrays import Ints, Mask


class Demand:
    """What a member's pods request, bound or pending: `allocated` plus `allocating`."""

    def __init__(self, nodes: NodeCluster) -> None:
        self.total: Counter[str] = Counter()
        self.pods: defaultdict[str, dict[Pod, None]] = defaultdict(dict)  # by workload
        store = nodes.store
        for pod in store.pods.values():
            self._add(pod)
        store.watch_pods(
            created=self._add,
            reshaped=self._again,
            terminating=lambda pod: self._again(pod, pod.shape),
            removed=lambda pod: self._remove(pod, pod.shape),
        )

    def _add(self, pod: Pod) -> None:
        # A victim's room is its preemptor's already, and would be counted twice.
        if pod.outcome != PREEMPTED:
            self.pods[pod.shape.workload][pod] = None
            self.total.update(pod.shape.requests | {PODS: 1})

    def _remove(self, pod: Pod, shape: Shape) -> None:
        if pod in self.pods[shape.workload]:
            del self.pods[shape.workload][pod]
            self.total.subtract(shape.requests | {PODS: 1})

    def _again(self, pod: Pod, shape: Shape) -> None:
        self._remove(pod, shape)
        self._add(pod)


class Inventory:
    """A cluster keeps its row for good, even while it is deleted. Matrices may have spare rows."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self.clusters: list[Cluster] = []
        self.row_of: dict[str, int] = {}
        self.deleted: set[str] = set()
        self.nodes: dict[int, NodeCluster] = {}  # of the members that have any, by row
        self.has_nodes: Mask = np.zeros(0, np.bool_)
        self.changes = 0  # to any row's object, nodes or pods
        self.versions: Ints = np.zeros(0, np.int64)  # the same, for each row
        self.allocatable: Ints = np.zeros((0, 0), np.int64)
        self.used = self.allocatable.copy()  # foreign load; in a member with nodes, every pod
        self.held = self.allocatable.copy()  # by bindings
        self._column_of: Codes[str] = Codes()
        self._stale: set[int] = set()
        self._columns: ClusterColumns | None = None

    @property
    def columns(self) -> ClusterColumns:
        if self._columns is None:
            self._columns = ClusterColumns(self.clusters, self.deleted)
        return self._columns

    def column(self, resource: str) -> int:
        column = self._column_of[resource]
        if column >= self.held.shape[1]:
            self._resize(len(self.held))
        return column

    def rows(self, names: Collection[str]) -> Ints:
        return np.fromiter(map(self.row_of.__getitem__, names), np.int64, len(names))

    def put(self, cluster: Cluster) -> None:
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
        if name in self.row_of:
            self._stale.add(self.row_of[name])

    def hold(self, shares: Mapping[str, int], amounts: Mapping[str, int], sign: int) -> None:
        if shares:
            rows, counts = self.rows(shares), np.fromiter(shares.values(), np.int64, len(shares))
            for resource, amount in amounts.items():
                column = self.column(resource)
                self.held[:, column][rows] += sign * amount * counts

    def pods_of(self, binding: Binding, cluster: str) -> list[Pod]:
        nodes = self.nodes.get(self.row_of[cluster])
        workload = binding.requirements.pod.shape.workload
        return list(nodes.part(Demand).pods.get(workload, ())) if nodes else []

    def free(self, resource: str) -> Ints:
        """By row. Where there are nodes, what bindings hold is among the pods."""
        column = self.column(resource)
        held = self.held[:, column]
        held = np.where(self.has_nodes, 0, held) if self.nodes else held
        return self.allocatable[:, column] - self.used[:, column] - held

    def refresh(self) -> None:
        """Bring the summaries up to date."""
        for row in self._stale:
            cluster = self.clusters[row]
            nodes = self._hub.member(cluster.name).cluster
            allocatable, used = _reported(cluster)
            if nodes is not None:
                self.nodes[row], self.has_nodes[row] = nodes, True
                allocatable = nodes.derived(Inventory, lambda: _allocatable(nodes))  # noqa: B023
                used = nodes.part(Demand).total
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


def free_on_nodes(nodes: NodeCluster, resource: str) -> Ints:
    """By the member's own rows."""
    column, size = nodes.column_of.get(resource), len(nodes.names)
    if column is None:
        return np.zeros(size, np.int64)
    return nodes.allocatable[:size, column] - nodes.requested[:size, column]


def _reported(cluster: Cluster) -> tuple[dict[str, int], dict[str, int]]:
    summary = cluster.status.resource_summary
    used = Counter(summary.allocated.counted())
    used.update(summary.allocating.counted())
    return summary.allocatable.counted(), used


def _allocatable(nodes: NodeCluster) -> dict[str, int]:
    totals = nodes.allocatable[nodes.order].sum(0).tolist()
    return {name: totals[column] for name, column in nodes.column_of.items() if name[0] != " "}
