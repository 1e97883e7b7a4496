"""Which pods a ReplicaSet gives up first."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Sequence
from functools import cache

from sim.controllers.workloads.owners import AnyController, OwnedPods
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import NEVER, SECOND

_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
Rank = tuple[float, ...]


class DeletionOrder:
    """A heap that lasts through a rollout, which would otherwise rank all pods at every step.

    A rank that has grown is corrected when it reaches the top. One that may have shrunk is pushed
    again, for which `touch` must be told of each related pod that is made, bound or changed.
    """

    def __init__(self, controller: AnyController) -> None:
        self._controller = controller
        self._heap: list[tuple[Rank, int, Pod]] = []
        self._lot = cache(lambda pod: controller.draw())  # stands for the order of UIDs
        self._touched = dict(controller.pods.active)

    def touch(self, pod: Pod) -> None:
        self._touched[pod] = None

    def take(self, count: int, related: Sequence[OwnedPods]) -> list[Pod]:
        """Crowding is counted once, for nodes and not for zones, so scaling down can skew."""
        active, pods_on = self._controller.pods.active, self._controller.owners.kubelet.pods_on

        @cache
        def crowding(node: str | None) -> int:
            here = pods_on.get(node or "", {}).keys()
            return sum(len(here & owned.active.keys()) for owned in related)

        touched, self._touched = self._touched, {}
        for node in dict.fromkeys(pod.node or "" for pod in touched):
            touched |= pods_on.get(node, {})
        for pod in filter(active.__contains__, touched):
            heapq.heappush(self._heap, (self._rank(pod, crowding), pod.uid, pod))
        going: dict[Pod, None] = {}
        while len(going) < count:
            was, _, pod = heapq.heappop(self._heap)
            if pod in active and pod not in going:
                rank = self._rank(pod, crowding)
                if rank <= was:
                    going[pod] = None
                else:
                    heapq.heappush(self._heap, (rank, pod.uid, pod))
        return list(going)

    def _rank(self, pod: Pod, crowding: Callable[[str | None], int]) -> Rank:
        since = pod.ready_since if pod.ready else pod.created
        # Dates have whole seconds, and ages within a power of two count as equal.
        age = (self._controller.store.clock.now - since // SECOND * SECOND).bit_length()
        placed = (pod.node is not None, pod.started != NEVER, pod.ready)
        return (*placed, _deletion_cost(pod), -crowding(pod.node), age, self._lot(pod))


def _deletion_cost(pod: Pod) -> int:
    try:
        return int(pod.annotations.get(_DELETION_COST, 0))
    except ValueError:
        return 0
