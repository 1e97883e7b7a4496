"""The messages that say why a workload waits, for `explain` and for the end of a run."""

from __future__ import annotations

from collections.abc import Iterator

from sim.objects.values.duration import SECOND, format_duration
from sim.objects.values.quantity import PODS, is_bytes, unit_size
from sim.tiers.kueue.cache.quota import FlavorResource
from sim.tiers.kueue.cache.state import ClusterQueueState, Flavors, Workload
from sim.tiers.kueue.manager import Manager
from sim.tiers.kueue.scheduler.flavors import FIT, NO_FIT, Assignment, assign, scans
from sim.tiers.kueue.scheduler.shortages import shortages
from sim.tiers.kueue.topology.places import WorkloadPlaces
from sim.util.text import counted, first_few

_SHOWN = 5
_Refusal = tuple[str, FlavorResource | None]  # It holds a message, and the quota that is short.


def _amount(resource: str, amount: int) -> str:
    unit = " GiB" if is_bytes(resource) else ""
    return f"{amount / unit_size(resource):,.6g}{unit}"


def _on_flavors(flavors: Flavors) -> str:
    names = dict.fromkeys(name for chosen in flavors for name in chosen.values())
    noun = "flavors" if len(names) > 1 else "flavor"
    return f" on {noun} {', '.join(names)}" if names else ""


def _try_assign(manager: Manager, workload: Workload) -> Assignment | None:
    """Return the assignment that the workload would get now, or None if it cannot queue."""
    if manager.obstacle(workload) or workload.queue is None:
        return None
    return assign(workload, workload.queue, manager.cache.policy.strategies)


def why_pending(manager: Manager, workload: Workload) -> str:
    """Say why the workload waits, in a line that holds for its whole equivalence class."""
    if (assignment := _try_assign(manager, workload)) and not assignment.possible:
        refusals = dict.fromkeys(text for text, _ in _refusals(manager, workload, assignment))
        return f"ClusterQueue {assignment.queue.name}: {'; '.join(refusals)}"
    return _other_reason(manager, workload)


def oversized_resource(workload: Workload, queue: ClusterQueueState) -> str:
    """Name a resource of which the workload needs more than any flavor could ever give, if any."""
    asked = (each for _, amounts in workload.least_requests() for each in amounts.items())
    for resource, amount in asked:
        if (
            amount
            and resource != PODS
            and all(
                amount > queue.potential[name, resource]
                for name in queue.flavors_of.get(resource, ())
            )
        ):
            return resource
    return ""


def why_never_placed(manager: Manager, workload: Workload) -> str:
    """Say why the workload's pods would get no places even with no other job, if that is so."""
    first = _try_assign(manager, workload) if workload.requests.topology else None
    if first is None or first.possible or any(each.least for each in workload.pod_sets):
        return ""
    attempts = [each for _, each in scans(first, manager.cache.policy.strategies)]
    if any(each.mode != NO_FIT for each in attempts):
        return ""
    refusals = dict(_refusals(manager, workload, first))
    return "" if any(refusals.values()) else "; ".join(refusals)


def _other_reason(manager: Manager, workload: Workload) -> str:
    """Say what keeps the workload waiting other than a lack of quota, if anything does."""
    if obstacle := manager.obstacle(workload):
        return obstacle.message
    if manager.readiness.blocks_admission:
        return "blockAdmission holds it until an admitted job's pods are all ready"
    queue = workload.queue
    head = queue.pending.workloads[0] if queue and queue.strict and queue.pending else None
    if queue and head and head is not workload and head.order < manager.order.of(workload):
        return f"ClusterQueue {queue.name} is StrictFIFO, and {head.record.name} is ahead of it"
    return "the quota is kept for a job that is ahead of it" if workload.queued else ""


def describe(manager: Manager, workload: Workload) -> Iterator[str]:
    """Yield the lines that `explain` prints about a workload."""
    record, title = workload.record, f"{workload.record.name}, of priority {workload.priority},"
    if workload.flavors is not None:
        where = f"ClusterQueue {record.cluster_queue}{_on_flavors(workload.flavors)}"
        if workload.counts != workload.wanted_counts:
            where += f", with {sum(workload.counts)} of its {sum(workload.wanted_counts)} pods"
        yield f"{title} is admitted to {where}"
        yield from _domains(workload, workload.places, "is")
        if waited := record.admitted - record.submitted:
            yield f"It waited {format_duration(waited / SECOND)} for quota"
    else:
        verb = "waits" if workload.admission_request in manager.workloads else "would wait"
        assignment = _try_assign(manager, workload)
        if assignment and not assignment.possible:
            yield f"{title} {verb} in ClusterQueue {record.cluster_queue}"
        elif text := _other_reason(manager, workload):
            yield f"{title} {verb}: {text}"
        elif assignment:
            where = f"ClusterQueue {record.cluster_queue}{_on_flavors(assignment.flavors)}"
            yield f"{title} would be admitted to {where}"
            yield from _domains(workload, assignment.places, "would be")
        if assignment and (
            assignment.mode != FIT or list(assignment.counts) != workload.wanted_counts
        ):
            yield from _shortage(manager, workload, assignment)
        if assignment and assignment.possible and list(assignment.counts) != workload.wanted_counts:
            starting, wanted = sum(assignment.counts), sum(workload.wanted_counts)
            yield f"Only {starting} of its {wanted} pods would start"
    if record.evictions:
        yield f"Evictions so far: {record.evictions}"


