"""A dump names its groups as their cloud does. This finds the pool that each of them is."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable

from sim.objects.kinds.node import POOL_LABELS, Node
from sim.objects.meta import INSTANCE_TYPE
from sim.tiers.autoscaler.kinds import CloudGroup

# These labels name a node's group too, although results do not go by them.
GROUP_LABELS = (
    *(key for key in POOL_LABELS if key != INSTANCE_TYPE),
    "alpha.eksctl.io/nodegroup-name",
    "kops.k8s.io/instancegroup",
    "agentpool",
)


def pool_names(node: Node) -> list[str]:
    """List the names by which a group may claim a node: its pool's, and then its provider's."""
    return [node.pool, *(node.labels[key] for key in GROUP_LABELS if key in node.labels)]


def pools_of(
    groups: Iterable[CloudGroup], nodes: Collection[Node], declared: Collection[str]
) -> dict[CloudGroup, str | None]:
    """Match groups to pools by their nodes' names, by the pools' names, and then by size."""
    names = {name: name for name in declared}
    for node in nodes:
        own = pool_names(node)
        names |= dict.fromkeys(own, next((name for name in own if name in declared), own[-1]))
    found = {group: _by_name(group.name, nodes, names) for group in groups}
    sizes = Counter(names[node.pool] for node in nodes)
    for group in [group for group, pool in found.items() if pool is None]:
        alike = [
            name for name, n in sizes.items() if n == group.size and name not in found.values()
        ]
        rivals = [each for each, pool in found.items() if pool is None and each.size == group.size]
        if len(alike) == len(rivals) == 1:
            found[group] = alike[0]
    return found


def _by_name(cloud_name: str, nodes: Iterable[Node], names: dict[str, str]) -> str | None:
    name = cloud_name.rpartition("/")[2]
    if name in names:
        return names[name]
    stem = name.removesuffix("grp")
    if name.endswith(("-grp", "-vmss")):
        for node in nodes:
            if node.name.startswith(stem):
                return names[node.pool]
    within = max((each for each in names if f"-{each}-" in f"-{name}-"), key=len, default=None)
    return None if within is None else names[within]
