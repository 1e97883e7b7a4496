"""The admission of a job that was running when its cluster was dumped."""

from __future__ import annotations

from collections.abc import Mapping

from sim.objects.kinds.operators.cursor import Cursor
from sim.objects.values.duration import Timestamp
from sim.objects.values.quantity import PODS
from sim.tiers.kueue.cache.state import ClusterQueueState, Flavors, Workload
from sim.tiers.kueue.scheduler.flavors import flavor_mismatch


def admission_of(workload: Workload) -> Cursor:
    """Return the `status.admission` of the workload's dumped object. Its data may be None."""
    return workload.dumped.root.at("status.admission") if workload.dumped else Cursor(None)


def admitted_at(workload: Workload) -> int | None:
    """Return when the dumped Workload got its quota, in nanoseconds since 1970, if it says."""
    if not workload.dumped:
        return None
    for condition in workload.dumped.root.items("status.conditions"):
        if condition.at("type").data == "QuotaReserved" and condition.at("lastTransitionTime").data:
            return Timestamp.parse(condition.at("lastTransitionTime").data)
    return None


def flavors_and_counts(
    workload: Workload, queue: ClusterQueueState | None
) -> tuple[Flavors, list[int]]:
    """Return the flavors and pod counts of a running job.

    Where its dumped Workload names no flavor, the first one that suits its pods is taken.
    """
    listed = admission_of(workload).items("podSetAssignments")
    by_name = {each.at("name").data: each for each in listed}
    flavors, counts = [], []
    for index, pod_set in enumerate(workload.pod_sets):
        given = by_name.get(pod_set.name, listed[index] if listed[index:] else Cursor(None))
        counts.append(min(pod_set.size, given.number("count", pod_set.size)))
        dumped_flavors = given.at("flavors").data
        flavors.append(
            _flavors(
                workload, index, queue, dumped_flavors if isinstance(dumped_flavors, dict) else {}
            )
        )
    return flavors, counts


def _flavors(
    workload: Workload,
    index: int,
    queue: ClusterQueueState | None,
    dumped_flavors: Mapping[str, str],
) -> dict[str, str]:
    if queue is None:
        return {}
    shape, asked, chosen = workload.pod_sets[index].shape, workload.requests[index], {}
    for resource, names in queue.flavors_of.items():
        if resource in asked or resource == PODS:
            suited = [
                n
                for n in names
                if n in queue.flavors and not flavor_mismatch(queue.flavors[n], shape)
            ]
            chosen[resource] = (
                dumped_flavors[resource]
                if dumped_flavors.get(resource) in names
                else (*suited, *names)[0]
            )
    return chosen
