"""The loop that admits and preempts workloads. It follows `pkg/scheduler/scheduler.go` in Kueue."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Protocol

from sim.engine.api.store import Store
from sim.engine.ledger import PREEMPTED
from sim.objects.pods.pod import AdmissionRequest
from sim.objects.values.duration import SECOND
from sim.tiers.kueue.api.kinds import ANY
from sim.tiers.kueue.api.pending_reasons import Obstacle, PendingReason
from sim.tiers.kueue.cache.cache import Cache
from sim.tiers.kueue.cache.gauges import Gauges
from sim.tiers.kueue.cache.state import ClusterQueueState, CohortTree, Flavors, Workload
from sim.tiers.kueue.jobs.readiness import Readiness
from sim.tiers.kueue.queue.pending import SHORT_QUEUE
from sim.tiers.kueue.scheduler.cycle import decide
from sim.tiers.kueue.scheduler.flavors import FIT, assign
from sim.tiers.kueue.scheduler.preemption import max_available

# Kueue requeues inadmissible jobs only after a second. That matters only for a preemptor that lost
# its victims' quota to another job: requeued at once, it would preempt without end in one instant.
_REQUEUE_DELAY = SECOND
_LOST_RACE = Obstacle(
    PendingReason.NO_QUOTA, "another job took the quota that it had preempted for"
)


class Admitter(Protocol):
    """The part of the manager that carries out the scheduler's decisions."""

    workloads: dict[AdmissionRequest, Workload]

    def wake(self) -> None: ...
    def admit(self, workload: Workload, flavors: Flavors, counts: Sequence[int]) -> None: ...
    def evict(self, workload: Workload, outcome: str, by: Workload | None = None) -> None: ...
    def hold_back(self, workload: Workload, obstacle: Obstacle, duration: int) -> None: ...


class Scheduler:
    """Kueue's scheduler, which runs cycles in each tree that has changed until nothing starts."""

    def __init__(self, store: Store, cache: Cache, readiness: Readiness, manager: Admitter) -> None:
        self._clock, self._cache = store.clock, cache
        self._readiness, self._manager = readiness, manager
        self._gauges = Gauges(store.ledger)
        self._due: dict[CohortTree, None] = {}
        self._freed: set[CohortTree] = set()  # These trees have had quota freed.

    def reset(self) -> None:
        """Start again with the trees that the cache has just built."""
        self._due = dict.fromkeys(queue.tree for queue in self._cache.queues.values())
        self._freed = set(self._due)
        self._gauges.reset(self._due, self._clock.now)

    def mark_changed(self, queue: ClusterQueueState, freed: bool = False) -> None:
        """Ask for a cycle in the queue's tree. With `freed`, inadmissible workloads are retried."""
        self._due[tree := queue.tree] = None
        if freed:
            self._freed.add(tree)
        self._manager.wake()

    def run(self) -> None:
        """Run cycles until they change nothing, and then record the trees' gauges."""
        changed, readiness = dict(self._due), self._readiness
        while self._due and not readiness.blocks_admission:
            tree = next(iter(self._due))
            del self._due[tree]
            changed[tree] = None
            if self._cycle(tree):
                self._due[tree] = None
            else:
                self._due.pop(tree, None)
        for tree in changed:
            self._gauges.record(tree, self._clock.now)

    def _cycle(self, tree: CohortTree) -> bool:
        """Try the head of each of the tree's queues, and return whether that changed anything."""
        manager = self._manager
        strategies = self._cache.policy.strategies
        if tree in self._freed:
            self._freed.remove(tree)
            _requeue_inadmissible(tree, bool(strategies))
        heads, skipped = [], False
        for queue in tree.queues:
            if (workload := queue.pending.head()) is None:
                continue
            if _fails_unnoticed(workload, queue, bool(strategies)):
                queue.pending.set_inadmissible(workload, queue.ceiling)
                skipped = True
            else:
                heads.append(assign(workload, queue, strategies))
        if not heads:
            return skipped
        failed = [head for head in heads if not (head.possible or head.queue.strict)]
        chosen = decide(heads, bool(strategies))
        for head in failed:
            if head.workload is head.queue.pending.preemptor:
                manager.hold_back(head.workload, _LOST_RACE, _REQUEUE_DELAY)
            else:
                head.queue.pending.set_inadmissible(head.workload, head.queue.ceiling)
        for head in chosen:
            if head.victims and not head.queue.strict:
                head.queue.pending.preemptor = head.workload
            for victim in head.victims:
                if victim.admitted and victim.admission_request in manager.workloads:
                    manager.evict(victim, PREEMPTED, head.workload)
        for head in chosen:
            if head.mode == FIT and not self._readiness.blocks_admission:
                manager.admit(head.workload, head.flavors, list(head.counts))
        return bool(chosen or failed or skipped)


def _fails_unnoticed(head: Workload, queue: ClusterQueueState, fair: bool) -> bool:
    """Return whether the head is sure to fail, and reserves nothing from the other heads."""
    if queue.strict or queue.spec.preemption.reclaim_within_cohort != ANY:
        return False
    if head is queue.pending.preemptor or (fair and queue.tree.root.height > 1):
        return False
    return not queue.pending.class_of(head).is_within(partial(max_available, queue, fair))


def _requeue_inadmissible(tree: CohortTree, fair: bool) -> None:
    for queue in tree.queues:
        queue.pending.requeue_waiting(partial(max_available, queue, fair))
    # Where queues race for the freed quota, the cycles that each spends on failures can decide.
    queues = [queue.pending for queue in tree.queues]
    if (
        sum(map(len, queues)) <= SHORT_QUEUE
        and sum(pending.head() is not None for pending in queues) > 1
    ):
        for pending in queues:
            pending.try_all()
