"""RemovePodsViolatingTopologySpreadConstraint, which evens out the domains of each constraint."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import PodFilter, Shape
from sim.objects.values.affinity import NodeAffinity
from sim.objects.values.selectors import NodeSelector
from sim.objects.values.taints import Toleration
from sim.tiers.descheduler.kinds import Args
from sim.tiers.descheduler.one_pass import Pass
from sim.tiers.descheduler.view import View
from sim.util.arrays import Ints, Mask


class _Topology(NamedTuple):
    """A topology key, and what says which nodes are eligible. With None, nothing is ruled out."""

    key: str
    node_selector: NodeSelector | None
    tolerations: tuple[Toleration, ...] | None


class _Constraint(NamedTuple):
    pods: PodFilter
    max_skew: int
    topology: _Topology


class _Domains(NamedTuple):
    codes: Ints  # This has each node's domain, or -1 if the node lacks the key.
    of_row: list[int]  # This has the same, for reading one at a time.
    eligible: Mask
    of_eligible: list[int]


def spread(current: Pass, args: Args) -> None:
    shapes = dict.fromkeys(current.shapes(args))
    actions = args.constraints or ("DoNotSchedule",)
    constraints = {
        constraint: shape
        for shape in shapes
        if shape.spread and current.evictable(shape)
        for constraint in _constraints(shape, actions)
    }
    chosen: dict[Pod, None] = {}
    for constraint, example in constraints.items():
        picked = filter(shapes.__contains__, current.view.picked_by(constraint.pods))
        pods = [pod for shape in picked for pod in current.evictable(shape)]
        domains = _domains(current.view, constraint.topology, example)
        chosen |= dict.fromkeys(_to_move(current, pods, domains, constraint.max_skew, args))
    for pod in current.shuffled(chosen):
        current.evict(pod)


@lru_cache(maxsize=8192)
def _constraints(shape: Shape, actions: tuple[str, ...]) -> list[_Constraint]:
    return [
        _Constraint(
            PodFilter(each.label_selector, (shape.namespace,)),
            each.max_skew,
            _Topology(
                each.topology_key,
                shape.node_selector if each.node_affinity_policy == "Honor" else None,
                shape.spec.tolerations if each.node_taints_policy == "Honor" else None,
            ),
        )
        for each in shape.spread
        if each.when_unsatisfiable in actions
    ]


def _domains(view: View, topology: _Topology, example: Shape) -> _Domains:
    cluster = view.cluster

    def find() -> _Domains:
        column = cluster.columns.label(topology.key)
        codes = np.where(column.among([None]), -1, column.codes)
        eligible = view.nodes & (codes >= 0) & cluster.matching(topology.node_selector)
        if topology.tolerations is not None:
            eligible &= view.tolerating(example)
        return _Domains(codes, codes.tolist(), eligible, np.unique(codes[eligible]).tolist())

    return cluster.derived((topology, view.node_selector), find)


def _to_move(
    current: Pass, pods: list[Pod], domains: _Domains, max_skew: int, args: Args
) -> Iterator[Pod]:
    """Yield the pods that would have to move, and that may go, for one constraint to be met."""
    of_row = domains.of_row
    held = Counter([of_row[pod.row] for pod in pods])
    held.pop(-1, None)
    if not held or max(held.values()) <= max_skew:
        return
    sizes = dict.fromkeys(domains.of_eligible, 0) | held
    if max(sizes.values()) - min(sizes.values()) <= max_skew:
        return
    current.revisit(pods[0].namespace)
    mean = held.total() / len(sizes)
    below = [code for code, size in sizes.items() if size < mean]
    short = domains.eligible & np.isin(domains.codes, below)
    leaving = _surplus(current, sizes, mean, max_skew)
    fits = {
        pod: current.view.fits_another(pod, short) for pod in pods if of_row[pod.row] in leaving
    }
    order = sorted(current.shuffled(fits), key=lambda p: (not fits[p], _is_tied(p), -p.priority))
    for pod in order:
        if leaving[of_row[pod.row]]:
            leaving[of_row[pod.row]] -= 1
            if fits[pod] or not args.topology_balance_node_fit:
                yield pod


def _surplus(current: Pass, sizes: dict[int, int], mean: float, max_skew: int) -> Counter[int]:
    """Move pods on paper from the largest domains to the smallest, and count what each gives."""
    order = sorted(sizes, key=lambda code: (sizes[code], current.chance(code, 1)))
    given = Counter[int]()
    low, high = 0, len(order) - 1
    while low < high:
        high -= sizes[order[high]] <= mean
        taker, giver = order[low], order[high]
        excess = sizes[giver] - sizes[taker] - max_skew
        count = math.ceil(min(sizes[giver] - mean, mean - sizes[taker], excess / 2))
        if count > 0:
            sizes[giver] -= count
            sizes[taker] += count
            given[giver] += count
        else:
            low += 1
    return given


def _is_tied(pod: Pod) -> bool:
    """Tell whether a pod has a node selector or any node affinity."""
    return bool(pod.spec.node_selector) or pod.spec.affinity.node_affinity != NodeAffinity()
