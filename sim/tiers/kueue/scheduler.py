"""Runs cycles in each tree of cohorts in which something may be able to start."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from sim.engine.api.store import Store
from sim.engine.ledger import PREEMPTED
from sim.objects.values.duration import SECOND
from sim.tiers.kueue.cycle import decide
from sim.tiers.kueue.flavors import FIT, assign
from sim.tiers.kueue.gauges import Gauges
from sim.tiers.kueue.kinds import ANY
from sim.tiers.kueue.line import FEW
from sim.tiers.kueue.preemption import reach
from sim.tiers.kueue.quota import Node, Queue
from sim.tiers.kueue.workload import NO_QUOTA, Workload

if TYPE_CHECKING:
    from sim.tiers.kueue.manager import Manager

# Kueue leaves every parked job for a second. That shows only in one that lost the race for its
# victims' quota: woken at once, it would preempt again and again within one instant.
_PARKED_FOR = SECOND
_OUTRUN = NO_QUOTA, "another job took the quota that it had preempted for"


class Scheduler:
    def __init__(self, store: Store, manager: Manager) -> None:
        self._clock, self._manager = store.clock, manager
        self._gauges = Gauges(store.ledger)
        self._due: dict[Node, None] = {}
        self._freed: set[Node] = set()

    def start_over(self) -> None:
        """The trees were built anew."""
        self._due = dict.fromkeys(each.path[-1] for each in self._manager.objects.queues.values())
        self._freed = set(self._due)
        self._gauges.start_over(self._due, self._clock.now)

    def touch(self, queue: Queue, freed: bool = False) -> None:
        self._due[root := queue.path[-1]] = None
        if freed:
            self._freed.add(root)
        self._manager.wake()

    def run(self) -> None:
        touched, readiness = dict(self._due), self._manager.readiness
        while self._due and not readiness.blocks:
            root = next(iter(self._due))
            del self._due[root]
            touched[root] = None
            if self._cycle(root):
                self._due[root] = None
            else:
                self._due.pop(root, None)
        for root in touched:
            self._gauges.record(root, self._clock.now)

    def _cycle(self, root: Node) -> bool:
        """Return whether it changed anything."""
        manager = self._manager
        strategies = manager.objects.policy.strategies
        if root in self._freed:
            self._freed.remove(root)
            _wake_parked(root, bool(strategies))
        heads, parked = [], False
        for queue in root.queues:
            if (head := queue.line.head()) is None:
                continue
            if _fails_unnoticed(head, queue, bool(strategies)):
                queue.line.park(head, queue.ceiling)
                parked = True
            else:
                heads.append(assign(head, queue, strategies))
        if not heads:
            return parked
        failed = [each for each in heads if not (each.possible or each.queue.strict)]
        chosen = decide(heads, bool(strategies))
        for each in failed:
            if each.workload is each.queue.line.preemptor:
                manager.set_aside(each.workload, _OUTRUN, _PARKED_FOR)
            else:
                each.queue.line.park(each.workload, each.queue.ceiling)
        for each in chosen:
            if each.victims and not each.queue.strict:
                each.queue.line.preemptor = each.workload
            for victim in each.victims:
                if victim.admitted and victim.admission_request in manager.workloads:
                    manager.evict(victim, PREEMPTED, each.workload)
        for each in chosen:
            if each.mode == FIT and not manager.readiness.blocks:
                manager.admit(each.workload, each.flavors, list(each.counts))
        return bool(chosen or failed or parked)


def _fails_unnoticed(head: Workload, queue: Queue, fair: bool) -> bool:
    """It is sure to fail, and has no bearing on the other heads: it reserves nothing."""
    if queue.strict or queue.spec.preemption.reclaim_within_cohort != ANY:
        return False
    if head is queue.line.preemptor or (fair and queue.path[-1].height > 1):
        return False
    return not queue.line.group_of(head).is_within(partial(reach, queue, fair))


def _wake_parked(root: Node, fair: bool) -> None:
    for queue in root.queues:
        queue.line.wake(partial(reach, queue, fair))
    # Where queues race for the freed quota, the cycles that each spends on failures can decide.
    lines = [queue.line for queue in root.queues]
    if sum(map(len, lines)) <= FEW and sum(line.head() is not None for line in lines) > 1:
        for line in lines:
            line.try_all()
