"""The loop that admits and preempts workloads. It follows `pkg/scheduler/scheduler.go` in Kueue."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from sim.engine.api.store import Store
from sim.engine.ledger import PREEMPTED
from sim.objects.pods.pod import AdmissionRequest
from sim.objects.values.duration import SECOND
from sim.tiers.kueue.api.pending_reasons import Obstacle, PendingReason
from sim.tiers.kueue.cache.cache import Cache
from sim.tiers.kueue.cache.gauges import Gauges
from sim.tiers.kueue.cache.state import ClusterQueueState, CohortTree, Flavors, Workload
from sim.tiers.kueue.jobs.order import QueueOrder
from sim.tiers.kueue.jobs.readiness import Readiness
from sim.tiers.kueue.scheduler.flavors import FIT
from sim.tiers.kueue.scheduler.lookahead import next_cycle
from sim.tiers.kueue.topology.places import WorkloadPlaces

# Kueue requeues inadmissible jobs only after a second. That matters only for a preemptor that lost
# its victims' quota to another job: requeued at once, it would preempt without end in one instant.
_REQUEUE_DELAY = SECOND
_LOST_RACE = Obstacle(PendingReason.BEHIND, "another job took the quota that it had preempted for")


class Admitter(Protocol):
    """The part of the manager that carries out the scheduler's decisions."""

    workloads: dict[AdmissionRequest, Workload]
    order: QueueOrder

    def wake(self) -> None: ...
    def admit(
        self, workload: Workload, flavors: Flavors, counts: Sequence[int], places: WorkloadPlaces
    ) -> None: ...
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
        self._with_topology: list[ClusterQueueState] = []
        self._room_freed = False

    def reset(self) -> None:
        """Start again with the trees that the cache has just built."""
        self._due = dict.fromkeys(queue.tree for queue in self._cache.queues.values())
        self._freed = set(self._due)
        self._with_topology = [each for each in self._cache.queues.values() if each.has_topology]
        self._gauges.reset(self._due, self._clock.now)

    def mark_changed(self, queue: ClusterQueueState, freed: bool = False) -> None:
        """Ask for a cycle in the queue's tree. With `freed`, inadmissible workloads are retried."""
        self._due[tree := queue.tree] = None
        if freed:
            self._freed.add(tree)
        self._manager.wake()

    def mark_room_freed(self) -> None:
        """Have the queues that lack room retried, after those that have changed themselves."""
        self._room_freed = True
        if any(each.lacks_room or each.pending.active_count for each in self._with_topology):
            self._manager.wake()

    def run(self) -> None:
        """Run cycles until they change nothing, and then record the trees' gauges."""
        changed, readiness = dict(self._due), self._readiness
        while not readiness.blocks_admission and (trees := self._next_trees()):
            for tree in trees:
                self._due.pop(tree, None)
                changed[tree] = None
            if self._cycle(trees):
                self._due |= dict.fromkeys(trees)
        for tree in changed:
            self._gauges.record(tree, self._clock.now)

    def _next_trees(self) -> list[CohortTree]:
        """Return the trees of the next cycle. They compete under blockAdmission, or for room."""
        due, placing = self._due, self._with_topology
        if not due and self._room_freed:
            self._room_freed = False
            self._freed.update(each.tree for each in placing if each.lacks_room)
            due |= {q.tree: None for q in placing if q.lacks_room or q.pending.active_count}
        if not due or ((rules := self._cache.policy.pods_ready) and rules.block_admission):
            return list(due)
        first = next(iter(due))
        if not (placing and any(each.has_topology for each in first.queues)):
            return [first]
        return list({q.tree: None for q in placing if q.tree in due or q.pending.active_count})

    def _cycle(self, trees: list[CohortTree]) -> bool:
        """Carry out the next cycle that has an effect, and return whether there was one."""
        manager = self._manager
        queues = [queue for tree in trees for queue in tree.queues]
        for queue in queues:
            if queue.tree in self._freed:
                queue.pending.requeue_inadmissible()
                queue.lacks_room = False
        self._freed.difference_update(trees)
        chosen, lost = next_cycle(queues, self._cache.policy.strategies)
        for head in lost:
            manager.hold_back(head.workload, _LOST_RACE, _REQUEUE_DELAY)
        for head in chosen:
            # In a user's order, the victims could come ahead of it even under StrictFIFO.
            if head.victims and (not head.queue.strict or manager.order.is_users):
                head.queue.pending.preemptor = head.workload
            for victim in head.victims:
                if victim.admitted and victim.admission_request in manager.workloads:
                    manager.evict(victim, PREEMPTED, head.workload)
        for head in chosen:
            if head.mode == FIT and not self._readiness.blocks_admission:
                manager.admit(head.workload, head.flavors, list(head.counts), head.places)
        return bool(chosen or lost)
