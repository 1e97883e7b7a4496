"""The order in which a ReplicaSet deletes pods when it has too many."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Sequence
from functools import cache

from sim.controllers.workloads.controller import AnyController
from sim.controllers.workloads.owners import OwnedPods
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import NEVER, SECOND

_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
Rank = tuple[float, ...]


class DeletionOrder:
    """A heap of a ReplicaSet's pods, kept through a rollout so that no step ranks them all.

    A rank that has grown is corrected when it reaches the top. One that may have shrunk is
    pushed again, for which `touch` must be told of each related pod that is made, bound or
    changed.
    """

    def __init__(self, controller: AnyController) -> None:
        self._controller = controller
        self._heap: list[tuple[Rank, int, Pod]] = []
        self._tie_breaker = cache(lambda pod: controller.draw())  # It stands for the UID.
        self._touched = dict(controller.pods.active)

    def touch(self, pod: Pod) -> None:
        """Have the pod and those on the same node ranked again at the next `take`."""
        self._touched[pod] = None

    def take(self, count: int, related: Sequence[OwnedPods]) -> list[Pod]:
        """Choose `count` pods to delete. `related` has the pods of all the Deployment's sets.

        As in Kubernetes, the related pods are counted once, before any goes, and by node and not
        by zone. Scaling down can therefore skew a spread.
        """
        active, pods_on = self._controller.pods.active, self._controller.owners.kubelet.pods_on

        @cache
        def related_pods_on(node: str | None) -> int:
            on_node = pods_on.get(node or "", {}).keys()
            return sum(len(on_node & owned.active.keys()) for owned in related)

        touched, self._touched = self._touched, {}
        for node in dict.fromkeys(pod.node or "" for pod in touched):
            touched |= pods_on.get(node, {})
        for pod in filter(active.__contains__, touched):
            heapq.heappush(self._heap, (self._rank(pod, related_pods_on), pod.uid, pod))
        victims: dict[Pod, None] = {}
        while len(victims) < count:
            pushed_rank, _, pod = heapq.heappop(self._heap)
            if pod in active and pod not in victims:
                rank = self._rank(pod, related_pods_on)
                if rank <= pushed_rank:
                    victims[pod] = None
                else:
                    heapq.heappush(self._heap, (rank, pod.uid, pod))
        return list(victims)

    def _rank(self, pod: Pod, related_pods_on: Callable[[str | None], int]) -> Rank:
        """Return the pod's sort key. The lowest is deleted first."""
        since = pod.ready_since if pod.ready else pod.created
        # Dates have whole seconds, and ages within a power of two count as equal.
        age = (self._controller.store.clock.now - since // SECOND * SECOND).bit_length()
        exists = pod not in self._controller.store.refused
        placed = (exists, pod.node is not None, pod.started != NEVER, pod.ready)
        return (
            *placed,
            deletion_cost(pod),
            -related_pods_on(pod.node),
            age,
            self._tie_breaker(pod),
        )


def deletion_cost(pod: Pod) -> int:
    try:
        return int(pod.annotations.get(_DELETION_COST, 0))
    except ValueError:
        return 0
