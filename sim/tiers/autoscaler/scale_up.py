"""A scale-up finds an option for each group, has the expanders choose one, and orders its nodes."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

from sim.objects.kinds.node import Node
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.tiers.autoscaler.balancing import are_similar, shared_out
from sim.tiers.autoscaler.estimator import NewNodes, Option, estimate, spreads_over_hosts
from sim.tiers.autoscaler.expanders import choose
from sim.tiers.autoscaler.flags import Flags
from sim.tiers.autoscaler.groups import Group, Groups, Template, limited_amounts, limits
from sim.tiers.autoscaler.kinds import ExpanderPriorities
from sim.tiers.nodes.provider import Provider
from sim.tiers.nodes.snapshot import Refusal, Snapshot

# The answers of these filters depend on the pods on other nodes.
_SEEING_OTHER_NODES = (
    "PodTopologySpread",
    "InterPodAffinity",
    "DynamicResources",
    "VolumeRestrictions",
)
_MOST_REFUSALS = 100_000


def too_many_unready(flags: Flags, unready: int, nodes: int) -> bool:
    share = flags.max_total_unready_percentage / 100
    return unready > flags.ok_total_unready_count and unready > share * nodes


class ScaleUp:
    """`plan` decides on a snapshot what to order, and `order` orders it once that is gone."""

    def __init__(
        self, provider: Provider, snapshot: Snapshot, groups: Groups, flags: Flags
    ) -> None:
        self._provider, self._snapshot, self._groups, self._flags = (
            provider,
            snapshot,
            groups,
            flags,
        )
        self._store = provider.context.store
        self._stream = provider.context.streams.scalars("cluster-autoscaler/expander")
        # These refusals hold whatever runs elsewhere. Clear them if a volume or the like changes.
        self.refusals: dict[Hashable, dict[Shape, Refusal]] = {}

    @property
    def nodes_allowed(self) -> int:
        """How many nodes one order may have, by the limits on the number of nodes."""
        flags, nodes = self._flags, len(self._store.all(Node)) + len(self._provider.starting)
        most = flags.max_nodes_per_scaleup or 2**31
        return min(most, flags.max_nodes_total - nodes) if flags.max_nodes_total else most

    def closed(self, group: Group) -> str | None:
        """Say why a group can get no node for any pod, if that is so."""
        if not group.may_grow:
            return "its size is held"
        if not group.room:
            return f"it is at its maximum of {group.spec.max_size:,} nodes"
        if self.nodes_allowed <= 0:
            return f"the cluster is at --max-nodes-total={self._flags.max_nodes_total}"
        if too_many_unready(self._flags, len(group.unready), len(group.nodes)):
            return f"{len(group.unready):,} of its {len(group.nodes):,} nodes are not ready"
        return None

    def unavailable(self, template: Template) -> str | None:
        """Say why no node can be made from a template, if that is so."""
        if self._provider.in_failed_zone(template.delivered.node):
            return "its zone is down"
        passed = (flag for flag, nodes in self._nodes_within_limits(template) if nodes < 1)
        return next((f"another node would pass --{flag}" for flag in passed), None)

    def plan(self, pods: Sequence[Pod]) -> tuple[Option, list[Template]] | None:
        """Return the chosen option, and the templates that share its nodes."""
        classes: dict[Shape, list[Pod]] = {}
        for pod in pods:
            classes.setdefault(pod.shape, []).append(pod)
        templates = self._open_templates()
        suited = {each: self._suited(each, classes) for each in templates}
        options, sharers, tried = [], {}, set()
        for template, shapes in suited.items():
            # A group's zones that suit the same pods would have the same estimate.
            if not shapes or (template.group, shapes) in tried:
                continue
            tried.add((template.group, shapes))
            sharers[template] = [
                each
                for each in templates
                if (each.group is template.group or self._are_balanced(template, each))
                and set(shapes).issubset(suited[each])
            ]
            room = sum(group.room for group in {each.group for each in sharers[template]})
            with self._snapshot.trial():
                new = NewNodes(self._snapshot, template, any(map(spreads_over_hosts, shapes)))
                new.add()
                limit, packed = min(room, self.nodes_allowed), [classes[each] for each in shapes]
                option = estimate(self._snapshot, new, template, packed, limit)
            if option.nodes:
                options.append(option)
        if not options:
            return None
        given = self._store.all(ExpanderPriorities).values()
        priorities = {number: names for e in given for number, names in e.spec.priorities.items()}
        option = choose(options, self._flags.expanders, priorities, self._stream)
        return option, sharers[option.template]

    def order(self, templates: Sequence[Template], count: int) -> set[Group]:
        """Order nodes as far as the cluster's limits allow, and return the groups that got any."""
        count = min([count, *(nodes for _, nodes in self._nodes_within_limits(templates[0]))])
        grown = set()
        for template in shared_out(templates, min(count, self.nodes_allowed)):
            self._groups.order(template)
            grown.add(template.group)
        return grown

    def reach_minima(self) -> set[Group]:
        """Order the nodes that groups lack of their minimum."""
        grown = set()
        for group in self._groups.by_name.values():
            if (missing := group.spec.min_size - group.size) > 0 and (
                templates := [each for each in self._open_templates() if each.group is group]
            ):
                grown |= self.order(templates, missing)
        return grown

    def refusals_of(self, template: Template, pods: Sequence[Pod]) -> list[Refusal | None]:
        """Say for each pod why a new node would refuse it, or None if it would not."""
        if len(self.refusals) > _MOST_REFUSALS:
            self.refusals.clear()
        known, snapshot, row = self.refusals.setdefault(template.key, {}), self._snapshot, -1
        answers: list[Refusal | None] = []
        with snapshot.trial():
            for pod in pods:
                if not (refusal := known.get(pod.shape)):
                    row = NewNodes(snapshot, template).add() if row < 0 else row
                    refusal = snapshot.refusal(pod, row)
                    if refusal and refusal.plugin not in _SEEING_OTHER_NODES:
                        known[pod.shape] = refusal
                answers.append(refusal)
        return answers

    def _suited(self, template: Template, classes: dict[Shape, list[Pod]]) -> tuple[Shape, ...]:
        refusals = self.refusals_of(template, [pods[0] for pods in classes.values()])
        return tuple(shape for shape, no in zip(classes, refusals, strict=True) if not no)

    def _open_templates(self) -> list[Template]:
        groups = (group for group in self._groups.by_name.values() if not self.closed(group))
        templates = (each for group in groups for each in self._groups.templates(group))
        return [each for each in templates if not self.unavailable(each)]

    def _are_balanced(self, one: Template, other: Template) -> bool:
        return self._flags.balance_similar_node_groups and are_similar(one, other, self._flags)

    def _nodes_within_limits(self, template: Template) -> Iterator[tuple[str, int]]:
        """Yield each limit that such nodes count towards, and how many more it allows."""
        amounts = limited_amounts(template.node)
        for flag, _, most in limits(self._flags):
            if amounts[flag]:
                yield flag, (most - self._groups.totals[flag]) // amounts[flag]
