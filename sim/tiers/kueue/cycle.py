"""One scheduling cycle in one tree of cohorts: which heads start, and which evict."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sim.tiers.kueue.flavors import FIT, NO_FIT, Assignment
from sim.tiers.kueue.kinds import ANY
from sim.tiers.kueue.preemption import shift
from sim.tiers.kueue.quota import Node, Queue, Slot
from sim.tiers.kueue.workload import Workload


def decide(heads: list[Assignment], fair: bool) -> list[Assignment]:
    """Those that go ahead, in order. The usage is left as it was."""
    if not any(head.possible for head in heads):
        return []
    if len(heads) == 1:
        return heads
    chosen: list[Assignment] = []
    added: list[tuple[Queue, dict[Slot, int]]] = []
    doomed: dict[Workload, None] = {}
    for head in _by_share(heads) if fair else sorted(heads, key=_classical_order):
        queue, usage = head.queue, head.usage
        if not head.possible:
            if head.mode == NO_FIT or queue.spec.preemption.reclaim_within_cohort == ANY:
                continue
            usage = _reserved(head)
        elif not doomed.keys().isdisjoint(head.victims) or not _still_fits(head, doomed):
            continue
        else:
            chosen.append(head)
            doomed |= dict.fromkeys(head.victims)
        queue.add(usage)
        added.append((queue, usage))
    for queue, usage in added:
        queue.add(usage, -1)
    return chosen


def _still_fits(head: Assignment, doomed: dict[Workload, None]) -> bool:
    if not (doomed or head.victims):
        return head.queue.fits(head.usage)
    gone = [*doomed, *head.victims]
    for victim in gone:
        shift(victim, -1)
    fits = head.queue.fits(head.usage)
    for victim in gone:
        shift(victim, 1)
    return fits


def _reserved(head: Assignment) -> dict[Slot, int]:
    """What a head that waits for quota keeps from those after it."""
    queue, kept = head.queue, {}
    for slot, amount in head.usage.items():
        limit = queue.borrowing_limit.get(slot) if head.level else 0
        room = amount if limit is None else queue.nominal[slot] + limit - queue.use[slot]
        kept[slot] = max(0, min(amount, room))
    return kept


def _classical_order(head: Assignment) -> tuple[Any, ...]:
    return head.level, -head.workload.priority, head.workload.place


def _by_share(heads: list[Assignment]) -> Iterator[Assignment]:
    """A tournament from the leaves up, held again after each winner has been dealt with."""
    left: dict[Node, Assignment] = {head.queue: head for head in heads if head.mode != NO_FIT}
    while left:
        if not any(head.mode == FIT or head.victims for head in left.values()):
            return
        winner = _winner(heads[0].queue.path[-1], left)
        assert winner is not None
        yield left.pop(winner.queue)


def _winner(node: Node, left: dict[Node, Assignment]) -> Assignment | None:
    if not node.children:
        return left.get(node)
    entrants = [(child, head) for child in node.children if (head := _winner(child, left))]
    if len(entrants) < 2:
        return entrants[0][1] if entrants else None
    return min(entrants, key=_standing)[1]


def _standing(entrant: tuple[Node, Assignment]) -> tuple[Any, ...]:
    child, head = entrant
    head.queue.add(head.usage)
    borrows, share = child.borrows(head.usage), child.share()
    head.queue.add(head.usage, -1)
    return borrows, share, -head.workload.priority, head.workload.place
