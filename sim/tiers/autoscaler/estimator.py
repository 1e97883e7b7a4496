"""The estimate of how many of a group's nodes the pending pods need, by packing them in order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sim.objects.meta import HOSTNAME
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.values.quantity import CPU, MEMORY
from sim.tiers.autoscaler.groups import Template
from sim.tiers.nodes.snapshot import Snapshot


class Option(NamedTuple):
    """An order that would help some pods."""

    template: Template
    nodes: int
    pods: list[Pod]


class NewNodes:
    """The nodes that are added to a snapshot from one template.

    Adding a node has the filters prepared anew, so several are added at once. The spare ones
    show only to a hard spread over hosts, and `one_by_one` is for that.
    """

    def __init__(self, snapshot: Snapshot, template: Template, one_by_one: bool = True) -> None:
        self._snapshot, self._template, self._one_by_one = snapshot, template, one_by_one
        self._added: list[int] = []
        self.rows: list[int] = []

    def add(self) -> int:
        """Add a node with its DaemonSet pods, and return its row."""
        if (count := len(self.rows)) == len(self._added):
            numbers = range(count, count + (1 if self._one_by_one else max(4, count)))
            named = [self._template.expected.named(f"template/{number}") for number in numbers]
            self._added += self._snapshot.add_nodes(named)
        self.rows.append(row := self._added[count])
        self._snapshot.add_daemons(self._template.daemons, row)
        return row


def spreads_over_hosts(shape: Shape) -> bool:
    return any(each.hard and each.topology_key == HOSTNAME for each in shape.spread)


def estimate(
    snapshot: Snapshot, new: NewNodes, template: Template, classes: Sequence[list[Pod]], limit: int
) -> Option:
    """Pack classes of alike pods onto at most `limit` new nodes, of which the first is there."""
    allocatable = template.node.allocatable

    def size(pods: list[Pod]) -> float:
        requests = pods[0].shape.requests
        return sum(requests.get(r, 0) / allocatable[r] for r in (CPU, MEMORY) if allocatable.get(r))

    placed: list[Pod] = []
    used: set[int] = set()
    for pods in sorted(classes, key=size, reverse=True):
        rows, row = np.array(new.rows), -1
        for pod in pods:
            if len(rows) > 1:
                row = snapshot.place(pod, rows, after=row)
                if row < 0:
                    rows = rows[:0]
            if len(rows) <= 1:
                row = _on_newest(snapshot, new, pod)
            if row < 0 and new.rows[-1] in used and len(new.rows) < limit:
                row = snapshot.place(pod, np.array([new.add()]))
            if row < 0:
                break
            placed.append(pod)
            used.add(row)
    return Option(template, len(used.intersection(new.rows)), placed)


def _on_newest(snapshot: Snapshot, new: NewNodes, pod: Pod) -> int:
    """Try the newest node and, if a spread over hosts refuses there, all the others."""
    row = snapshot.place(pod, np.array(new.rows[-1:]))
    if row < 0 and spreads_over_hosts(pod.shape):
        refusal = snapshot.refusal(pod, new.rows[-1])
        if refusal and refusal.plugin == "PodTopologySpread":
            return snapshot.place(pod, np.sort(snapshot.cluster.order))
    return row
