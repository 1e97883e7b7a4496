"""The decision of one scheduling cycle: which heads of a tree's queues start or preempt.

The order under fair sharing follows `pkg/scheduler/fair_sharing_iterator.go` in Kueue.
"""

from __future__ import annotations

from collections.abc import Iterator

from sim.tiers.kueue.api.kinds import ANY
from sim.tiers.kueue.cache.quota import FlavorResource, QuotaNode, Share
from sim.tiers.kueue.cache.state import ClusterQueueState, Workload
from sim.tiers.kueue.queue.equivalence import Order
from sim.tiers.kueue.scheduler.flavors import FIT, NO_FIT, Assignment
from sim.tiers.kueue.scheduler.preemption import add_usage
from sim.tiers.kueue.topology.places import WorkloadPlaces


def decide(heads: list[Assignment], fair: bool) -> list[Assignment]:
    """Return the heads that start or preempt, in order. The tree's usage is left as it was."""
    if not any(head.possible for head in heads):
        return []
    if len(heads) == 1:
        return heads
    chosen: list[Assignment] = []
    added: list[tuple[ClusterQueueState, dict[FlavorResource, int], WorkloadPlaces]] = []
    preempted: dict[Workload, None] = {}
    for head in _by_share(heads) if fair else sorted(heads, key=_classical_order):
        if added and head.places and _lost_only_places(head, preempted):
            head = head.again()
        queue, usage, places = head.queue, head.usage, head.places
        if not head.possible:
            usage = _reserved(head)
            places = (usage and head.plan and head.plan.places_when_empty()) or ()
        elif not preempted.keys().isdisjoint(head.victims) or not _still_fits(head, preempted):
            continue
        else:
            chosen.append(head)
            preempted |= dict.fromkeys(head.victims)
        queue.add(usage)
        queue.room.add(places, 1)
        added.append((queue, usage, places))
    for queue, usage, places in added:
        queue.add(usage, -1)
        queue.room.add(places, -1)
    return chosen


def keeps_out(failed: Assignment, head: Assignment) -> bool:
    """Return whether what a failed head reserves leaves too little for a head after it."""
    failed.queue.add(reserved := _reserved(failed))
    fits = _still_fits(head, {})
    failed.queue.add(reserved, -1)
    return not fits


def rank(head: Assignment, fair: bool) -> tuple[object, ...]:
    """Return what orders the heads of one cohort's queues, before their workloads' `order` does."""
    return _fair_order((head.queue, head))[:-1] if fair else _classical_order(head)[:-1]


def _still_fits(head: Assignment, preempted: dict[Workload, None]) -> bool:
    """Return whether the head fits once its own victims and those of earlier heads are gone."""
    if not (preempted or head.victims):
        return head.queue.fits(head.usage)
    gone = [*preempted, *head.victims]
    for victim in gone:
        add_usage(victim, -1)
    fits = head.queue.fits(head.usage)
    for victim in gone:
        add_usage(victim, 1)
    return fits


def _lost_only_places(head: Assignment, preempted: dict[Workload, None]) -> bool:
    """Return whether earlier heads have taken the head's places, but have left it its quota."""
    assert head.plan is not None
    with head.queue.room.without(each.places for each in {*preempted, *head.victims}):
        return not head.plan.still_free(head.places) and _still_fits(head, preempted)


def _reserved(head: Assignment) -> dict[FlavorResource, int]:
    """Return the quota that a head which cannot start yet keeps from the heads after it."""
    queue, reserved = head.queue, {}
    if head.mode == NO_FIT or queue.spec.preemption.reclaim_within_cohort == ANY:
        return {}
    for fr, amount in head.usage.items():
        limit = queue.borrowing_limit.get(fr) if head.borrow_level else 0
        room = amount if limit is None else queue.nominal[fr] + limit - queue.usage[fr]
        reserved[fr] = max(0, min(amount, room))
    return reserved


def _classical_order(head: Assignment) -> tuple[int, Order]:
    return head.borrow_level, head.workload.order


def _by_share(heads: list[Assignment]) -> Iterator[Assignment]:
    """Yield the heads in fair sharing's order, holding a new tournament after each one.

    Separate trees take their turns in the classical order.
    """
    remaining: dict[QuotaNode, Assignment] = {
        head.queue: head for head in sorted(heads, key=_classical_order) if head.mode != NO_FIT
    }
    while remaining:
        if not any(head.mode == FIT or head.victims for head in remaining.values()):
            return
        winner = _tournament(next(iter(remaining)).path[-1], remaining)
        assert winner is not None
        yield remaining.pop(winner.queue)


def _tournament(node: QuotaNode, remaining: dict[QuotaNode, Assignment]) -> Assignment | None:
    """Return the head that wins below this node. At each cohort, the lowest share wins."""
    if not node.children:
        return remaining.get(node)
    entrants = [(child, head) for child in node.children if (head := _tournament(child, remaining))]
    if len(entrants) < 2:
        return entrants[0][1] if entrants else None
    return min(entrants, key=_fair_order)[1]


def _fair_order(entrant: tuple[QuotaNode, Assignment]) -> tuple[bool, Share, Order]:
    child, head = entrant
    head.queue.add(head.usage)
    borrows, share = child.borrows(head.usage), child.share()
    head.queue.add(head.usage, -1)
    return borrows, share, head.workload.order
