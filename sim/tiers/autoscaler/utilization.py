"""How much of a node its pods request, which decides whether it may be removed."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sim.cluster.state import Cluster, padded
from sim.objects.kinds.node import Node
from sim.objects.meta import MIRROR
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.values.quantity import CPU, GPU, MEMORY
from sim.tiers.autoscaler.flags import Flags
from sim.tiers.autoscaler.groups import gpu_type
from sim.tiers.dra.claims import Claims
from sim.tiers.dra.slices import ResourceSlice
from sim.util.arrays import Floats, Ints, Mask

_RESOURCES = (CPU, MEMORY, GPU)


class PodsOfKind:
    """The pods on nodes whose shapes pass a test, and the sum of their requests on each row."""

    def __init__(self, cluster: Cluster, test: Callable[[Shape], bool]) -> None:
        self._cluster, self.tracks = cluster, test
        self.pods: dict[Pod, None] = {}
        self._sums: Ints = np.zeros((0, len(_RESOURCES)), np.int64)
        cluster.track(self)

    def add_pod(self, pod: Pod, row: int) -> None:
        self.pods[pod] = None
        self.sums[row] += _requests(pod)

    def remove_pod(self, pod: Pod, row: int) -> None:
        del self.pods[pod]
        self.sums[row] -= _requests(pod)

    @property
    def sums(self) -> Ints:
        if len(self._sums) < len(self._cluster.allocatable):
            self._sums = padded(self._sums, len(self._cluster.allocatable))
        return self._sums


def _requests(pod: Pod) -> list[int]:
    return [pod.shape.requests.get(resource, 0) for resource in _RESOURCES]


class Utilization:
    """The utilization of one cluster's nodes under some flags. Call `close` when they change."""

    def __init__(self, cluster: Cluster, flags: Flags, is_strict: bool) -> None:
        """With `is_strict`, as up to 1.34, a node right at the threshold is not below it."""
        self._cluster, self._flags, self._is_strict = cluster, flags, is_strict
        self._has_gpus: Mask = np.zeros(0, np.bool_)
        cutoff = flags.expendable_pods_priority_cutoff
        self.expendable = PodsOfKind(cluster, lambda shape: shape.priority < cutoff)
        self._ignored = PodsOfKind(
            cluster, lambda shape: shape.priority >= cutoff and self._is_ignored(shape)
        )
        for node in cluster.store.all(Node).values():
            self.node_changed(node)

    def close(self) -> None:
        self._cluster.untrack(self.expendable)
        self._cluster.untrack(self._ignored)

    def node_changed(self, node: Node) -> None:
        self._has_gpus = padded(self._has_gpus, len(self._cluster.allocatable))
        has_gpus = gpu_type(node) is not None or node.allocatable.get(GPU, 0) > 0
        self._has_gpus[self._cluster.row_of[node.name]] = has_gpus

    def are_low(self, rows: Ints, overdue: list[Pod]) -> Mask:
        shares, thresholds = self.of(rows, overdue)
        return shares < thresholds if self._is_strict else shares <= thresholds

    def of(self, rows: Ints, overdue: list[Pod]) -> tuple[Floats, Floats]:
        """Return each row's utilization and threshold, without the pods that are overdue to end."""
        cluster, flags = self._cluster, self._flags
        cells = rows[:, None], [cluster.column_of.get(name, 0) for name in _RESOURCES]
        requested, allocatable = cluster.requested[cells], cluster.allocatable[cells]
        if self.expendable.pods:
            requested -= self.expendable.sums[rows]
        if self._ignored.pods:
            ignored = self._ignored.sums[rows]
            requested, allocatable = requested - ignored, allocatable - ignored
        for pod in overdue:
            if pod not in self.expendable.pods and pod not in self._ignored.pods:
                requested[rows == pod.row] -= _requests(pod)
        by_resource, has_gpus = requested / np.maximum(allocatable, 1), self._has_gpus[rows]
        of_gpus = by_resource[:, 2] * (GPU in cluster.column_of)
        shares = np.where(has_gpus, of_gpus, np.maximum(by_resource[:, 0], by_resource[:, 1]))
        if cluster.store.all(ResourceSlice):
            self._count_devices(rows, shares)
        thresholds = (
            flags.scale_down_gpu_utilization_threshold,
            flags.scale_down_utilization_threshold,
        )
        return shares, np.where(has_gpus, *thresholds)

    def _count_devices(self, rows: Ints, shares: Floats) -> None:
        """Give a node with devices of its own the share that is in use of its busiest pool."""
        inventory = self._cluster.part(Claims).inventory
        inventory.refresh()
        for at, row in enumerate(rows.tolist()):
            pools = (
                [device for device, _ in visible.devices if device.node_selection.node_name]
                for visible in inventory.visible_pools[row]
            )
            used = [
                sum(device.identity in inventory.uses for device in devices) / len(devices)
                for devices in pools
                if devices
            ]
            if used and not self._has_gpus[row]:
                shares[at] = max(used)

    def _is_ignored(self, shape: Shape) -> bool:
        owner, flags = shape.template.owner, self._flags
        if owner and owner.kind == "DaemonSet":
            return flags.ignore_daemonsets_utilization
        return flags.ignore_mirror_pods_utilization and MIRROR in shape.template.annotations
