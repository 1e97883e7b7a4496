"""The admission of a job that was running when its cluster was dumped."""

from __future__ import annotations

from collections.abc import Mapping

from sim.objects.kinds.frameworks import Cursor
from sim.objects.values.duration import Timestamp
from sim.objects.values.quantity import PODS
from sim.tiers.kueue.flavors import unsuited
from sim.tiers.kueue.quota import Queue
from sim.tiers.kueue.workload import Flavors, Workload


def admission_of(workload: Workload) -> Cursor:
    return workload.dumped.root.at("status.admission") if workload.dumped else Cursor(None)


def admitted_at(workload: Workload) -> int | None:
    """As a date."""
    for each in workload.dumped.root.items("status.conditions") if workload.dumped else ():
        if each.at("type").data == "QuotaReserved" and each.at("lastTransitionTime").data:
            return Timestamp.parse(each.at("lastTransitionTime").data)
    return None


def recorded(workload: Workload, queue: Queue | None) -> tuple[Flavors, list[int]]:
    """Its flavors and counts. Where its Workload does not tell, its pods' node selector does."""
    listed = admission_of(workload).items("podSetAssignments")
    by_name = {each.at("name").data: each for each in listed}
    flavors, counts = [], []
    for number, pod_set in enumerate(workload.pod_sets):
        given = by_name.get(pod_set.name, listed[number] if listed[number:] else Cursor(None))
        counts.append(min(pod_set.size, given.number("count", pod_set.size)))
        said = given.at("flavors").data
        flavors.append(_flavors(workload, number, queue, said if isinstance(said, dict) else {}))
    return flavors, counts


def _flavors(
    workload: Workload, number: int, queue: Queue | None, said: Mapping[str, str]
) -> dict[str, str]:
    shape, asked, chosen = workload.pod_sets[number].shape, workload.requests[number], {}
    for resource, names in queue.choices.items() if queue else ():
        assert queue is not None
        if resource in asked or resource == PODS:
            suited = [
                n for n in names if n in queue.flavors and not unsuited(queue.flavors[n], shape)
            ]
            chosen[resource] = (
                said[resource] if said.get(resource) in names else (*suited, *names)[0]
            )
    return chosen
