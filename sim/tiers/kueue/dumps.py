"""The admission of a job that was running when its cluster was dumped."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from sim.objects.errors import InputError
from sim.objects.kinds.operators.cursor import Cursor
from sim.objects.kinds.workloads import MAX_REPLICAS
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import Timestamp
from sim.objects.values.quantity import PODS
from sim.tiers.kueue.cache.state import ClusterQueueState, Flavors, Workload
from sim.tiers.kueue.topology.domains import Path
from sim.tiers.kueue.topology.places import Places
from sim.tiers.kueue.topology.room import Room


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
    flavors, counts = [], []
    for index, pod_set in enumerate(workload.pod_sets):
        given = _assignment_of(workload, index)
        counts.append(min(pod_set.size, given.number("count", pod_set.size)))
        dumped_flavors = given.at("flavors").data
        flavors.append(
            _flavors(
                workload, index, queue, dumped_flavors if isinstance(dumped_flavors, dict) else {}
            )
        )
    return flavors, counts


def places(
    workload: Workload, flavors: Flavors, counts: Sequence[int], room: Room
) -> tuple[list[Places], dict[Pod, Path]]:
    """Return the places of a running job, and the one that each of its pods is in.

    They are where the dumped Workload says, or else where the pods are. A pod set for which
    neither tells gets none, and its pods count like any others on their nodes.
    """
    request, found, place_of = workload.admission_request, list[Places](), dict[Pod, Path]()
    for index, asked in enumerate(workload.requests.topology if request.makes_pods else ()):
        flavor = next((name for name in flavors[index].values() if name in room.levels), None)
        if not (asked and flavor and set(asked.levels) <= set(room.levels[flavor])):
            continue
        demand = room.demand(flavor, index, workload.pod_sets[index].shape, counts[index], asked)
        leaf_with = demand.domains.leaf_with
        of_pods = {
            pod: leaf
            for pod, pod_set in request.running.items()
            if pod_set == index and (leaf := leaf_with(room.labels_of(pod)))
        }
        listed = Counter[Path]()
        with suppress(InputError):
            for labels, count in _domains(_assignment_of(workload, index).at("topologyAssignment")):
                if leaf := leaf_with(labels):
                    listed[leaf] += count
        for by_leaf in (listed, Counter(of_pods.values())):
            if by_leaf.total() == counts[index]:
                found.append(Places(demand, by_leaf, room.accounts))
                place_of |= of_pods
                break
    return found, place_of


def _assignment_of(workload: Workload, index: int) -> Cursor:
    """Return a pod set's entry in the dumped admission, by its name or else by its position."""
    listed, name = admission_of(workload).items("podSetAssignments"), workload.pod_sets[index].name
    named = [each for each in listed if each.at("name").data == name]
    return (*named, *listed[index:], Cursor(None))[0]


def _domains(assignment: Cursor) -> Iterator[tuple[dict[str, str], int]]:
    """Yield the labels and the count of pods of each domain of a `topologyAssignment`.

    v1beta1 lists the domains. v1beta2 has slices of them, in which a shared value stands once.
    """
    levels = [str(each.data) for each in assignment.items("levels")]
    for domain in assignment.items("domains"):
        values = [str(each.data) for each in domain.items("values")]
        yield dict(zip(levels, values, strict=False)), domain.number("count")
    for part in assignment.items("slices"):
        for at in range(min(part.number("domainCount"), MAX_REPLICAS)):
            values = [_value(each, at) for each in part.items("valuesPerLevel")]
            count = part.number(f"podCounts.individual[{at}]", part.number("podCounts.universal"))
            yield dict(zip(levels, values, strict=False)), count


def _value(of_level: Cursor, at: int) -> str:
    parts = "universal", "individual.prefix", f"individual.roots[{at}]", "individual.suffix"
    return "".join(str(of_level.at(each).data or "") for each in parts)


def _flavors(
    workload: Workload,
    index: int,
    queue: ClusterQueueState | None,
    dumped_flavors: Mapping[str, str],
) -> dict[str, str]:
    if queue is None:
        return {}
    asked, chosen = workload.requests.per_pod[index], {}
    for resource, names in queue.flavors_of.items():
        if resource in asked or resource == PODS:
            suited = [
                n for n in names if n in queue.flavors and not queue.mismatch(n, workload, index)
            ]
            chosen[resource] = (
                dumped_flavors[resource]
                if dumped_flavors.get(resource) in names
                else (*suited, *names)[0]
            )
    return chosen
