"""Which flavors suit a workload, and the least quota that it needs in each."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from sim.objects.pods.shape import Shape
from sim.objects.values.quantity import PODS
from sim.objects.values.taints import repels
from sim.tiers.kueue.api.kinds import ClusterQueueSpec, FlavorSpec
from sim.tiers.kueue.api.topology_request import TopologyRequest


def flavor_mismatch(flavor: FlavorSpec, shape: Shape) -> str:
    """Say why pods of this shape cannot have the flavor, or return no text if they can."""
    spec, labels = shape.spec, flavor.node_labels
    if flavor.node_taints and repels(flavor.node_taints, spec.tolerations + flavor.tolerations):
        return "has a taint that the pods do not tolerate"
    if not labels or shape.node_selector is None:
        return ""
    required = spec.affinity.node_affinity.required
    terms = required.node_selector_terms if required else ()
    selected = all(labels.get(key, value) == value for key, value in spec.node_selector.items())
    attracted = not terms or any(
        all(each.accepts(labels[each.key]) for each in term.match_expressions if each.key in labels)
        for term in terms
    )
    return "" if selected and attracted else "does not match the pods' node selector or affinity"


def topology_mismatch(levels: tuple[str, ...], request: TopologyRequest | None) -> str:
    """Say why a flavor with these levels, or with none, cannot serve a pod set's request."""
    if request is None:
        return "takes only pods that ask for a topology" if levels else ""
    if not levels:
        return "has no Topology, which the pods ask for"
    if not (request.levels or request.unconstrained):
        return "needs a level, or unconstrained-topology set to true"
    missing = [name for name in request.levels if name not in levels]
    return f"has no level {missing[0]}" if missing else ""


def least_needs(
    pod_sets: Sequence[tuple[Shape, dict[str, int]]],
    spec: ClusterQueueSpec,
    flavors: Mapping[str, FlavorSpec],
) -> list[float] | None:
    """Return a lower bound on what is needed of each resource of each flavor, in the spec's order.

    Each pod set is a shape and what its fewest pods ask for. A flavor that does not suit needs
    an infinite amount. The result is None if the queue does not cover a resource.
    """
    covered = {PODS, *(name for group in spec.resource_groups for name in group.covered_resources)}
    if any(n and name not in covered for _, asked in pod_sets for name, n in asked.items()):
        return None
    needs: list[float] = []
    for group in spec.resource_groups:
        names = group.covered_resources
        users = [each for each in pod_sets if any(map(each[1].get, names))]
        if len(group.flavors) > 1:  # Pod sets can get different flavors, so only one is counted.
            users = sorted(users, key=lambda each: each[1][PODS])[-1:]
        amounts = [sum([asked.get(name, 0) for _, asked in users]) for name in names]
        for flavor in group.flavors:
            unsuited = any(flavor_mismatch(flavors[flavor.name], shape) for shape, _ in users)
            needs += [math.inf] * len(names) if unsuited else amounts
    return needs
