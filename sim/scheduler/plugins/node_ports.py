from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.cluster.state import Cluster, padded
from sim.cluster.view import Nodes
from sim.objects.node_columns import Ints
from sim.objects.pod import Pod
from sim.objects.shape import ANY_ADDRESS, HostPort, Shape
from sim.scheduler.interface import SKIP, UNSCHEDULABLE, Plugin, Reads


def _clash(one: HostPort, other: HostPort) -> bool:
    return one[:2] == other[:2] and (
        one.address == other.address or ANY_ADDRESS in (one.address, other.address)
    )


class _UsedPorts:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        # For each number, how many pods of each row hold each port that has it.
        self._holders: dict[int, dict[HostPort, NDArray[np.int32]]] = {}
        cluster.track(self)

    def tracks(self, shape: Shape) -> bool:
        return bool(shape.ports)

    def add_pod(self, pod: Pod, row: int) -> None:
        for port in pod.shape.ports:
            self._column(port)[row] += 1

    def remove_pod(self, pod: Pod, row: int) -> None:
        for port in pod.shape.ports:
            self._column(port)[row] -= 1

    def clashes(self, wanted: HostPort, rows: Ints) -> Ints:
        held = [port for port in self._holders.get(wanted.port, ()) if _clash(wanted, port)]
        clashes = np.zeros(len(rows), np.int64)
        for port in held:
            clashes += self._column(port)[rows]
        return clashes

    def _column(self, port: HostPort) -> NDArray[np.int32]:
        columns, size = self._holders.setdefault(port.port, {}), len(self._cluster.allocatable)
        if port not in columns or len(columns[port]) < size:
            columns[port] = padded(columns.get(port, np.zeros(0, np.int32)), size)
        return columns[port]


class _Wanted:
    def __init__(self, ports: tuple[HostPort, ...]) -> None:
        self.ports = ports

    def clashes_with(self, pod: Pod) -> int:
        return sum(_clash(mine, theirs) for mine in self.ports for theirs in pod.shape.ports)


class NodePorts(Plugin):
    reads = Reads.NODE_PODS
    reasons = ("node(s) didn't have free ports for the requested pod ports",)
    idle_points = ("preFilter",)

    def prepare(self, pod: Pod) -> Any:
        return _Wanted(pod.shape.ports) if pod.shape.ports else SKIP

    def filter(self, pod: Pod, nodes: Nodes, state: _Wanted) -> Ints:
        used, clashes = nodes.cluster.part(_UsedPorts), nodes.change(state.clashes_with)
        for port in state.ports:
            clashes = clashes + used.clashes(port, nodes.rows)
        return np.where(clashes, UNSCHEDULABLE, 0)
