"""RemoveDuplicates, which spreads the pods of one owner over the nodes that they could use."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable
from functools import lru_cache

import numpy as np

from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.tiers.descheduler.kinds import Args
from sim.tiers.descheduler.one_pass import Pass
from sim.tiers.descheduler.protections import owner_name
from sim.tiers.descheduler.view import View


def duplicates(current: Pass, args: Args) -> None:
    groups: defaultdict[Hashable, list[Pod]] = defaultdict(list)
    for shape in current.shapes(args):
        owner = shape.template.owner
        if owner and owner.kind not in args.exclude_owner_kinds:
            groups[_group(shape)] += current.evictable(shape)
    crowded = [
        pods
        for pods in groups.values()
        if len(pods) > 1 and len({pod.row for pod in pods}) < len(pods)
    ]
    for pods in sorted(crowded, key=lambda pods: current.chance(min(p.uid for p in pods), 2)):
        for pod in _surplus(current, list(filter(current.passes_last_check, pods))):
            current.evict(pod)


@lru_cache(maxsize=8192)
def _group(shape: Shape) -> Hashable:
    images = sorted(each.image for each in shape.spec.containers)
    return shape.namespace, *owner_name(shape), *images


def _surplus(current: Pass, pods: list[Pod]) -> list[Pod]:
    """List the pods of a group that are beyond their node's equal share."""
    on_node = Counter(pod.row for pod in pods)
    targets = _targets(current.view, {pod.shape for pod in pods if on_node[pod.row] > 1})
    if targets < 2:
        return []
    share, surplus = -(-len(pods) // targets), []
    for pod in current.shuffled(pod for pod in pods if on_node[pod.row] > share):
        if on_node[pod.row] > share:
            on_node[pod.row] -= 1
            surplus.append(pod)
    return current.node_by_node(surplus)


def _targets(view: View, shapes: set[Shape]) -> int:
    """Count the nodes that accept some of these shapes, however full they are."""
    targets = np.zeros_like(view.nodes)
    for shape in shapes:
        nodes = view.nodes & view.cluster.matching(shape.node_selector) & view.tolerating(shape)
        if np.count_nonzero(nodes) > 1:
            targets |= nodes
    return int(np.count_nonzero(targets))
