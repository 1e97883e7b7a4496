"""What Fleet's member agent reports about the nodes and pods of its cluster.

It follows Fleet's `pkg/propertyprovider/azure/`.
"""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from sim.engine.api.store import Store
from sim.objects.kinds.node import Node
from sim.objects.pods.pod import Pod
from sim.objects.values.quantity import CPU, MEMORY, ResourceList
from sim.tiers.multicluster.fleet.api.kinds import PropertyValue, ResourceUsage

_RESOURCES = (CPU, MEMORY)  # Fleet's agent does not report GPUs.
_AZURE = "kubernetes.azure.com"
_SIZE, _BETA_SIZE = "node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type"


class Report(NamedTuple):
    """A report holds what one heartbeat tells the hub about a member."""

    properties: dict[str, PropertyValue]
    usage: ResourceUsage


class MemberAgent:
    """The agent watches one member's nodes and pods, so that a report is cheap to make."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._node_report: Report | None = None
        self._requested = dict.fromkeys(_RESOURCES, 0)
        self._requests_by_pod: dict[Pod, dict[str, int]] = {}
        for pod in store.pods.values():
            self._count(pod)
        store.watch([Node], self._node_changed)
        count = self._count
        store.watch_pods(bound=count, reshaped=lambda pod, _: count(pod), removed=count)

    def report(self) -> Report:
        """Return the member's properties and resource usage as they are now."""
        if self._node_report is None:
            self._node_report = _report_on_nodes(list(self._store.all(Node).values()))
        properties, usage = self._node_report
        free = {
            name: max(0, usage.allocatable[name] - self._requested[name]) for name in _RESOURCES
        }
        return Report(
            properties, ResourceUsage(usage.capacity, usage.allocatable, ResourceList(free))
        )

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        self._node_report = None

    def _count(self, pod: Pod) -> None:
        """Bring the pod's part of the requested totals up to date."""
        for name, amount in self._requests_by_pod.pop(pod, {}).items():
            self._requested[name] -= amount
        if pod.node and not pod.gone:
            # Unlike kube-scheduler, the agent leaves out init containers, sidecars and overhead.
            containers = [
                container.resources.limits | container.resources.requests
                for container in pod.spec.containers
            ]
            self._requests_by_pod[pod] = {
                name: sum(requests.get(name, 0) for requests in containers) for name in _RESOURCES
            }
            for name, amount in self._requests_by_pod[pod].items():
                self._requested[name] += amount


def _report_on_nodes(nodes: list[Node]) -> Report:
    """Return the part of a report that depends only on the nodes."""
    capacity = _total([node.status.capacity or node.status.allocatable for node in nodes])
    allocatable = _total([node.status.allocatable or node.status.capacity for node in nodes])
    sizes = Counter(n.labels.get(_BETA_SIZE) or n.labels.get(_SIZE) or "undefined" for n in nodes)
    values = {"kubernetes-fleet.io/node-count": str(len(nodes))}
    values |= {f"{_AZURE}/vm-sizes/{size}/count": str(count) for size, count in sizes.items()}
    prices = [node.price for node in nodes if node.price is not None]
    if len(prices) == len(nodes):
        for name, units in (
            ("per-cpu-core-cost", capacity[CPU] / 1000),
            ("per-gb-memory-cost", capacity[MEMORY] / 1000 / 2**30),
        ):
            if units:
                values[f"{_AZURE}/{name}"] = f"{sum(prices) / units:.3f}"
    properties = {name: PropertyValue(value) for name, value in values.items()}
    return Report(properties, ResourceUsage(capacity, allocatable))


def _total(amounts: list[ResourceList]) -> ResourceList:
    return ResourceList(
        {name: sum(resources.get(name, 0) for resources in amounts) for name in _RESOURCES}
    )
