"""Workload-aware preemption, which makes room for a whole group anywhere in the cluster.

It follows `pkg/scheduler/framework/preemption/podgrouppreemption.go`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from sim.cluster.state import Cluster
from sim.objects.pods.pod import Pod
from sim.scheduler.groups.attempt import GroupPlacer
from sim.scheduler.groups.members import Group
from sim.scheduler.plugins.preemption.victims import Budgets

Unit = dict[Pod, int]  # These pods are evicted all together or not at all. Each has its row.
GroupOf = Callable[[Pod], Group | None]


def with_their_groups(victims: Iterable[Pod], group_of: GroupOf) -> list[Pod]:
    """Add to some victims the other placed pods of the groups that are only evicted whole."""
    found: dict[Pod, None] = {}
    for victim in victims:
        group = _evicted_with(victim, group_of)
        found |= group.pods if group else {victim: None}
    return [pod for pod in found if pod.row >= 0]


def preempt(
    placer: GroupPlacer, pods: Sequence[Pod], needed: int, group_of: GroupOf
) -> tuple[dict[Pod, int], list[Pod]]:
    """Return a row for each pod that would fit, and the victims. Both are empty if too few would.

    The group is placed once, with all lower pods gone. Then as many as possible are put back.
    """
    cluster = placer.cluster
    units = _units_below(cluster, pods[0].priority, group_of)
    absent = {pod: row for unit in units for pod, row in unit.items()}
    for pod in absent:
        cluster.forget(pod)
    try:
        rows = placer.attempt(pods, needed).rows if units else {}
        if not rows:
            return {}, []
        victims: list[Pod] = []
        for unit in _in_order_of_reprieve(cluster, units, group_of):
            for pod, row in unit.items():
                cluster.assume(pod, row)
            if not placer.still_fit(_affected_by(unit, rows)):
                victims += unit
                for pod in unit:
                    cluster.forget(pod)
        return rows, victims
    finally:
        for pod, row in absent.items():
            if pod.row < 0:
                cluster.assume(pod, row)


def _evicted_with(pod: Pod, group_of: GroupOf) -> Group | None:
    """Return the pod's group, if that is only evicted whole."""
    group = group_of(pod)
    return group if group and group.is_evicted_whole else None


def _units_below(cluster: Cluster, priority: int, group_of: GroupOf) -> list[Unit]:
    units: dict[Group | Pod, Unit] = {}
    for row in cluster.order.tolist():
        for pod in cluster.pods_on[row]:
            if pod.priority < priority:
                units.setdefault(_evicted_with(pod, group_of) or pod, {})[pod] = row
    return list(units.values())


def _in_order_of_reprieve(cluster: Cluster, units: list[Unit], group_of: GroupOf) -> list[Unit]:
    """Put first the units whose eviction would break a budget, and sort each lot by importance."""

    def importance(unit: Unit) -> tuple[int, bool, int, int, int]:
        first = min(unit, key=lambda pod: (pod.started, pod.uid))
        is_lone = not _evicted_with(first, group_of)
        return -first.priority, is_lone, -len(unit), first.started, first.uid

    units = sorted(units, key=importance)
    pods = np.fromiter((pod for unit in units for pod in unit), object)
    violating = set(pods[cluster.part(Budgets).violations(np.zeros(len(pods), np.int64), pods)])
    return sorted(units, key=violating.isdisjoint)


def _affected_by(unit: Unit, rows: dict[Pod, int]) -> dict[Pod, int]:
    """Keep those of the group's pods that the unit could keep off their nodes."""
    for pod in (*unit, *rows):
        if pod.shape.has_pod_affinity or pod.shape.spread or pod.spec.volumes:
            return rows
    shared = set(unit.values())
    return {pod: row for pod, row in rows.items() if row in shared}
