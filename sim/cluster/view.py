"""Plugins see nodes through these views, either as the nodes are or as they would be."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.cluster.gpus import SharedGpus
from sim.cluster.state import Cluster, NodeDevices
from sim.cluster.what_if import WhatIf
from sim.objects.decoding import Labels
from sim.objects.pods.pod import Amounts, Pod
from sim.objects.values.quantity import CPU, MEMORY, PODS, scale
from sim.objects.values.taints import Taint
from sim.util.arrays import Ints

_OfDevices = Callable[[NodeDevices, str], float]


def _allocatable(devices: NodeDevices, name: str) -> float:
    return devices.allocatable[name]


def _requested(devices: NodeDevices, name: str) -> float:
    return devices.allocatable[name] - devices.free[name]


def _free(devices: NodeDevices, name: str) -> float:
    return devices.free[name]


class Columns:
    """A map from a resource to an array of cores, bytes or devices (0 where absent)."""

    def __init__(
        self, nodes: Nodes, cells: Callable[[int], Ints], of_devices: _OfDevices | None = None
    ) -> None:
        self._nodes = nodes
        self._cells = cells
        self._of_devices = of_devices

    def __getitem__(self, resource: str) -> NDArray[np.float64]:
        nodes, of_devices = self._nodes, self._of_devices
        column = nodes.cluster.column_of.get(resource)
        amounts = np.zeros(len(nodes)) if column is None else self._cells(column) / scale(resource)
        devices_of = nodes.cluster.devices_of
        if of_devices and devices_of and resource not in (CPU, MEMORY, PODS):
            if column is not None:
                # Where devices serve a pod's request, it must not be counted twice.
                amounts *= nodes.cluster.allocatable[nodes.rows, column] > 0
            amounts += [of_devices(each, resource) for each in devices_of(nodes.rows.tolist())]
        return amounts


class Nodes:
    """`Nodes` is a read-only view of some nodes, with one array entry for each.

    Under a what-if, each node sees only the changes to itself, so many nodes can be tried at
    once.
    """

    __slots__ = ("cluster", "rows", "used", "what_if")

    def __init__(self, cluster: Cluster, rows: Ints, what_if: WhatIf | None = None) -> None:
        self.cluster = cluster
        self.rows = rows
        self.what_if = what_if
        # It is indexed by row.
        self.used = cluster.requested if what_if is None else what_if.requested

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[NodeInfo]:
        return (NodeInfo(self, row) for row in self.rows.tolist())

    @property
    def names(self) -> NDArray[Any]:
        names = self.cluster.from_labels("names", lambda: np.array(self.cluster.names, object))
        return names[self.rows]

    @property
    def allocatable(self) -> Columns:
        return Columns(
            self, lambda column: self.cluster.allocatable[self.rows, column], _allocatable
        )

    @property
    def requested(self) -> Columns:
        return Columns(self, lambda column: self.used[self.rows, column], _requested)

    @property
    def free(self) -> Columns:
        rows, allocatable = self.rows, self.cluster.allocatable
        return Columns(
            self, lambda column: allocatable[rows, column] - self.used[rows, column], _free
        )

    @property
    def terminating(self) -> Columns:
        """The part of `requested` that belongs to pods in their grace period."""
        return Columns(self, lambda column: self.cluster.terminating[self.rows, column])

    @property
    def gpus(self) -> Ints:
        """The thousandths that are free on each GPU, as [node, GPU]. A missing GPU has 0."""
        free = self.cluster.part(SharedGpus).free(self.rows, self.used, self.what_if)
        if self.cluster.devices_of:
            for i, each in enumerate(self.cluster.devices_of(self.rows.tolist())):
                if each.gpus and not free[i].any():
                    if (more := len(each.gpus) - free.shape[1]) > 0:
                        free = np.pad(free, ((0, 0), (0, more)))
                    free[i, : len(each.gpus)] = each.gpus
        return free

    def label(self, key: str) -> NDArray[Any]:
        """Return each node's value of the label, or None where it has none."""
        column = self.cluster.columns.label(key)
        return np.array(list(column.code_of), object)[column.codes[self.rows]]

    def change(self, weigh: Callable[[Pod], int]) -> Ints | int:
        """Return what the what-if adds to each node's sum of `weigh` over its pods.

        A plugin that keeps a column of its own adds this to it, and so takes part in preemption.
        """
        return 0 if self.what_if is None else self.what_if.change(weigh)[self.rows]


@dataclass
class NodeInfo:
    """A `NodeInfo` is one node of a `Nodes` view, with plain values instead of arrays."""

    _view: Nodes
    row: int

    @property
    def name(self) -> str:
        return self._view.cluster.names[self.row]

    @property
    def labels(self) -> Labels:
        return self._view.cluster.nodes[self.row].labels

    @property
    def taints(self) -> tuple[Taint, ...]:
        return self._view.cluster.nodes[self.row].spec.taints

    @cached_property
    def allocatable(self) -> Amounts:
        return self._amounts(self._view.cluster.allocatable[self.row], _allocatable)

    @cached_property
    def requested(self) -> Amounts:
        return self._amounts(self._view.used[self.row], _requested)

    @cached_property
    def free(self) -> Amounts:
        return self._amounts(
            self._view.cluster.allocatable[self.row] - self._view.used[self.row], _free
        )

    @property
    def gpus(self) -> Ints:
        view = self._view
        return Nodes(view.cluster, np.array([self.row]), view.what_if).gpus.reshape(-1)

    @cached_property
    def pods(self) -> list[Pod]:
        pods, what_if = self._view.cluster.pods_on[self.row], self._view.what_if
        return what_if.applied_to(pods, self.row) if what_if else list(pods)

    def _amounts(self, cells: Ints, of_devices: _OfDevices) -> Amounts:
        cluster = self._view.cluster
        values, columns = cells.tolist(), cluster.column_of.items()
        amounts = Amounts({r: values[at] / scale(r) for r, at in columns if not r.startswith(" ")})
        for devices in cluster.devices_of([self.row]) if cluster.devices_of else ():
            for name in devices.allocatable:
                own = name in amounts and cluster.allocatable[self.row, cluster.column_of[name]]
                amounts[name] = (amounts[name] if own else 0) + of_devices(devices, name)
        return amounts
