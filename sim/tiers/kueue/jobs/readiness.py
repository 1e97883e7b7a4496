"""The time limits on an admitted workload: waitForPodsReady and the maximum execution time."""

from __future__ import annotations

from typing import Protocol

from sim.engine.api.store import Store
from sim.engine.clock import CONTROLLER
from sim.engine.ledger import EVICTED, FINISHED
from sim.objects.errors import Stuck
from sim.objects.kinds.node import Node
from sim.objects.pods.pod import AdmissionRequest, Pod
from sim.objects.values.duration import NEVER, SECOND
from sim.tiers.kueue.api.kinds import TIME_LIMIT
from sim.tiers.kueue.api.pending_reasons import Obstacle, PendingReason
from sim.tiers.kueue.cache.cache import Cache
from sim.tiers.kueue.cache.state import Workload
from sim.tiers.kueue.jobs.eviction_loops import EvictionLoopGuard
from sim.util.backoff import backoff

_BACKING_OFF = Obstacle(
    PendingReason.BACKING_OFF, "its pods were not all ready in time, and it is backing off"
)


class Evicter(Protocol):
    """The part of the manager by which a workload that times out is evicted."""

    workloads: dict[AdmissionRequest, Workload]

    def wake(self) -> None: ...
    def evict(self, workload: Workload, outcome: str) -> None: ...
    def hold_back(self, workload: Workload, obstacle: Obstacle, duration: int) -> None: ...


class Readiness:
    """A watcher of admitted workloads' pods, which evicts a workload that runs out of time."""

    def __init__(
        self, store: Store, cache: Cache, loop_guard: EvictionLoopGuard, manager: Evicter
    ) -> None:
        self._store, self._clock, self._cache = store, store.clock, cache
        self._loop_guard, self._manager = loop_guard, manager
        self._unready: set[Workload] = set()

    def start(self) -> None:
        store = self._store
        store.watch_pods(
            readiness=self.changed,
            terminating=self._pod_left,
            removed=self._pod_left,
            withdrawn=self._pod_left,
        )
        store.watch([Node], lambda old, new: self._loop_guard.note_progress())

    @property
    def blocks_admission(self) -> bool:
        """Whether `blockAdmission` holds all workloads back until an admitted one is ready."""
        rules = self._cache.policy.pods_ready
        return bool(self._unready and rules and rules.block_admission)

    def admitted(self, workload: Workload) -> None:
        """Start the timers of a workload that has just been admitted."""
        workload.pods_needed = sum(workload.counts) if workload.admission_request.makes_pods else 0
        rules = self._cache.policy.pods_ready
        self._start_waiting(workload, rules.timeout if rules else None)
        self._check(workload)
        given = workload.dumped.spec.get("maximumExecutionTimeSeconds") if workload.dumped else None
        limit = str(given or workload.admission_request.meta.labels.get(TIME_LIMIT, ""))
        if limit.isdecimal() and limit.strip("0"):
            remaining = max(0, int(limit[:9]) * SECOND - workload.time_admitted)
            self._clock.at(
                self._clock.now + remaining,
                CONTROLLER,
                self._expire,
                (workload, workload.admission_number),
            )

    def forget(self, workload: Workload) -> None:
        """Stop following a workload that was evicted or has ended."""
        workload.time_admitted += self._clock.now - max(0, workload.admitted_at)
        self._stop_waiting(workload)

    def changed(self, pod: Pod) -> None:
        """Note that a pod has become ready, or has stopped being ready."""
        request = pod.admission_request
        workload = self._manager.workloads.get(request) if request else None
        if workload and pod in workload.live_pods:
            if pod.ready:
                workload.ready_pods.add(pod)
            else:
                workload.ready_pods.discard(pod)
            self._check(workload)

    def _pod_left(self, pod: Pod) -> None:
        if pod.outcome == FINISHED:
            self._loop_guard.note_progress()
        request = pod.admission_request
        workload = self._manager.workloads.get(request) if request else None
        if workload and pod in workload.live_pods:
            workload.remove_pod(pod)
            if pod.outcome == FINISHED:
                workload.pods_needed -= 1
            self._check(workload)

    def _check(self, workload: Workload) -> None:
        """Stop the timer if all the pods are ready, or start it if they no longer are."""
        ready = len(workload.ready_pods) >= min(workload.pods_needed, sum(workload.counts))
        if ready and workload in self._unready:
            self._stop_waiting(workload)
            record, now = workload.record, self._clock.now
            if record.running == NEVER:
                record.running, record.starting = now, now - workload.admitted_at
        elif not ready and workload not in self._unready:
            rules = self._cache.policy.pods_ready
            recovery = rules.recovery_timeout if rules else None
            self._start_waiting(workload, rules.timeout if rules and recovery is None else recovery)

    def _start_waiting(self, workload: Workload, timeout: int | None) -> None:
        self._unready.add(workload)
        if timeout:
            due = self._clock.now + timeout
            self._clock.at(due, CONTROLLER, self._time_out, (workload, workload.timer_epoch))

    def _stop_waiting(self, workload: Workload) -> None:
        workload.timer_epoch += 1
        if self.blocks_admission:
            self._manager.wake()
        self._unready.discard(workload)

    def _time_out(self, timer: tuple[Workload, int]) -> None:
        """Evict a workload whose pods were not ready in time, with a backoff or for good."""
        (workload, epoch), manager, now = timer, self._manager, self._clock.now
        if epoch != workload.timer_epoch or (rules := self._cache.policy.pods_ready) is None:
            return
        requeuing, record = rules.requeuing_strategy, workload.record
        record.timeouts += 1
        limit = requeuing.backoff_limit_count
        if limit is None or workload.admission_request.kind == "Deployment":
            self._loop_guard.record(
                workload, "gets quota, but its pods are never all ready in time"
            )
        if limit is not None and record.timeouts > limit:
            self._deactivate(workload, "its pods were not ready in time, too often")
            return
        first, longest = requeuing.backoff_base_seconds, requeuing.backoff_max_seconds
        delay = backoff(first, record.timeouts - 1, longest) * SECOND
        manager.hold_back(workload, _BACKING_OFF, delay)
        if requeuing.timestamp == "Eviction":
            workload.timestamp = now, workload.created[1]
        manager.evict(workload, EVICTED)

    def _expire(self, timer: tuple[Workload, int]) -> None:
        """Deactivate a workload that has reached its maximum execution time."""
        workload, admission_number = timer
        if (
            workload.admission_number == admission_number
            and workload.admitted
            and workload.record.ended == NEVER
        ):
            self._deactivate(workload, "it ran past its maximum execution time")

    def _deactivate(self, workload: Workload, why: str) -> None:
        workload.held_by = Obstacle(PendingReason.DEACTIVATED, f"Kueue deactivated it: {why}")
        self._store.ledger.warn(
            Stuck(f"Kueue deactivated a job: {why}"), workload.admission_request.key
        )
        self._manager.evict(workload, EVICTED)
