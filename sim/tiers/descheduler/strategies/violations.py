"""The strategies that evict pods whose node breaks their taints or affinities."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import PodFilter, Shape
from sim.objects.values.selectors import NodeSelector
from sim.objects.values.taints import Taint, tolerated
from sim.tiers.descheduler.kinds import REQUIRED, Args
from sim.tiers.descheduler.one_pass import Pass
from sim.tiers.descheduler.view import View, selected_by
from sim.util.arrays import Mask


def node_taints(current: Pass, args: Args) -> None:
    """Evict the pods that do not tolerate a taint of their node."""
    view = current.view
    effects = ("NoSchedule", "PreferNoSchedule")[: 1 + args.include_prefer_no_schedule]

    def counts(taint: Taint) -> bool:
        names = {taint.key, f"{taint.key}={taint.value}"}
        included = not args.included_taints or names.intersection(args.included_taints)
        return taint.effect in effects and bool(included) and names.isdisjoint(args.excluded_taints)

    def find() -> dict[int, list[Taint]]:
        rows = np.flatnonzero(view.nodes).tolist()
        return {row: found for row in rows if (found := list(filter(counts, view.taints(row))))}

    key = ("taints", view.node_selector, effects, args.included_taints, args.excluded_taints)
    if not (taints_of := view.cluster.derived(key, find)):
        return
    pods = [
        pod
        for shape in current.shapes(args)
        for pod in current.evictable(shape)
        if pod.row in taints_of
        and not all(tolerated(each, shape.spec.tolerations) for each in taints_of[pod.row])
    ]
    for pod in current.node_by_node(current.shuffled(pods)):
        current.evict(pod)


def node_affinity(current: Pass, args: Args) -> None:
    """Evict the pods that fit some node, and whose own does not meet their affinity as well."""
    view = current.view
    for kind in args.node_affinity_type:
        pods = []
        for shape in current.shapes(args):
            given = shape.spec.affinity.node_affinity
            if (given.required if kind == REQUIRED else given.preferred) and (
                evictable := current.evictable(shape)
            ):
                met = view.cluster.matching(shape.node_selector) if kind == REQUIRED else None
                good = _most_preferred(view, shape) if met is None else met
                pods += [pod for pod in evictable if not good[pod.row]]
        for pod in current.node_by_node(current.shuffled(pods)):
            current.revisit(pod.namespace)
            if view.fits_another(pod, view.nodes) or view.fits_its_own(pod):
                current.evict(pod)


def _most_preferred(view: View, shape: Shape) -> Mask:
    """Return the nodes that have the highest sum of the shape's weights."""
    weights = np.zeros(len(view.nodes), np.int64)
    for term in shape.spec.affinity.node_affinity.preferred:
        weights += term.weight * view.cluster.matching(NodeSelector((term.preference,)))
    best: Mask = weights >= weights[view.nodes].max()
    return best


def anti_affinity(current: Pass, args: Args) -> None:
    """Evict the pods whose own required terms select another pod in their domain."""
    view, selector = current.view, args.label_selector
    nodes, evicted = view.cluster.nodes, set[Pod]()
    selected: dict[tuple[PodFilter, str], defaultdict[Hashable, list[Pod]]] = {}

    def domain(pod: Pod, key: str) -> Hashable:
        return nodes[pod.row].labels.get(key, pod.row)

    def neighbours(pod: Pod, pods: PodFilter, key: str) -> list[Pod]:
        if (pods, key) not in selected:
            by_domain = selected[pods, key] = defaultdict(list)
            for shape in view.picked_by(pods):
                in_scope = selector is None or selector.matches(shape.labels)
                if in_scope and args.namespaces.allow(shape.namespace):
                    for other in view.pods_of(shape):
                        by_domain[domain(other, key)].append(other)
        if pods.namespaces != (pod.namespace,):
            current.revisit(pod.namespace)
        return selected[pods, key][domain(pod, key)]

    def violates(pod: Pod) -> bool:
        return any(
            other is not pod and other not in evicted
            for term in pod.shape.anti_affinity
            for other in neighbours(pod, selected_by(term, pod.shape), term.topology_key)
        )

    shapes = (shape for shape in current.shapes(args) if shape.anti_affinity)
    pods = [pod for shape in shapes for pod in current.evictable(shape) if violates(pod)]
    for pod in current.node_by_node(current.low_first(pods)):
        if violates(pod) and current.evict(pod):
            evicted.add(pod)
