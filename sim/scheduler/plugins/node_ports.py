"""NodePorts keeps two pods from using the same host port.

It follows `pkg/scheduler/framework/plugins/nodeports/`.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from sim.cluster.state import Cluster, padded
from sim.cluster.view import Nodes
from sim.engine.plugins import trusted
from sim.objects.kinds.node import Node
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import ANY_ADDRESS, HostPort, Shape
from sim.scheduler.framework.interface import SKIP, UNSCHEDULABLE, BuiltIn, Reads, Skip
from sim.util.arrays import Ints, Mask


def ports_clash(one: HostPort, other: HostPort) -> bool:
    return one[:2] == other[:2] and (
        one.address == other.address or ANY_ADDRESS in (one.address, other.address)
    )


class _UsedPorts:
    """The host ports that are in use on each node.

    As upstream, they are a set and not a count: if two pods hold one port, either frees it.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        # Under each port number are its ports, each with a flag for the rows that hold it.
        self._held: dict[int, dict[HostPort, Mask]] = {}
        cluster.track(self)

    def tracks(self, shape: Shape) -> bool:
        return bool(shape.ports)

    def add_pod(self, pod: Pod, row: int) -> None:
        for port in pod.shape.ports:
            self.column(port)[row] = True

    def remove_pod(self, pod: Pod, row: int) -> None:
        for port in pod.shape.ports:
            self.column(port)[row] = False

    def clashing(self, wanted: HostPort) -> list[HostPort]:
        return [port for port in self._held.get(wanted.port, ()) if ports_clash(wanted, port)]

    def column(self, port: HostPort) -> Mask:
        columns, size = self._held.setdefault(port.port, {}), len(self._cluster.allocatable)
        if port not in columns or len(columns[port]) < size:
            columns[port] = padded(columns.get(port, np.zeros(0, np.bool_)), size)
        return columns[port]


@dataclass(frozen=True)
class _Holds:
    """`_Holds` is a weight for `WhatIf.change` that is 1 for a placed pod which holds this port."""

    port: HostPort

    def __call__(self, pod: Pod) -> int:
        return pod.row >= 0 and self.port in pod.shape.ports


class _Wanted:
    def __init__(self, ports: tuple[HostPort, ...]) -> None:
        self.ports = ports

    def clashes_with_shape(self, shape: Shape) -> bool:
        return any(ports_clash(wanted, held) for wanted in self.ports for held in shape.ports)

    def clashes_with(self, pod: Pod) -> int:
        return self.clashes_with_shape(pod.shape)

    def clashes_now(self, pod: Pod) -> int:
        return pod.row >= 0 and self.clashes_with(pod)


@trusted
class NodePorts(BuiltIn):
    """This plugin refuses a node on which one of the pod's host ports is taken."""

    reads = Reads.NODE_PODS
    reasons = ("node(s) didn't have free ports for the requested pod ports",)
    idle_points = ("preFilter",)

    def prepare(self, pod: Pod) -> _Wanted | Skip:
        return _Wanted(pod.shape.ports) if pod.shape.ports else SKIP

    def wakes(self, state: _Wanted, other: Shape, arrived: bool) -> bool:
        return not arrived and state.clashes_with_shape(other)

    def wakes_on_node(self, state: _Wanted, old: Node | None, new: Node | None) -> bool:
        return old is None

    def sign(self, shape: Shape) -> Hashable:
        return frozenset(shape.ports)

    def filter(self, pod: Pod, nodes: Nodes, state: _Wanted) -> Ints:
        used, rows, what_if = nodes.cluster.part(_UsedPorts), nodes.rows, nodes.what_if
        clashes = np.zeros(len(rows), np.bool_)
        # The what-if's pods are all taken off first; then those that it keeps or adds count.
        every = what_if.with_signs(np.ones_like(what_if.signs)) if what_if else None
        for port in [port for wanted in state.ports for port in used.clashing(wanted)]:
            held = used.column(port)[rows]
            if every:
                held &= every.change(_Holds(port))[rows] == 0
            clashes |= held
        if every:
            clashes |= every.change(state.clashes_now)[rows] + nodes.change(state.clashes_with) > 0
        return clashes * UNSCHEDULABLE
