"""The allocate action's search for the HyperNode of a group, and for that of each sub-group.

Volcano tries every HyperNode of a tier and takes the best that worked. A HyperNode's score does not
depend on the trial, so here they are tried from the best down, until one works.
"""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sim.objects.errors import Stuck
from sim.objects.pods.pod import Pod
from sim.tiers.volcano.actions.pod_loop import Goal, PodLoop
from sim.tiers.volcano.amounts import Amounts, request_of
from sim.tiers.volcano.config import NETWORK_TOPOLOGY
from sim.tiers.volcano.groups import PENDING, PLACED, PodGroupInfo, SubGroupKey, WaitReason
from sim.tiers.volcano.plugins.network_topology import Neighbours
from sim.tiers.volcano.session import Session
from sim.tiers.volcano.statement import Statement
from sim.tiers.volcano.topology.kinds import NetworkTopology
from sim.tiers.volcano.topology.tree import NOWHERE
from sim.util.arrays import Ints


@dataclass
class _Part:
    """A sub-group, or else the pods of a group that are in none."""

    key: SubGroupKey
    topology: NetworkTopology | None
    members: list[Pod]
    pods_left: list[Pod]  # The next pod to place is the last.
    holding: int = NOWHERE  # This HyperNode was chosen for the pods that are placed.


