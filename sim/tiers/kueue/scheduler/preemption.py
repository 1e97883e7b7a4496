"""The search for the workloads that a pending one would preempt.

This follows `pkg/scheduler/preemption/` in Kueue.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from itertools import chain

from sim.tiers.kueue.api.config import FINAL_SHARE
from sim.tiers.kueue.api.kinds import ANY, NEVER
from sim.tiers.kueue.cache.quota import FlavorResource, QuotaNode, Share
from sim.tiers.kueue.cache.state import VICTIM_RANK, ClusterQueueState, Workload
from sim.tiers.kueue.topology.plan import Plan

# In each queue's list, the first victim is the last.
Candidates = dict[QuotaNode, list[Workload]]


class VictimSearch:
    """One search for victims.

    It changes the tree's usage as it goes, and restores it at the end. With a `plan`, the victims
    must also leave room for that.
    """

    def __init__(
        self,
        preemptor: Workload,
        queue: ClusterQueueState,
        request: Mapping[FlavorResource, int],
        short: list[FlavorResource],
        plan: Plan | None,
    ) -> None:
        self._preemptor, self._queue, self._plan = preemptor, queue, plan
        self._add = add_usage_and_places if plan else add_usage
        self._request, self._short = request, short
        self._policy = queue.spec.preemption
        self._victims: list[Workload] = []
        self.tried = False  # If it stays so, sums alone showed that no victims would do.
        self._too_few: dict[Workload, None] = {}  # Even without all these, the plan has no room.

    def victims(self, strategies: tuple[str, ...]) -> list[Workload]:
        """Return victims that make room for the request, or an empty list.

        Fair sharing is used if there are `strategies`.
        """
        candidates = self._candidates()
        if not candidates:
            return []
        if strategies:
            self.tried = True
            return self._finish(self._take_fair_victims(candidates, strategies), True)
        return self._classical_victims(candidates)

    def _candidates(self) -> Candidates:
        """Return, by queue, the workloads that the policy allows and that use what is short."""
        own_queue, policy, short = self._queue, self._policy, self._short
        priority = self._preemptor.priority
        candidates: Candidates = {}
        for queue in own_queue.tree.queues:
            rule = (
                policy.within_cluster_queue if queue is own_queue else policy.reclaim_within_cohort
            )
            if rule == NEVER or not (queue is own_queue or queue.borrows(short)):
                continue
            users, start = queue.users_of(tuple(short)), 0
            if rule != ANY:
                start = bisect_left(users, (1 - priority,), key=VICTIM_RANK)
            chosen = users[start:]
            if rule == "LowerOrNewerEqualPriority":
                timestamp = self._preemptor.timestamp
                chosen[:0] = [
                    w for w in users[:start] if w.priority == priority and w.timestamp > timestamp
                ]
            if chosen:
                candidates[queue] = chosen
        return candidates

    def _fits(self, may_borrow: bool) -> bool:
        queue = self._queue
        for fr, amount in self._request.items():
            if amount > queue.available(fr) and amount:
                return False
            if not may_borrow and queue.usage[fr] + amount > queue.nominal[fr]:
                return False
        return self._plan is None or self._plan.fits()

    def _take_victim(self, victim: Workload) -> None:
        self._victims.append(victim)
        self._add(victim, -1)

    def _finish(self, fits: bool, may_borrow: bool) -> list[Workload]:
        """Spare the victims that are not needed, restore the usage, and return the rest."""
        victims, self._victims = self._victims, []
        may_spare = len(victims) - 1 if fits else 0
        # Where only quota counts, a victim is needed if one with the same usage was.
        needed: set[tuple[QuotaNode | None, int]] = set()
        for at in reversed(range(may_spare)):
            victim = victims[at]
            if (like := (victim.queue, id(victim.usage))) in needed and not self._plan:
                continue
            self._add(victim, 1)
            if self._fits(may_borrow):
                del victims[at]
            else:
                self._add(victim, -1)
                needed.add(like)
        for victim in victims:
            self._add(victim, 1)
        return victims if fits else []

    def _split_at_common_ancestor(self, other: QuotaNode) -> tuple[QuotaNode, list[QuotaNode]]:
        """Return our node just below the common ancestor, and the other's path up to there."""
        ours = self._queue.path
        if other.parent is self._queue.parent:
            return self._queue, [other]
        at = next(i for i, node in enumerate(other.path) if node in ours)
        return ours[ours.index(other.path[at]) - 1], other.path[:at]

    # Without fair sharing

    def _classical_victims(self, candidates: Candidates) -> list[Workload]:
        """Take victims until the request fits, from other queues first and from our own last.

        A victim in another queue is `entitled` if the request fits the quota on our side of the
        common ancestor. Any other victim there can be taken by a preemptor that ends up
        borrowing only if `borrowWithinCohort` allows it.
        """
        queue, short = self._queue, self._short
        own = candidates.pop(queue, [])
        entitled: Candidates = {}
        others: Candidates = {}
        paths: dict[QuotaNode | None, list[QuotaNode]] = {}
        with_room = self._nodes_with_room()
        for other, workloads in candidates.items():
            ours, path = self._split_at_common_ancestor(other)
            # The queue itself is known to borrow, or it would have no candidates.
            if len(path) == 1 or all(node.borrows(short) for node in path):
                (entitled if ours in with_room else others)[other] = workloads
                paths[other] = path
        while_borrowing = self._policy.while_borrowing
        if not (entitled or others) or not (while_borrowing or self._has_own_quota_left()):
            attempts = [True]
        elif while_borrowing or entitled:
            attempts = [True, False]
        else:
            attempts = [False, True]
        for may_borrow in attempts:
            allowed = self._yielding_to_borrower(others) if may_borrow else others
            if self._plan and self._is_hopeless(entitled | allowed, own, may_borrow):
                continue
            self.tried = True
            for victim in (*_in_order(entitled), *_in_order(allowed), *reversed(own)):
                if victim.queue is queue or all(n.borrows(short) for n in paths[victim.queue]):
                    self._take_victim(victim)
                    if self._fits(may_borrow):
                        return self._finish(True, may_borrow)
            self._finish(False, may_borrow)
        return []

    def _has_own_quota_left(self) -> bool:
        usage, nominal = self._queue.usage, self._queue.nominal
        return all(usage[fr] < nominal[fr] for fr in self._short)

    def _is_hopeless(self, others: Candidates, own: list[Workload], may_borrow: bool) -> bool:
        """Return whether even the most victims that could be taken would not be enough.

        Most searches for places fail, and this is much cheaper than taking the victims.
        """
        queue, plan = self._queue, self._plan
        assert plan is not None
        for fr, amount in () if may_borrow else self._request.items():
            over = queue.usage[fr] + amount - queue.nominal[fr]
            if over > 0 and over > sum([each.usage.get(fr, 0) for each in own]):
                return True
        taken = dict.fromkeys(own)
        for other, theirs in others.items():
            for fr, borrowed in other.excess().items():
                for victim in reversed(theirs) if fr in self._short else ():
                    taken[victim] = None
                    if (borrowed := borrowed - victim.usage.get(fr, 0)) <= 0:
                        break
        if not taken or taken == self._too_few:
            return True
        if plan.may_fit_without([each.places for each in taken]):
            return False
        self._too_few = taken
        return True

    def _nodes_with_room(self) -> list[QuotaNode]:
        """Return our path, from the first node whose subtree has room for the whole request."""
        left, path = dict(self._request), self._queue.path
        for at, node in enumerate(path):
            if all(node.usage[fr] + n <= node.subtree_quota[fr] for fr, n in left.items()):
                return path[at:]
            left = {fr: max(0, n - node.local_available(fr)) for fr, n in left.items()}
        return []

    def _yielding_to_borrower(self, candidates: Candidates) -> Candidates:
        if not self._policy.while_borrowing:
            return {}
        highest = self._preemptor.priority - 1
        if (threshold := self._policy.borrow_within_cohort.max_priority_threshold) is not None:
            highest = min(highest, threshold)
        return {
            queue: [each for each in theirs if each.priority <= highest]
            for queue, theirs in candidates.items()
        }

    # With fair sharing

    def _take_fair_victims(self, candidates: Candidates, strategies: tuple[str, ...]) -> bool:
        """Take victims until the request fits, and return whether it does."""
        queue, asked = self._queue, [fr for fr, amount in self._request.items() if amount]
        queue.add(self._request)
        fits = False
        for victim in self._fair_victims(candidates, strategies):
            self._take_victim(victim)
            has_quota = min(map(queue.available, asked), default=0) >= 0
            if fits := has_quota and (self._plan is None or self._plan.fits()):
                break
        queue.add(self._request, -1)
        return fits

    def _fair_victims(
        self, candidates: Candidates, strategies: tuple[str, ...]
    ) -> Iterator[Workload]:
        """Yield the victims that the first strategy allows, and then those that the second does."""
        within_nominal = not self._queue.borrows(self._short)
        deferred: Candidates = {}
        for target in self._targets(candidates):
            left = candidates[target]
            if target is self._queue or within_nominal:
                yield left.pop()
                continue
            ours, path = self._split_at_common_ancestor(target)
            if self._outranks_the_rest(target):
                break
            at = _last_allowed(left, ours.share(), path[-1], strategies[0])
            if at + 1 < len(left):  # The second strategy looks only at a queue's first.
                deferred.setdefault(target, left[-1:])
                del left[at + 1 :]
            if left:
                yield left.pop()
        if len(strategies) < 2:
            return
        for target in self._targets(deferred):
            ours, path = self._split_at_common_ancestor(target)
            first = deferred.pop(target)[-1]
            if ours.share() < path[-1].share():
                yield first
            elif self._outranks_the_rest(target):
                return

    def _outranks_the_rest(self, target: QuotaNode) -> bool:
        """Return whether our share stays above that of this target and all later ones."""
        return self._queue.tree.root.height == 1 and self._queue.share() > target.share()

    def _targets(self, candidates: Candidates) -> Iterator[QuotaNode]:
        """Keep yielding the queue with candidates to which the highest shares lead."""
        ours, exhausted = self._queue.path, set[QuotaNode]()
        while ours[-1] not in exhausted:
            node = ours[-1]
            while node.children:
                best: QuotaNode | None = None
                best_rank: tuple[object, ...] = ()
                for child in node.children:
                    rank: tuple[object, ...]
                    if child in exhausted or not (child.children or candidates.get(child)):
                        continue
                    if child not in ours and not child.excess():
                        exhausted.add(child)
                        continue
                    if child.children:
                        rank = child.share(), 2, ()
                    else:
                        first = candidates[child][-1].victim_rank
                        rank = child.share(), child is not ours[0], first
                    if rank > best_rank:
                        best, best_rank = child, rank
                if best is None:
                    break
                node = best
            if candidates.get(node):
                yield node
            else:
                exhausted.add(node)


