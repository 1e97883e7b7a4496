"""The messages that say why a workload waits, for `explain` and for the end of a run."""

from __future__ import annotations

from collections.abc import Iterator

from sim.objects.values.duration import SECOND, format_duration
from sim.objects.values.quantity import PODS, is_bytes, unit_size
from sim.tiers.kueue.cache.quota import FlavorResource
from sim.tiers.kueue.cache.state import ClusterQueueState, Flavors, Workload
from sim.tiers.kueue.manager import Manager
from sim.tiers.kueue.scheduler.flavors import FIT, Assignment, assign
from sim.tiers.kueue.scheduler.shortages import shortages
from sim.util.text import first_few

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
        refusals = dict.fromkeys(
            text for text, _ in _refusals(workload, assignment.queue, assignment)
        )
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
        if assignment and (
            assignment.mode != FIT or list(assignment.counts) != workload.wanted_counts
        ):
            yield from _shortage(workload, assignment.queue, assignment)
        if assignment and assignment.possible and list(assignment.counts) != workload.wanted_counts:
            starting, wanted = sum(assignment.counts), sum(workload.wanted_counts)
            yield f"Only {starting} of its {wanted} pods would start"
    if record.evictions:
        yield f"Evictions so far: {record.evictions}"


def _shortage(
    workload: Workload, queue: ClusterQueueState, assignment: Assignment
) -> Iterator[str]:
    """Yield lines on the quota that is short, who holds it, and whom the workload would preempt."""
    for text, fr in dict(_refusals(workload, queue, assignment)).items():
        yield text[0].upper() + text[1:]
        if fr and (holders := _holders(queue, fr)):
            yield f"  held by {holders}"
    if assignment.victims:
        names = [victim.record.name for victim in assignment.victims]
        yield f"It would preempt {first_few(names, _SHOWN)}"
    else:
        yield "It would preempt nobody"


def _refusals(
    workload: Workload, queue: ClusterQueueState, assignment: Assignment
) -> Iterator[_Refusal]:
    """Yield what is wrong with each flavor of the resource groups that have no room."""
    for flavor, resource, needs, mismatch in shortages(workload, queue, assignment.short):
        if mismatch:
            yield f"flavor {flavor} {mismatch}", None
        elif not flavor:
            yield f"no flavor has quota for {resource}", None
        else:
            yield _lack(queue, (flavor, resource), needs), (flavor, resource)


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
