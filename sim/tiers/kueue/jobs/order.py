"""The order in which workloads are tried: Kueue's own, or that of a user's queue sort plugin."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.scheduler.queue.scheduling_queue import SortKey
from sim.tiers.kueue.cache.state import Workload
from sim.tiers.kueue.queue.equivalence import Order


class QueueOrder:
    """The source of each workload's place in its queue. Ties go by age under either order."""

    def __init__(self, users_sort_key: Callable[[], SortKey | None]) -> None:
        self._users_sort_key = users_sort_key

    @property
    def is_users(self) -> bool:
        return self._users_sort_key() is not None

    def of(self, workload: Workload) -> Order:
        """Return the workload's place. A user's order takes the lowest key of any pod set."""
        if sort_key := self._users_sort_key():
            return min(map(sort_key, _samples(workload)), default=()), workload.timestamp
        return (-workload.priority,), workload.timestamp


def _samples(workload: Workload) -> Iterator[Pod]:
    """Yield a pod like those of each pod set, but with the priority of the workload."""
    request = workload.admission_request
    pods = {index: pod for pod, (index, _) in workload.live_pods.items()}
    pods |= {index: waiting[0] for index, waiting in request.waiting.items() if waiting}
    for index, pod_set in enumerate(workload.pod_sets):
        pod = pods.get(index) or Pod(request.meta.name, pod_set.shape)
        shape = pod.shape
        if shape.priority != workload.priority:
            shape = Shape(shape.template, replace(shape.spec, priority=workload.priority))
        sample = Pod(pod.name, shape, pod.run_time)
        sample.annotations = pod.annotations
        yield sample
