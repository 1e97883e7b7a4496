"""Jobs that are admitted and evicted without end."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from sim.engine.api.admission_hook import AdmissionRequest
from sim.engine.api.store import Store
from sim.tiers.kueue.workload import Workload

_ROUNDS = 10


class Loops:
    """After ten evictions in which nothing else happens, a job rests until something does."""

    def __init__(self, store: Store, enqueue: Callable[[Workload], None]) -> None:
        self._store, self._enqueue = store, enqueue
        self._parts: Counter[str] = Counter()  # a Deployment's workloads have one key
        self._strikes: Counter[str] = Counter()
        self._looping: dict[str, str] = {}
        self._resting: dict[Workload, None] = {}

    def came(self, admission_request: AdmissionRequest) -> None:
        self._parts[admission_request.key] += 1
        if admission_request.kind != "Deployment":
            self.progress()

    def left(self, admission_request: AdmissionRequest, finished: bool) -> None:
        self._parts[admission_request.key] -= 1
        if not self._parts[admission_request.key]:
            del self._parts[admission_request.key]
        if finished or admission_request.key not in self._strikes:
            self.progress()

    def strike(self, workload: Workload, what: str) -> None:
        key = workload.admission_request.key
        self._strikes[key] += 1
        if self._strikes[key] >= _ROUNDS * self._parts[key]:
            self._looping[key] = f"it {what}"
            self._store.ledger.warn(
                f"an admit-and-evict loop: the job {what}. After {_ROUNDS} rounds in which nothing"
                " else happens, it is kept waiting until something does",
                key,
            )

    def hold(self, workload: Workload) -> tuple[str, str] | None:
        if text := self._looping.get(workload.admission_request.key):
            self._resting[workload] = None
            return "admit-and-evict loop", text
        return None

    def progress(self) -> None:
        if self._strikes:
            self._strikes.clear()
            self._looping.clear()
            resting, self._resting = self._resting, {}
            for workload in resting:
                self._enqueue(workload)
