"""Sets of pods that have no end: a RayService's clusters, and the one that a RayJob leaves."""

from __future__ import annotations

from collections.abc import Sequence

from sim.controllers.workloads.pod_sets import PodSetJob, PodSetJobs, Role
from sim.engine.clock import CONTROLLER
from sim.engine.ledger import DELETED
from sim.objects.pods.pod import Gang, Pod
from sim.objects.values.duration import SECOND

_DELETION_DELAY = 60 * SECOND  # KubeRay keeps the old cluster this long after the new one is ready.


class LastingJob(PodSetJob):
    """A job that never ends. A role whose one pod has finished gets no more, and the rest stay."""

    def __init__(self, jobs: PodSetJobs, roles: Sequence[Role], gang: Gang | None) -> None:
        super().__init__(jobs, roles, gang)
        self._finished: set[int] = set()

    def pod_left(self, pod: Pod) -> None:
        role_index = self.live[pod]
        super().pod_left(pod)
        if self._done.pop(role_index, 0):
            self._finished.add(role_index)

    def sync(self) -> None:
        self.roles = [
            role._replace(pod_set=role.pod_set._replace(size=0)) if i in self._finished else role
            for i, role in enumerate(self.roles)
        ]
        super().sync()


class ServingJob(PodSetJob):
    """One cluster of a service. The cluster that it replaces stays until it is ready itself."""

    def __init__(self, jobs: PodSetJobs, roles: Sequence[Role], title: str) -> None:
        super().__init__(jobs, roles, None)
        self._title = title
        self._ready: set[Pod] = set()
        self._reported = (-1, -1)
        self._older: ServingJob | None = None
        self._newer: ServingJob | None = None
        self._took_over = False

    def follow(self, older: ServingJob) -> None:
        """Replace a cluster. If that had not taken over from its own forerunner yet, it ends."""
        if older._older and not older._took_over:
            pending, older = older, older._older
            pending._older, pending._newer = None, self
            pending.end(DELETED)
        self._older, older._newer = older, self

    def adopt(self, pod: Pod, role_index: int) -> None:
        super().adopt(pod, role_index)
        self.readiness_changed(pod)

    def pod_left(self, pod: Pod) -> None:
        super().pod_left(pod)
        self._ready.discard(pod)

    def readiness_changed(self, pod: Pod) -> None:
        (self._ready.add if pod.ready else self._ready.discard)(pod)
        self.enqueue()

    def sync(self) -> None:
        super().sync()
        if self._newer:
            self._newer.enqueue()
            return
        if self._older and not self._took_over and len(self._ready) >= self._size:
            self._took_over, clock = True, self.store.clock
            clock.at(clock.now + _DELETION_DELAY, CONTROLLER, self._older.end, DELETED)
        serving = self._older if self._older and not self._took_over else self
        counts = (len(serving._ready), serving._size)
        if counts != self._reported:
            self._reported = counts
            self.store.ledger.report(self.store.clock.now, self._title, *counts)

    def end(self, outcome: str, grace: bool = True) -> None:
        super().end(outcome, grace)
        if self._older:
            self._older.end(outcome, grace)
        self.enqueue()

    @property
    def _size(self) -> int:
        idle = self.over or (self.suspended and not self.admission_request)
        return 0 if idle else sum(role.pod_set.size for role in self.roles)
