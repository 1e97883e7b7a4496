"""Whom a workload would evict."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from sim.tiers.kueue.config import FINAL_SHARE
from sim.tiers.kueue.kinds import ANY, NEVER
from sim.tiers.kueue.quota import Node, Queue, Slot
from sim.tiers.kueue.workload import Workload


def _order(workload: Workload) -> tuple[int, int, int]:
    return workload.priority, -workload.admitted_at, -workload.turn


class Search:
    """It takes victims out of the tree's usage as it goes, and leaves all as it was."""

    def __init__(
        self, preemptor: Workload, queue: Queue, request: Mapping[Slot, int], short: list[Slot]
    ) -> None:
        self._preemptor, self._queue = preemptor, queue
        self._request, self._short = request, short
        self._policy = queue.spec.preemption
        self._victims: list[Workload] = []

    def victims(self, strategies: tuple[str, ...]) -> list[Workload]:
        candidates = self._candidates()
        if not candidates:
            return []
        if strategies:
            return self._end(self._fairly(candidates, strategies), True)
        return self._classically(candidates)

    def _candidates(self) -> dict[Node, list[Workload]]:
        own, policy, short = self._queue, self._policy, self._short
        priority, found = self._preemptor.priority, {}
        for queue in own.path[-1].queues:
            rule = policy.within_cluster_queue if queue is own else policy.reclaim_within_cohort
            if rule == NEVER or not (queue is own or queue.borrows(short)):
                continue
            below = 2**32 if rule == ANY else priority
            chosen = [each for each in queue.admitted if each.priority < below]
            if rule == "LowerOrNewerEqualPriority":
                place = self._preemptor.place
                chosen += [w for w in queue.admitted if w.priority == priority and w.place > place]
            if chosen := [each for each in chosen if not each.usage.keys().isdisjoint(short)]:
                found[queue] = chosen
        return found  # type: ignore[return-value]

    def _fits(self, may_borrow: bool) -> bool:
        queue = self._queue
        for slot, amount in self._request.items():
            if amount > queue.free(slot) and amount:
                return False
            if not may_borrow and queue.use[slot] + amount > queue.nominal[slot]:
                return False
        return True

    def _take(self, victim: Workload) -> None:
        self._victims.append(victim)
        shift(victim, -1)

    def _end(self, fits: bool, may_borrow: bool) -> list[Workload]:
        """Spare those that turn out not to be needed, and put the usage back."""
        victims, self._victims = self._victims, []
        for at in reversed(range(len(victims) - 1) if fits else ()):
            shift(victims[at], 1)
            if self._fits(may_borrow):
                del victims[at]
            else:
                shift(victims[at], -1)
        for victim in victims:
            shift(victim, 1)
        return victims if fits else []

    def _below_ancestor(self, other: Node) -> tuple[Node, list[Node]]:
        """Our node just below the common ancestor, and the other's path up to there."""
        ours = self._queue.path
        at = next(i for i, node in enumerate(other.path) if node in ours)
        return ours[ours.index(other.path[at]) - 1], other.path[:at]

    # Without fair sharing

    def _classically(self, candidates: dict[Node, list[Workload]]) -> list[Workload]:
        queue, short = self._queue, self._short
        own = sorted(candidates.pop(queue, ()), key=_order)
        entitled: list[Workload] = []
        others: list[Workload] = []
        paths, holders = {}, self._holders()
        for other, workloads in candidates.items():
            ours, paths[other] = self._below_ancestor(other)
            if all(node.borrows(short) for node in paths[other]):
                (entitled if ours in holders else others).extend(workloads)
        entitled.sort(key=_order)
        others.sort(key=_order)
        while_borrowing = self._policy.while_borrowing
        full = any(queue.use[slot] >= queue.nominal[slot] for slot in short)
        if not (entitled or others) or (full and not while_borrowing):
            attempts = [True]
        else:
            attempts = [True, False] if while_borrowing or entitled else [False, True]
        for may_borrow in attempts:
            allowed = [each for each in others if not may_borrow or self._yields_to_borrower(each)]
            for victim in (*entitled, *allowed, *own):
                if victim.queue is queue or all(n.borrows(short) for n in paths[victim.queue]):  # type: ignore[index]
                    self._take(victim)
                    if self._fits(may_borrow):
                        return self._end(True, may_borrow)
            self._end(False, may_borrow)
        return []

    def _holders(self) -> list[Node]:
        """Our path, from the first node whose own quota holds the whole request."""
        left, path = dict(self._request), self._queue.path
        for at, node in enumerate(path):
            if all(node.use[slot] + n <= node.total[slot] for slot, n in left.items()):
                return path[at:]
            left = {slot: max(0, n - node.spare(slot)) for slot, n in left.items()}
        return []

    def _yields_to_borrower(self, victim: Workload) -> bool:
        threshold = self._policy.borrow_within_cohort.max_priority_threshold
        return (
            self._policy.while_borrowing
            and victim.priority < self._preemptor.priority
            and (threshold is None or victim.priority <= threshold)
        )

    # With fair sharing

    def _fairly(self, candidates: dict[Node, list[Workload]], strategies: tuple[str, ...]) -> bool:
        for workloads in candidates.values():
            workloads.sort(key=_order, reverse=True)  # so that the first is popped
        self._queue.add(self._request)
        fits = False
        for victim in self._fair_victims(candidates, strategies):
            self._take(victim)
            self._queue.add(self._request, -1)
            fits = self._fits(True)
            self._queue.add(self._request)
            if fits:
                break
        self._queue.add(self._request, -1)
        return fits

    def _fair_victims(
        self, candidates: dict[Node, list[Workload]], strategies: tuple[str, ...]
    ) -> Iterator[Workload]:
        within_nominal = not self._queue.borrows(self._short)
        aside: dict[Node, list[Workload]] = {}
        for target in self._targets(candidates):
            left = candidates[target]
            if target is self._queue or within_nominal:
                yield left.pop()
                continue
            ours, path = self._below_ancestor(target)
            our_share, theirs = ours.share(), path[-1]
            passes = our_share < theirs.share()
            while left:
                victim = left.pop()
                if strategies[0] == FINAL_SHARE:
                    shift(victim, -1)
                    passes = our_share <= theirs.share()
                    shift(victim, 1)
                if passes:
                    yield victim
                    break
                aside.setdefault(target, []).insert(0, victim)
        for target in self._targets(aside) if strategies[1:] else ():
            ours, path = self._below_ancestor(target)
            first = aside.pop(target)[-1]
            if ours.share() < path[-1].share():
                yield first

    def _targets(self, candidates: dict[Node, list[Workload]]) -> Iterator[Node]:
        """Again and again, the queue that is reached by way of the highest shares."""
        ours, spent = self._queue.path, set[Node]()
        while ours[-1] not in spent:
            node = ours[-1]
            while node.children:
                ranks = {}
                for child in node.children:
                    if child in spent or not (child.children or candidates.get(child)):
                        continue
                    if child not in ours and not child.borrows(child.use):
                        spent.add(child)
                    elif child.children:
                        ranks[child] = child.share(), 2, ()
                    else:
                        first = tuple(-n for n in _order(candidates[child][-1]))
                        ranks[child] = child.share(), child is not ours[0], first  # type: ignore[assignment]
                if not ranks:
                    break
                node = max(ranks, key=ranks.__getitem__)
            if candidates.get(node):
                yield node
            else:
                spent.add(node)


