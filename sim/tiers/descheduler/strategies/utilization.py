"""LowNodeUtilization and HighNodeUtilization, which move pods by the requests on their nodes."""

from __future__ import annotations

from functools import cache

import numpy as np

from sim.objects.pods.pod import Pod
from sim.objects.values.quantity import CPU, MEMORY, PODS
from sim.objects.values.taints import Toleration, tolerated
from sim.tiers.descheduler.kinds import Args
from sim.tiers.descheduler.one_pass import Pass
from sim.tiers.descheduler.view import View
from sim.util.arrays import Floats, Ints, Mask


class _Usage:
    """The requests on a pass's nodes. The resources with thresholds are the first columns."""

    def __init__(self, view: View, args: Args) -> None:
        cluster, self.named = view.cluster, len(args.thresholds)
        self.resources = list(dict.fromkeys([*args.thresholds, CPU, MEMORY, PODS]))
        self.rows = np.flatnonzero(view.nodes)
        columns = np.array([cluster.column_of.get(name, -1) for name in self.resources])
        cells, known = np.ix_(self.rows, columns), columns >= 0
        self.used: Ints = cluster.requested[cells] * known
        self.allocatable: Ints = cluster.allocatable[cells] * known
        used, whole = self.used[:, : self.named], self.allocatable[:, : self.named]
        self.percent: Floats = np.where(whole > 0, used / np.maximum(whole, 1) * 100, 0)
        self.cordoned: Mask = cluster.columns.cordoned[self.rows]

    def within(self, percentages: Floats) -> Mask:
        """Return the nodes that are at or below these percentages in every resource."""
        return np.asarray((self.percent <= percentages).all(1))


def low_utilization(current: Pass, args: Args) -> None:
    """Evict from the nodes that are over their target, while those under it have room."""
    if args.metrics_utilization:
        return
    usage = _Usage(current.view, args)
    low = np.array(list(args.thresholds.values()), np.float64)
    target = np.array([args.target_thresholds[name] for name in args.thresholds], np.float64)
    if args.use_deviation_thresholds:
        mean = usage.percent.mean(0)
        low, target = np.maximum(mean - low, 0), np.minimum(mean + target, 100)
    under = usage.within(low) & ~usage.cordoned
    over = ~under & ~usage.within(target)
    if np.count_nonzero(under) > args.number_of_nodes and over.any():
        caps = usage.allocatable.copy()
        caps[:, : usage.named] = target * 0.01 * caps[:, : usage.named]
        _move(current, args, usage, over, under, caps, spreads=True)


def high_utilization(current: Pass, args: Args) -> None:
    """Empty the nodes that are under the thresholds, while the others have room."""
    usage = _Usage(current.view, args)
    under = usage.within(np.array(list(args.thresholds.values())))
    if np.count_nonzero(under) > args.number_of_nodes:
        others = ~under & ~usage.cordoned
        _move(current, args, usage, under, others, usage.allocatable, spreads=False)


def _move(
    current: Pass,
    args: Args,
    usage: _Usage,
    sources: Mask,
    destinations: Mask,
    caps: Ints,
    spreads: bool,
) -> None:
    view, used = current.view, usage.used
    room = (caps - used)[destinations].sum(0, dtype=np.float64)
    taints = {view.taints(row) for row in usage.rows[destinations].tolist()}

    @cache
    def has_destination(tolerations: tuple[Toleration, ...]) -> bool:
        return any(
            len(each) <= len(tolerations) and all(tolerated(t, tolerations) for t in each)
            for each in taints
        )

    def may_move(pod: Pod) -> bool:
        shape = pod.shape
        return (
            has_destination(shape.spec.tolerations)
            and pod.node is not None
            and args.evictable_namespaces.allow(shape.namespace)
            and (not args.eviction_modes or any(map(shape.requests.get, args.thresholds)))
            and current.passes_filter(pod)
        )

    # The real program adds up millicores, bytes and pods, so memory decides the order.
    totals, rows = (used.sum(1) * (-1 if spreads else 1)).tolist(), usage.rows.tolist()
    most = args.eviction_limits.node
    order = sorted(np.flatnonzero(sources), key=lambda i: (totals[i], current.chance(rows[i], 0)))
    for index in order:
        if (room <= 0).any():
            return
        evicted = 0
        for pod in current.low_first(filter(may_move, view.cluster.pods_on[rows[index]])):
            if evicted == most:
                break
            if current.evict(pod):
                requests = pod.shape.requests | {PODS: 1}
                amounts = [requests.get(name, 0) for name in usage.resources]
                used[index] -= amounts
                room -= amounts
                evicted += 1
                if (room <= 0).any() or (spreads and (used[index] <= caps[index]).all()):
                    break
