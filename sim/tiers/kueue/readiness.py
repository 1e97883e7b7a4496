"""Following an admitted job's pods until all are ready, and waitForPodsReady."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sim.engine.api.store import Store
from sim.engine.clock import CONTROLLER
from sim.engine.ledger import EVICTED, FINISHED
from sim.objects.kinds.node import Node
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import NEVER, SECOND
from sim.tiers.kueue.kinds import TIME_LIMIT
from sim.tiers.kueue.workload import Workload

if TYPE_CHECKING:
    from sim.tiers.kueue.manager import Manager


class Readiness:
    def __init__(self, store: Store, manager: Manager) -> None:
        self._store, self._clock, self._manager = store, store.clock, manager
        self._unready: set[Workload] = set()

    def start(self) -> None:
        store = self._store
        store.watch_pods(readiness=self.changed, terminating=self._left, removed=self._left)
        store.watch([Node], lambda old, new: self._manager.loops.progress())

    @property
    def blocks(self) -> bool:
        rules = self._manager.objects.policy.pods_ready
        return bool(self._unready and rules and rules.block_admission)

    def admitted(self, workload: Workload) -> None:
        workload.needed = sum(workload.counts) * workload.admission_request.makes_pods
        rules = self._manager.objects.policy.pods_ready
        self._wait(workload, rules.timeout if rules else None)
        self._check(workload)
        given = workload.dumped.spec.get("maximumExecutionTimeSeconds") if workload.dumped else None
        limit = str(given or workload.admission_request.meta.labels.get(TIME_LIMIT, ""))
        if limit.isdecimal() and limit.strip("0"):
            left = max(0, int(limit[:9]) * SECOND - workload.ran)
            self._clock.at(
                self._clock.now + left, CONTROLLER, self._expire, (workload, workload.turn)
            )

    def forget(self, workload: Workload) -> None:
        workload.ran += self._clock.now - max(0, workload.admitted_at)
        self._stop_waiting(workload)

    def changed(self, pod: Pod) -> None:
        workload = self._manager.workloads.get(pod.admission_request)
        if workload and pod in workload.live:
            (workload.up.add if pod.ready else workload.up.discard)(pod)
            self._check(workload)

    def _left(self, pod: Pod) -> None:
        if pod.outcome == FINISHED:
            self._manager.loops.progress()
        workload = self._manager.workloads.get(pod.admission_request)
        if workload and pod in workload.live:
            workload.made[workload.live.pop(pod)[0]] -= 1
            workload.up.discard(pod)
            workload.needed -= pod.outcome == FINISHED
            self._check(workload)

    def _check(self, workload: Workload) -> None:
        ready = len(workload.up) >= min(workload.needed, sum(workload.counts))
        if ready and workload in self._unready:
            self._stop_waiting(workload)
            record, now = workload.record, self._clock.now
            if record.running == NEVER:
                record.running, record.starting = now, now - workload.admitted_at
        elif not ready and workload not in self._unready:
            rules = self._manager.objects.policy.pods_ready
            again = rules.recovery_timeout if rules else None
            self._wait(workload, rules.timeout if rules and again is None else again)

    def _wait(self, workload: Workload, timeout: int | None) -> None:
        self._unready.add(workload)
        if timeout:
            due = self._clock.now + timeout
            self._clock.at(due, CONTROLLER, self._time_out, (workload, workload.epoch))

    def _stop_waiting(self, workload: Workload) -> None:
        workload.epoch += 1
        if self.blocks:
            self._manager.wake()
        self._unready.discard(workload)

    def _time_out(self, timer: tuple[Workload, int]) -> None:
        (workload, epoch), manager, now = timer, self._manager, self._clock.now
        if epoch != workload.epoch or (rules := manager.objects.policy.pods_ready) is None:
            return
        requeuing, record = rules.requeuing_strategy, workload.record
        record.timeouts += 1
        limit = requeuing.backoff_limit_count
        if limit is None or workload.admission_request.kind == "Deployment":
            manager.loops.strike(workload, "gets quota, but its pods are never all ready in time")
        if limit is not None and record.timeouts > limit:
            self._deactivate(workload, "its pods were not ready in time, too often")
            return
        delay = requeuing.backoff_base_seconds << min(record.timeouts - 1, 32)
        why = "backing off", "its pods were not all ready in time, and it is backing off"
        manager.set_aside(workload, why, min(delay, requeuing.backoff_max_seconds) * SECOND)
        if requeuing.timestamp == "Eviction":
            workload.place = now, workload.created[1]
        manager.evict(workload, EVICTED)

    def _expire(self, timer: tuple[Workload, int]) -> None:
        workload, turn = timer
        if workload.turn == turn and workload.admitted and workload.record.ended == NEVER:
            self._deactivate(workload, "it ran past its maximum execution time")

    def _deactivate(self, workload: Workload, why: str) -> None:
        workload.held = "deactivated", f"Kueue deactivated it: {why}"
        self._store.ledger.warn(f"Kueue deactivated a job: {why}", workload.admission_request.key)
        self._manager.evict(workload, EVICTED)