class HyperNodeSearch:
    """The search, for one run of the action. It must be made before any pod is placed."""

    def __init__(self, session: Session, loop: PodLoop) -> None:
        self._session, self._loop = session, loop
        self._plugin, self._tree = session.placement.network, session.placement.tree()
        cluster = session.cluster
        self._room = self._tree.sums(cluster.allocatable - cluster.requested + cluster.terminating)

    def place(self, statement: Statement, group: PodGroupInfo, pods: list[Pod]) -> None:
        """Place pods until the group is ready, and leave in the list those that may follow."""
        session, tree = self._session, self._tree
        if tree.problem and group.has_topology:
            session.wait_reasons[group] = WaitReason(tree.problem)
            session.cluster.store.ledger.warn(
                Stuck(f"{tree.problem}, so groups with a topology wait")
            )
            pods.clear()
            return
        parts = self._parts(group, pods)
        self._warn_if_ignored(group, parts)
        limit = self._limit(group.topology, tree.tiers[-1])
        if group.sub_group_policies:
            parts = self._place_sub_groups(statement, group, parts, limit)
        elif self._place_part(statement, group, parts[0], tree.top) is None:
            parts = []
        left = {pod for part in parts for pod in part.pods_left}
        pods[:] = [pod for pod in pods if pod in left]
        if session.policies.ready(group):
            for part in parts:
                if part.holding != NOWHERE:
                    group.hypernodes[part.key] = tree.names[part.holding]

    def _warn_if_ignored(self, group: PodGroupInfo, parts: list[_Part]) -> None:
        tree, warn = self._tree, self._session.cluster.store.ledger.warn
        for topology in {group.topology, *(part.topology for part in parts)}:
            if topology is None:
                continue
            if not self._plugin:
                text = f"its configuration lacks the plugin {NETWORK_TOPOLOGY}"
            elif not tree.top:
                text = "there is no HyperNode"
            elif tree.limit(topology, 0) is None and topology.highest_tier_name:
                text = f"no HyperNode has the tierName {topology.highest_tier_name}"
            elif tree.limit(topology, 0) is None:
                text = "it is hard, but gives no tier as a number"
            else:
                continue
            warn(f"Volcano does not enforce a network topology, because {text}", group.title)

    def _parts(self, group: PodGroupInfo, pods_left: list[Pod]) -> list[_Part]:
        parts: dict[SubGroupKey, _Part] = {}
        for pod in group.status:
            if (key := group.sub_group_of(pod)) not in parts:
                policy = group.policy_of(key)
                parts[key] = _Part(
                    key, policy.network_topology if policy else group.topology, [], []
                )
            parts[key].members.append(pod)
        for pod in pods_left:
            parts[group.sub_group_of(pod)].pods_left.append(pod)
        for key, part in parts.items():
            if rows := [pod.row for pod in part.members if group.status[pod] is PLACED]:
                chosen = self._tree.index.get(group.hypernodes.get(key, "?"), NOWHERE)
                part.holding = self._tree.common_ancestor(chosen, self._tree.lowest_holding(rows))
        return list(parts.values())

    def _limit(self, topology: NetworkTopology | None, soft: int) -> int | None:
        """Return the highest tier allowed. Without the plugin, Volcano enforces none."""
        return self._tree.limit(topology, soft) if self._plugin else None

    def _levels(
        self, within: int, limit: int | None, holding: int, need: Amounts
    ) -> Iterator[Ints]:
        """Yield the HyperNodes to try, by tier. Before any pod is placed they must have room."""
        if limit is None:
            yield np.array([within])
            return
        roomy = np.ones(len(self._room), np.bool_)
        if holding == NOWHERE:
            for name, amount in need.items():
                column = self._session.cluster.column_of.get(name, self._room.shape[1])
                if amount:
                    roomy &= column < self._room.shape[1] and self._room[:, column] >= amount
        for level in self._tree.levels(within, limit, holding):
            if len(level := level[roomy[level]]):
                yield level

    def _no_room(self, limit: int | None) -> WaitReason:
        if limit is None or limit >= self._tree.tiers[-1]:
            return WaitReason("the nodes have no room for all its pods")
        return WaitReason(f"no {self._tree.describe_tier(limit)} has room for it")

    def _place_part(
        self, statement: Statement, group: PodGroupInfo, part: _Part, within: int
    ) -> float | None:
        """Place a part in the best HyperNode of the lowest tier, and return that one's score."""
        session, tree = self._session, self._tree
        of_group = tree.limit(group.topology, tree.tiers[-1])
        limit = self._limit(part.topology, tree.tiers[-1] if of_group is None else of_group)
        need, whole = Amounts(), Amounts()
        for pod in part.members:
            whole.add(request_of(pod.shape))
            if group.status[pod] is PENDING:
                need.add(request_of(pod.shape))
        if not group.sub_group_policies and group.min_resources:
            need.add(group.min_resources.beyond(need))
        session.wait_reasons[group] = no_room = self._no_room(of_group if limit is None else limit)
        for level in self._levels(within, limit, part.holding, need):
            scores = self._plugin.fullness(whole)[level] if self._plugin else np.zeros(len(level))
            for at in session.placement.best_first(
                scores * bool(self._plugin and self._plugin.weight)
            ):
                if self._try_in(statement, group, part, level.item(at), no_room):
                    return float(scores[at])
        return None

    def _try_in(
        self,
        statement: Statement,
        group: PodGroupInfo,
        part: _Part,
        hypernode: int,
        no_room: WaitReason,
    ) -> bool:
        """Run the pod loop on a HyperNode's nodes, and undo it unless the part gets its minimum."""
        policies, tree = self._session.policies, self._tree
        before, pods = len(statement.steps), part.pods_left.copy()
        if group.sub_group_policies:
            ready = partial(policies.sub_group_ready, group, part.key, False)
            pipelined = partial(policies.sub_group_ready, group, part.key, True)
            goal = Goal(ready, *group.sub_group_minimum(part.key), set())
        else:
            pipelined = partial(policies.pipelined, group)
            goal = Goal(partial(policies.ready, group), group.counts, group.min_member, set())
        if hypernode != tree.top:
            goal = goal._replace(rows=tree.rows[hypernode], no_room=no_room)
        if self._plugin and part.topology:
            self._plugin.neighbours = Neighbours(part.holding, part.members)
            goal = goal._replace(placed=self._widen)
        self._loop.run(statement, group, pods, goal)
        if self._plugin:
            self._plugin.neighbours = None
        if len(statement.steps) == before or not (goal.ready() or pipelined()):
            statement.discard(before)
            return False
        part.pods_left = pods
        if self._limit(part.topology, 0) is None:
            hypernode = tree.lowest_holding(step.row for step in statement.steps[before:])
        part.holding = tree.common_ancestor(part.holding, hypernode)
        return True

    def _widen(self, pod: Pod) -> None:
        """Have the node score measure from the HyperNode that holds this pod too."""
        assert self._plugin and self._plugin.neighbours
        holding, pods = self._plugin.neighbours
        holding = self._tree.common_ancestor(holding, self._tree.leaves.item(pod.row))
        self._plugin.neighbours = Neighbours(holding, pods)

    def _place_sub_groups(
        self, statement: Statement, group: PodGroupInfo, parts: list[_Part], limit: int | None
    ) -> list[_Part]:
        """Place them in the HyperNode in which their scores add up to most, and return them."""
        session, tree, holding = self._session, self._tree, NOWHERE
        for part in parts:
            holding = tree.common_ancestor(holding, part.holding)
        session.wait_reasons[group] = self._no_room(limit)
        for level in self._levels(tree.top, limit, holding, group.min_resources or Amounts()):
            trials = []
            for hypernode in level.tolist():
                copies = [replace(part) for part in parts]
                score = self._fill(statement, group, copies, hypernode)
                policies = session.policies
                if statement.steps and (policies.ready(group) or policies.pipelined(group)):
                    if len(level) == 1:
                        return copies
                    trials.append((score, statement.steps.copy(), copies))
                statement.discard()
            if trials:
                best = session.placement.best_first(np.array([trial[0] for trial in trials]))[0]
                statement.replay(trials[best][1])
                return trials[best][2]
        return []

    def _fill(
        self, statement: Statement, group: PodGroupInfo, parts: list[_Part], within: int
    ) -> float:
        """Place sub-groups in turn until the group is ready, and return the sum of their scores."""
        policies, total = self._session.policies, 0.0

        def order(part: _Part) -> tuple[bool, int, SubGroupKey]:
            _, *values = part.key
            index = int(values[0]) if values and values[0].isdecimal() else 0
            return policies.sub_group_ready(group, part.key, False), index, part.key

        # The sub-groups that the group's minimum still needs go first.
        counted, heap = Counter(part.key[0] for part in parts if order(part)[0]), []
        for part in sorted(parts, key=order):
            policy = group.policy_of(part.key)
            needed = policy and not order(part)[0] and counted[part.key[0]] < policy.min_sub_groups
            counted[part.key[0]] += bool(needed)
            if part.pods_left:
                heap.append((not needed, order(part), part))
        heapq.heapify(heap)
        while heap:
            optional, _, part = heapq.heappop(heap)
            if (score := self._place_part(statement, group, part, within)) is None:
                part.pods_left = []
                continue
            total += score
            if policies.ready(group):
                break
            if part.pods_left:
                heapq.heappush(heap, (optional, order(part), part))
        return total
