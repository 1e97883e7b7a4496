"""The guard that lets a run end although a job is admitted and evicted again and again."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable

from sim.engine.api.store import Store
from sim.objects.errors import Stuck
from sim.objects.pods.pod import AdmissionRequest
from sim.tiers.kueue.api.pending_reasons import Obstacle, PendingReason
from sim.tiers.kueue.cache.state import Workload

_ROUNDS = 10


class EvictionLoopGuard:
    """A counter of each job's evictions since anything else last happened.

    After ten of them, the job is kept out of its queue until something else does happen.
    """

    def __init__(self, store: Store, enqueue: Callable[[Workload], None]) -> None:
        self._store, self._enqueue = store, enqueue
        # All the workloads of a Deployment have one key.
        self._workload_counts: defaultdict[str, int] = defaultdict(int)
        self._evictions: Counter[str] = Counter()
        self._looping: dict[str, str] = {}
        self._held: dict[Workload, None] = {}

    def submitted(self, request: AdmissionRequest) -> None:
        self._workload_counts[request.key] += 1
        if request.kind != "Deployment":
            self.note_progress()

    def released(self, request: AdmissionRequest, finished: bool) -> None:
        self._workload_counts[request.key] -= 1
        if not self._workload_counts[request.key]:
            del self._workload_counts[request.key]
        if finished or request.key not in self._evictions:
            self.note_progress()

    def record(self, workload: Workload, what: str) -> None:
        """Count an eviction. `what` completes the sentence "the job ..." in the warning."""
        key = workload.admission_request.key
        self._evictions[key] += 1
        if self._evictions[key] >= _ROUNDS * self._workload_counts[key]:
            self._looping[key] = f"it {what}"
            self._store.ledger.warn(
                Stuck(
                    f"an admit-and-evict loop: the job {what}. After {_ROUNDS} rounds in which"
                    " nothing else happens, it is kept waiting until something does"
                ),
                key,
            )

    def obstacle(self, workload: Workload) -> Obstacle | None:
        """Return an obstacle if the workload's job is looping, and remember to requeue it later."""
        if text := self._looping.get(workload.admission_request.key):
            self._held[workload] = None
            return Obstacle(PendingReason.EVICTION_LOOP, text)
        return None

    def note_progress(self) -> None:
        """Forget all counts and requeue the held workloads, because something else has happened."""
        if self._evictions:
            self._evictions.clear()
            self._looping.clear()
            held, self._held = self._held, {}
            for workload in held:
                self._enqueue(workload)