def _shortage(manager: Manager, workload: Workload, assignment: Assignment) -> Iterator[str]:
    """Yield lines on the quota that is short, who holds it, and whom the workload would preempt."""
    for text, fr in dict(_refusals(manager, workload, assignment)).items():
        yield text[0].upper() + text[1:]
        if fr and (holders := _holders(assignment.queue, fr)):
            yield f"  held by {holders}"
    if assignment.victims:
        names = [victim.record.name for victim in assignment.victims]
        yield f"It would preempt {first_few(names, _SHOWN)}"
    else:
        yield "It would preempt nobody"


def _refusals(manager: Manager, workload: Workload, assignment: Assignment) -> Iterator[_Refusal]:
    """Yield what is wrong with each flavor of the resource groups that have no room."""
    queue = assignment.queue
    for flavor, resource, needs, mismatch in shortages(workload, queue, assignment.short):
        if mismatch:
            yield f"flavor {flavor} {mismatch}", None
        elif not flavor:
            yield f"no flavor has quota for {resource}", None
        else:
            yield _lack(queue, (flavor, resource), needs), (flavor, resource)
    if assignment.possible:
        attempts = [assignment]
    else:
        attempts = [each for _, each in scans(assignment, manager.cache.policy.strategies)]
    yield from ((text, None) for text in map(_misfit, attempts) if text)


def _misfit(assignment: Assignment) -> str:
    """Say why an assignment's pods have no places, or return no text if that is not the trouble."""
    workload, plan, levels = assignment.workload, assignment.plan, assignment.queue.room.levels
    if plan is None:
        for index, chosen in enumerate(assignment.flavors):
            names = sorted(levels.keys() & chosen.values())
            if len(names) > 1:
                return f"one pod set cannot be placed in both flavors {names[0]} and {names[1]}"
            asks = workload.requests.per_pod[index] or PODS in assignment.queue.flavors_of
            if workload.topology_request(index) and not (names or (asks and not chosen)):
                return "pods that request nothing of a flavor with a Topology cannot be placed"
        return ""
    when_empty = assignment.mode == NO_FIT
    if not (step := plan.first_misfit(when_empty)):
        return ""
    demand, request = step[0], step[0].request
    if not demand.in_order:
        return "the levels of slices must be within the job's level, and each within the last"
    pods = counted(demand.count, "pod") + (" and their leader" if step[1:] else "")
    if request.layers:
        pods += f" in slices of {demand.slice_size} per {request.layers[0].topology}"
    flavor, most = demand.domains.flavor, demand.most * demand.slice_size
    text = f"flavor {flavor} has no room for {pods}"
    if request.required:
        text = f"no {request.level} of flavor {flavor} has room for {pods}"
    text += ", even with no other job" if when_empty else ""
    return text if step[1:] else f"{text}: the most is {most}"


def _domains(workload: Workload, places: WorkloadPlaces, verb: str) -> Iterator[str]:
    """Yield a line for each pod set on where its pods go."""
    for each in places:
        domains = [f"{'/'.join(path)} ({count})" for path, count in each.counts.items()]
        if domains:
            name = workload.pod_sets[each.pod_set].name
            yield f"Pod set {name} {verb} placed in {first_few(domains, _SHOWN)}"


def _lack(queue: ClusterQueueState, fr: FlavorResource, needs: int) -> str:
    (flavor, resource), free, most = fr, max(0, queue.available(fr)), queue.potential[fr]
    lack, whole, left, limit = (_amount(resource, n) for n in (needs - free, needs, free, most))
    rest = f"the queue can never have more than {limit}" if needs > most else f"{left} is free"
    return f"flavor {flavor} lacks {lack} {resource}: the job needs {whole}, and {rest}"


def _holders(queue: ClusterQueueState, fr: FlavorResource) -> str:
    """List the workloads that use this quota, in the queue and in those that borrow it."""
    queues = [q for q in queue.tree.queues if q is queue or q.borrows([fr])]
    holders = [each for q in queues for each in q.admitted if each.usage.get(fr)]
    holders.sort(key=lambda each: -each.usage[fr])
    names = []
    for holder in holders:
        amount = _amount(fr[1], holder.usage[fr])
        where = (
            "" if holder.queue is queue else f", in {holder.record.cluster_queue}, which borrows"
        )
        names.append(f"{holder.record.name} ({amount}{where})")
    return first_few(names, _SHOWN)