def shift(workload: Workload, sign: int) -> None:
    """Add an admitted workload's usage to its tree, or take it out."""
    workload.queue.add(workload.usage, sign)  # type: ignore[union-attr]


def reach(queue: Queue, fair: bool, priority: int, resource: str) -> int:
    """No less than a workload of this priority could get in one flavor, by any preemption."""
    policy, best = queue.spec.preemption, 0
    within, reclaim = policy.within_cluster_queue, policy.reclaim_within_cohort
    for flavor in queue.choices.get(resource, ()):
        slot = flavor, resource
        free = most = queue.free(slot)
        if within != NEVER:
            below = priority + (within != "LowerPriority")
            for theirs, held in queue.by_priority.items():
                if theirs < below:
                    most += held[slot]
        if reclaim != NEVER:
            most += _reclaimable(queue, fair, slot, free)
        best = max(best, free, min(most, queue.most[slot]))
    return best


def _reclaimable(queue: Queue, fair: bool, slot: Slot, free: int) -> int:
    """At most, beyond what is free and what its own victims hold."""
    room = queue.nominal[slot] - queue.use[slot]
    confined = len(queue.path) == 2 and not (fair or queue.spec.preemption.while_borrowing)
    if confined and room <= 0:
        return 0
    others = [each for each in queue.path[-1].queues if each is not queue]
    if confined:  # it can take from others only to end within its own quota
        taken = sum([each.use[slot] for each in others if each.use[slot] > each.total[slot]])
        return max(0, min(taken, room - free))
    # A victim that is taken for one resource frees the others too.
    borrowers = [each for each in others if each.borrows(each.use)]
    taken = sum([each.use[slot] for each in borrowers])
    if taken and fair and queue.path[-1].height == 1:  # or with a share no higher than theirs
        unweighted, share = max([each.share() for each in borrowers])
        if not unweighted:
            return max(0, min(taken, room - free + queue.borrowed_at(share, slot[1])))
    return taken
