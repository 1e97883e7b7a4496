"""ReplicaSet and ReplicationController."""

from __future__ import annotations

import heapq
from collections import Counter
from typing import Any, Protocol

from sim.controllers.owners import Owner, Owners
from sim.engine.ledger import DELETED
from sim.objects.duration import NEVER, SECOND
from sim.objects.pod import Pod
from sim.objects.podspec import PodTemplate
from sim.objects.workloads import revision

_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"


class Parent(Protocol):
    sets: list[ReplicaSetOwner]
    family: Any

    @property
    def scale(self) -> int: ...


class ReplicaSetOwner(Owner):
    def __init__(self, owners: Owners, workload: Any) -> None:
        super().__init__(owners, workload)
        self.replicas = 0  # a Deployment sets this, and leaves the object as it is
        self.parent: Parent | None = None
        self.template: PodTemplate | None = None
        self.revision = ""
        self._adopted = False

    def update(self, workload: Any) -> None:
        super().update(workload)
        self.replicas = workload.spec.replicas
        self.revision = revision(workload.spec.template)
        if workload.spec.template.spec:  # one that was rebuilt from its pods is given theirs
            self.template = self.read_template(workload)
        self.owners.poke(self.parent.family.owner if self.parent else None)

    def resize(self, replicas: int) -> bool:
        """Return whether that is a change."""
        changed, self.replicas = replicas != self.replicas, replicas
        if changed:
            self.sync()
        return changed

    def sync(self) -> None:
        if not self._adopted:
            self._adopted = True
            self.adopt_orphans()
        active = self.family.active
        while len(active) < self.replicas and self.template and self.create(self.template):
            pass
        if len(active) > self.replicas:
            for pod in self._first_to_go(len(active) - self.replicas):
                self.store.terminate(pod, DELETED)
        if self.parent is None:
            self.report(len(self.family.ready), self.replicas)

    def pod_changed(self, pod: Pod) -> None:
        self.owners.poke(self)
        if self.parent:
            self.owners.poke(self.parent.family.owner)

    @property
    def available_count(self) -> int:
        if not self.object.spec.min_ready_seconds:
            return len(self.family.ready)
        return sum(map(self.available, self.family.ready))

    def sync_at(self, time: int) -> None:
        if self.parent:
            self.parent.family.owner.sync_at(time)

    @property
    def scale(self) -> int:
        return self.parent.scale if self.parent else self.replicas

    def _first_to_go(self, count: int) -> list[Pod]:
        """Crowding is counted once, for nodes and not for zones, so scaling down can skew."""
        related = self.parent.sets if self.parent else [self]
        crowding = Counter(pod.node for each in related for pod in each.family.active)
        now = self.store.clock.now

        def order(pod: Pod) -> tuple[Any, ...]:
            since = pod.ready_since if pod.ready else pod.created
            # Dates have whole seconds, and ages within a power of two count as equal.
            age = (now - since // SECOND * SECOND).bit_length()
            placed = (pod.node is not None, pod.started != NEVER, pod.ready)
            return (*placed, _deletion_cost(pod), -crowding[pod.node], age, self.draw())

        return heapq.nsmallest(count, self.family.active, key=order)


def _deletion_cost(pod: Pod) -> int:
    try:
        return int(pod.annotations.get(_DELETION_COST, 0))
    except ValueError:
        return 0
