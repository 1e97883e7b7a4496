"""An order is shared among the zones of a group, and among similar groups."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from sim.objects.meta import BETA_REGION, BETA_ZONE, HOSTNAME, REGION, ZONE
from sim.objects.values.quantity import MEMORY
from sim.tiers.autoscaler.cloud_names import GROUP_LABELS
from sim.tiers.autoscaler.flags import Flags
from sim.tiers.autoscaler.groups import Template, capacity

_IGNORED_LABELS = {
    *(HOSTNAME, ZONE, REGION, BETA_ZONE, BETA_REGION, *GROUP_LABELS),
    "alpha.eksctl.io/instance-id",
    "eks.amazonaws.com/sourceLaunchTemplateId",
    "eks.amazonaws.com/sourceLaunchTemplateVersion",
    "k8s.amazonaws.com/eniConfig",
    "lifecycle",
    "topology.disk.csi.azure.com/zone",
    "topology.ebs.csi.aws.com/zone",
    "topology.gke.io/zone",
    "topology.k8s.aws/zone-id",
}


def are_similar(one: Template, other: Template, flags: Flags) -> bool:
    if flags.balancing_label:
        labels, others = one.node.labels, other.node.labels
        return all(
            key in labels and labels[key] == others.get(key) for key in flags.balancing_label
        )
    ignored = _IGNORED_LABELS.union(flags.balancing_ignore_label)
    differing = one.node.shared_labels.items() ^ other.node.shared_labels.items()
    return (
        all(key in ignored for key, _ in differing)
        and _are_close(capacity(one.node), capacity(other.node), 0, 0.015)
        and _are_close(one.node.allocatable, other.node.allocatable, 0.05, 0.05)
        and _are_close(_free(one), _free(other), 0.05, 0.05)
    )


def shared_out(templates: Sequence[Template], count: int) -> Iterator[Template]:
    """Yield the template of each node in turn. Order each before the next is asked for.

    It is of the smallest group that has room, and of the zone in which that has the fewest nodes.
    """
    templates = sorted(templates, key=lambda each: each.group.size)
    for _ in range(count):
        if groups := [each.group for each in templates if each.group.room]:
            group = min(groups, key=lambda each: each.size)
            in_group = (each for each in templates if each.group is group)
            yield min(in_group, key=lambda each: group.in_zone[each.delivered.node.zone])


def _free(template: Template) -> dict[str, int]:
    free = Counter(template.node.allocatable)
    for shape in template.daemons:
        free.subtract(shape.requests)
    return free


def _are_close(
    one: Mapping[str, int], other: Mapping[str, int], share: float, memory_share: float
) -> bool:
    pairs = ((name, one.get(name, 0), other.get(name, 0)) for name in {*one, *other})
    return all(
        abs(a - b) <= max(a, b, 0) * (memory_share if name == MEMORY else share)
        for name, a, b in pairs
    )