def _in_order(candidates: Candidates) -> list[Workload]:
    return sorted(chain.from_iterable(candidates.values()), key=VICTIM_RANK, reverse=True)


def _last_allowed(candidates: list[Workload], ours: Share, theirs: QuotaNode, strategy: str) -> int:
    """Return the index of the last candidate that the strategy lets us take, or else -1."""
    if strategy != FINAL_SHARE:
        return len(candidates) - 1 if ours < theirs.share() else -1
    if ours > theirs.share():  # Taking a candidate can only lower their share.
        return -1
    too_large: set[int] = set()  # Alike workloads share one mapping of their usage.
    for at in reversed(range(len(candidates))):
        if id((victim := candidates[at]).usage) not in too_large:
            assert victim.queue is not None
            if ours <= theirs.share_without(victim.queue, victim.usage):
                return at
            too_large.add(id(victim.usage))
    return -1


def add_usage(workload: Workload, sign: int) -> None:
    """Add an admitted workload's usage to its tree, or take it out if `sign` is -1."""
    assert workload.queue is not None
    workload.queue.add(workload.usage, sign)


def add_usage_and_places(workload: Workload, sign: int) -> None:
    """Do as `add_usage`, and likewise take or give back the workload's places."""
    assert workload.queue is not None
    workload.queue.add(workload.usage, sign)
    workload.queue.room.add(workload.places, sign)
