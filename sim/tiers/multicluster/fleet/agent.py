"""What a member agent reports about its cluster's nodes and pods."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

from sim.engine.api.store import Store
from sim.objects.kinds.node import Node
from sim.objects.pods.pod import Pod
from sim.objects.values.quantity import CPU, MEMORY, ResourceList
from sim.tiers.multicluster.fleet.kinds import PropertyValue, ResourceUsage

_RESOURCES = (CPU, MEMORY)  # GPUs are not reported
_AZURE = "kubernetes.azure.com"
_SIZE, _BETA_SIZE = "node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type"


class Report(NamedTuple):
    properties: dict[str, PropertyValue]
    usage: ResourceUsage


class Agent:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._of_nodes: Report | None = None
        self._requested = dict.fromkeys(_RESOURCES, 0)
        self._counted: dict[Pod, dict[str, int]] = {}
        for pod in store.pods.values():
            self._count(pod)
        store.watch([Node], self._node_changed)
        count = self._count
        store.watch_pods(bound=count, reshaped=lambda pod, _: count(pod), removed=count)

    def report(self) -> Report:
        if self._of_nodes is None:
            self._of_nodes = _describe(list(self._store.all(Node).values()))
        properties, usage = self._of_nodes
        free = {
            name: max(0, usage.allocatable[name] - self._requested[name]) for name in _RESOURCES
        }
        return Report(
            properties, ResourceUsage(usage.capacity, usage.allocatable, ResourceList(free))
        )

    def _node_changed(self, *_: Any) -> None:
        self._of_nodes = None

    def _count(self, pod: Pod) -> None:
        for name, amount in self._counted.pop(pod, {}).items():
            self._requested[name] -= amount
        if pod.node and not pod.gone:
            # Not kube-scheduler's sum: init containers, sidecars and overhead are left out.
            asked = [
                each.resources.limits | each.resources.requests for each in pod.spec.containers
            ]
            self._counted[pod] = {name: sum(a.get(name, 0) for a in asked) for name in _RESOURCES}
            for name, amount in self._counted[pod].items():
                self._requested[name] += amount


def _describe(nodes: list[Node]) -> Report:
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
    return ResourceList({name: sum(each.get(name, 0) for each in amounts) for name in _RESOURCES})
