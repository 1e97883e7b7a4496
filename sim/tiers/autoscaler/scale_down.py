"""A scale-down picks the nodes to test, and deletes those that have been unneeded long enough."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

import numpy as np

from sim.objects.kinds.node import Node
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import NEVER, SECOND
from sim.objects.values.taints import Taint
from sim.tiers.autoscaler.blockers import Blockers, overdue_at
from sim.tiers.autoscaler.flags import Flags
from sim.tiers.autoscaler.groups import Group, Groups, is_unready, limited_amounts, limits
from sim.tiers.autoscaler.kinds import PREFIX
from sim.tiers.autoscaler.planner import TO_BE_DELETED, Planner
from sim.tiers.autoscaler.utilization import Utilization
from sim.tiers.nodes.drain import Drain, Drains
from sim.tiers.nodes.provider import Provider
from sim.util.arrays import Ints

DISABLED = f"{PREFIX}scale-down-disabled"
CANDIDATE = Taint("DeletionCandidateOfClusterAutoscaler", "PreferNoSchedule")
_SOFT_TAINTS_IN_A_LOOP = 10


class Deletion(Drain):
    """A drain that checks its pods once more, and gives up if they do not leave in time."""

    def __init__(
        self, provider: Provider, node: str, blockers: Blockers, flags: Flags, is_empty: bool
    ) -> None:
        super().__init__(provider, node)
        self.most_grace = flags.max_graceful_termination_sec * SECOND
        self.is_empty = is_empty
        self._blockers, self._eviction_time = blockers, flags.max_pod_eviction_time
        self.was_cordoned = provider.context.store.all(Node)[node].spec.unschedulable
        self._is_blocked: bool | None = None

    def to_wait_for(self, pods: list[Pod]) -> list[Pod]:
        return self._blockers.to_move(pods)

    def to_evict(self, pods: list[Pod]) -> list[Pod]:
        if self._is_blocked is None:
            self._is_blocked = self._blockers.first(pods, Counter()) is not None
        return [] if self._is_blocked else pods

    def gives_up_at(self) -> int:
        if self._is_blocked:
            return self.began
        return (
            self.began
            + self._eviction_time
            + (0 if self.refused else self.most_grace + 30 * SECOND)
        )


class Delays:
    """The times until which deletions are put off, in each group and in all."""

    def __init__(self) -> None:
        self.everywhere = -1
        self.by_group: dict[str, int] = {}

    def extend(self, group: str, until: int) -> None:
        self.everywhere = max(self.everywhere, until)
        self.by_group[group] = max(self.by_group.get(group, -1), until)


class ScaleDown:
    """`wake` is told of each time at which a loop could find something new."""

    def __init__(
        self,
        provider: Provider,
        groups: Groups,
        flags: Flags,
        parts: tuple[Utilization, Blockers, Planner],
        drains: Drains,
        delays: Delays,
        wake: Callable[[int], None],
    ) -> None:
        self._provider, self._groups, self._flags = provider, groups, flags
        self.utilization, self.blockers, self.planner = parts
        self._drains, self._delays, self._wake = drains, delays, wake
        self._cluster, self._clock = provider.context.cluster, provider.context.store.clock
        nodes = provider.context.store.all(Node).values()
        self.given_up: set[str] = set()
        self._soft_tainted = {node.name: None for node in nodes if _has_soft_taint(node)}

    def closed(self, group: Group) -> str | None:
        """Say why none of a group's nodes is tested, if that is so."""
        flags = self._flags
        if not flags.scale_down_enabled:
            return "scale-down is off"
        if not group.may_shrink:
            return "the size of its group is held"
        if group.size <= group.spec.min_size:
            return f"its group is at its minimum of {group.spec.min_size:,}"
        until = self._delays.by_group.get(group.name, -1)
        if flags.scale_down_delay_type_local and self._clock.now < until:
            self._wake(until)
            return "its group was scaled a short while ago"
        return None

    def exempt(self, node: Node) -> str | None:
        """Say why a node is not tested whatever runs on it, if that is so."""
        if node.name in self._drains.by_node:
            return "it is being deleted"
        if node.name in self.given_up:
            return "its drains keep failing"
        if node.metadata.annotations.get(DISABLED) == "true":
            return f'it is annotated {DISABLED}: "true"'
        if not self._flags.scale_down_unready_enabled and is_unready(node):
            return "it is not ready, and --scale-down-unready-enabled is false"
        return None

    def overdue(self) -> list[Pod]:
        """List the pods that should have ended long ago. Only a failed node has any."""
        kubelet, now = self._provider.context.controllers.kubelet, self._clock.now
        pods = [p for name in kubelet.down for p in kubelet.pods_on.get(name, ()) if p.terminating]
        self._wake(min((t for t in map(overdue_at, pods) if t >= now), default=NEVER) + 1)
        return [pod for pod in pods if overdue_at(pod) < now]

    def candidates(self) -> list[int]:
        """List the rows of the nodes that are used lightly enough to be tested."""
        groups, nodes = self._groups, self._cluster.nodes
        is_open = [False, *(not self.closed(group) for group in groups.by_name.values())]
        if not any(is_open):
            return []
        rows = np.array(is_open)[groups.number_of].nonzero()[0]
        low = rows[self.utilization.are_low(rows, self.overdue())]
        return [row for row in low.tolist() if not self.exempt(nodes[row])]

    def destinations(self) -> Ints:
        """Return the rows of the nodes that pods may be moved to, in their order."""
        cluster = self._cluster
        usable = (cluster.position >= 0) & ~cluster.columns.cordoned
        usable[[cluster.row_of[n] for n in self._provider.starting if n in cluster.row_of]] = False
        return usable.nonzero()[0]

    def due_at(self, row: int) -> int:
        """Return the time from which an unneeded node may be deleted."""
        flags = self._flags
        unready = is_unready(self._cluster.nodes[row])
        needed = flags.scale_down_unready_time if unready else flags.scale_down_unneeded_time
        delayed = -1 if flags.scale_down_delay_type_local else self._delays.everywhere
        return max(self.planner.unneeded[row].since + needed + 1, delayed)

    def minimum_passed(self, node: Node) -> str | None:
        """Name the minimum that deleting one more node would pass, if there is one."""
        groups, nodes = self._groups, self._provider.context.store.all(Node)
        leaving = [node, *filter(None, map(nodes.get, self._drains.by_node))]
        group = groups.of_node[node.name]
        if group.size - sum(each.name in group.nodes for each in leaving) < group.spec.min_size:
            return f"its group's minimum of {group.spec.min_size:,}"
        for flag, least, _ in limits(self._flags):
            amounts = [limited_amounts(each)[flag] for each in leaving] if least else [0]
            if amounts[0] and groups.totals[flag] - sum(amounts) < least:
                return f"the minimum of --{flag}"
        return None

    def delete_due(self) -> bool:
        """Start to delete the nodes that are due, empty ones first. Return whether any was."""
        flags, now, under_way = self._flags, self._clock.now, self._drains.by_node
        shrunk = set()
        unneeded = self.planner.unneeded
        for row in sorted(unneeded, key=lambda row: bool(unneeded[row].removal.moves)):
            node, removal = self._cluster.nodes[row], unneeded[row].removal
            if now < (due := self.due_at(row)):
                self._wake(due)
                continue
            drains = sum(
                isinstance(each, Deletion) and not each.is_empty for each in under_way.values()
            )
            is_full = len(under_way) >= flags.max_scale_down_parallelism or (
                removal.moves and drains >= flags.max_drain_parallelism
            )
            if not (is_full or removal.waits or self.minimum_passed(node)):
                deletion = Deletion(
                    self._provider, node.name, self.blockers, flags, not removal.moves
                )
                self._provider.retaint(node.name, [TO_BE_DELETED], cordon=True)
                self._drains.start(deletion, flags.node_delete_delay_after_taint)
                del unneeded[row]
                shrunk.add(self._groups.of_node[node.name].name)
        for name in shrunk:
            self._delays.extend(name, now + flags.scale_down_delay_after_delete)
        return bool(shrunk)

    def update_soft_taints(self) -> None:
        """Taint the unneeded nodes so that the scheduler avoids them, and untaint the others."""
        tainted, names = self._soft_tainted, self._cluster.names
        wanted = {names[row]: None for row in self.planner.unneeded}
        changes = [name for name in tainted if name not in wanted]
        changes += [name for name in wanted if name not in tainted]
        for name in changes[:_SOFT_TAINTS_IN_A_LOOP]:
            if name in wanted:
                tainted[name] = None
                self._provider.retaint(name, [CANDIDATE])
                continue
            del tainted[name]
            if name not in self._drains.by_node:
                self._provider.retaint(name, drop=[CANDIDATE.key])
        if len(changes) > _SOFT_TAINTS_IN_A_LOOP:
            self._wake(0)


def _has_soft_taint(node: Node) -> bool:
    return any(taint.key == CANDIDATE.key for taint in node.spec.taints)
