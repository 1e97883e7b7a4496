"""Why a workload waits, in words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from sim.objects.values.duration import SECOND, format_duration
from sim.objects.values.quantity import PODS, is_bytes, unit_size
from sim.tiers.kueue.flavors import FIT, Assignment, assign, unsuited
from sim.tiers.kueue.manager import Manager
from sim.tiers.kueue.quota import Queue, Slot
from sim.tiers.kueue.workload import Flavors, Workload

_SHOWN = 5


def _amount(resource: str, amount: int) -> str:
    return f"{amount / unit_size(resource):,.6g}{' GiB' * is_bytes(resource)}"


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _SHOWN:,} more" if names[_SHOWN:] else ""
    return ", ".join(names[:_SHOWN]) + more


def flavor_names(flavors: Flavors) -> str:
    names = dict.fromkeys(name for chosen in flavors for name in chosen.values())
    return f" on flavor{'s' * (len(names) > 1)} {', '.join(names)}" if names else ""


def trial(manager: Manager, workload: Workload) -> Assignment | None:
    if manager.obstacle(workload) or workload.queue is None:
        return None
    return assign(workload, workload.queue, manager.objects.policy.strategies)


def why(manager: Manager, workload: Workload) -> str:
    """One line, the same for all the alike workloads of a queue."""
    if (found := trial(manager, workload)) and not found.possible:
        refusals = dict.fromkeys(text for text, _ in _refusals(workload, found.queue, found))
        return f"ClusterQueue {found.queue.name}: {'; '.join(refusals)}"
    return held_back(manager, workload)


def oversized(workload: Workload, queue: Queue) -> str:
    """A resource of which it needs more than any flavor could ever give it, if there is one."""
    for resource, amount in workload.least().items():
        if all(amount > queue.most[name, resource] for name in queue.choices.get(resource, ())):
            return resource
    return ""


def held_back(manager: Manager, workload: Workload) -> str:
    """Whatever keeps it waiting, other than a lack of quota."""
    if obstacle := manager.obstacle(workload):
        return obstacle[1]
    if manager.readiness.blocks:
        return "blockAdmission holds it until an admitted job's pods are all ready"
    queue = workload.queue
    head = queue.line.head() if queue and queue.strict else None
    if queue and head and head is not workload and head.priority >= workload.priority:
        return f"ClusterQueue {queue.name} is StrictFIFO, and {head.record.name} is ahead of it"
    return "the quota is kept for a job that is ahead of it" if workload.in_line else ""


def lines(manager: Manager, workload: Workload) -> Iterator[str]:
    record, title = workload.record, f"{workload.record.name}, of priority {workload.priority},"
    if workload.flavors is not None:
        counts = f", with {sum(workload.counts)} of its {sum(workload.asked)} pods"
        where = f"ClusterQueue {record.cluster_queue}{flavor_names(workload.flavors)}"
        yield f"{title} is admitted to {where}{counts * (workload.counts != workload.asked)}"
        if waited := record.admitted - record.submitted:
            yield f"It waited {format_duration(waited / SECOND)} for quota"
    else:
        verb = "waits" if workload.admission_request in manager.workloads else "would wait"
        found = trial(manager, workload)
        if found and not found.possible:
            yield f"{title} {verb} in ClusterQueue {record.cluster_queue}"
        elif text := held_back(manager, workload):
            yield f"{title} {verb}: {text}"
        elif found:
            where = f"ClusterQueue {record.cluster_queue}{flavor_names(found.flavors)}"
            yield f"{title} would be admitted to {where}"
        if found and (found.mode != FIT or list(found.counts) != workload.asked):
            yield from _shortage(workload, found.queue, found)
        if found and found.possible and list(found.counts) != workload.asked:
            yield f"Only {sum(found.counts)} of its {sum(workload.asked)} pods would start"
    if record.evictions:
        yield f"Evictions so far: {record.evictions}"


def _shortage(workload: Workload, queue: Queue, found: Assignment) -> Iterator[str]:
    for text, slot in dict(_refusals(workload, queue, found)).items():
        yield text[0].upper() + text[1:]
        if slot and (holders := _holders(queue, slot)):
            yield f"  held by {holders}"
    if found.victims:
        yield f"It would preempt {_some([each.record.name for each in found.victims])}"
    else:
        yield "It would preempt nobody"


def _refusals(
    workload: Workload, queue: Queue, found: Assignment
) -> Iterator[tuple[str, Slot | None]]:
    """For each pod set in turn, what is wrong with each flavor of a group that has no room."""
    taken: Counter[Slot] = Counter()
    for number, (pod_set, count) in enumerate(zip(workload.pod_sets, workload.asked, strict=True)):
        asked = {name: n * count for name, n in workload.requests[number].items() if n}
        asked |= {PODS: count} if PODS in queue.choices else {}
        for resource in sorted(asked.keys() - queue.choices.keys()):
            yield f"no flavor has quota for {resource}", None
        groups = {id(names): names for name, names in queue.choices.items() if name in asked}
        for names in groups.values():
            group = {name: n for name, n in asked.items() if queue.choices.get(name) is names}
            said = {
                flavor: [(f"flavor {flavor} {text}", None)]
                if (text := unsuited(queue.flavors[flavor], pod_set.shape))
                else list(_lacks(queue, flavor, group, taken))
                for flavor in names
            }
            roomy = [flavor for flavor in names if not said[flavor]]
            short = {flavor for flavor, _ in found.short}.intersection(names)
            for flavor in names if short or not roomy else ():
                yield from said[flavor]
            taken.update({(flavor, name): n for flavor in roomy[:1] for name, n in group.items()})


def _lacks(
    queue: Queue, flavor: str, asked: dict[str, int], taken: Counter[Slot]
) -> Iterator[tuple[str, Slot | None]]:
    for resource, amount in asked.items():
        slot = flavor, resource
        needs, free, most = amount + taken[slot], max(0, queue.free(slot)), queue.most[slot]
        if needs > free:
            lack, whole, left, limit = (
                _amount(resource, n) for n in (needs - free, needs, free, most)
            )
            rest = (
                f"the queue can never have more than {limit}" if needs > most else f"{left} is free"
            )
            yield (
                f"flavor {flavor} lacks {lack} {resource}: the job needs {whole}, and {rest}",
                slot,
            )


def _holders(queue: Queue, slot: Slot) -> str:
    """Its own workloads, and those of the queues that borrow."""
    queues = [q for q in queue.path[-1].queues if q is queue or q.borrows([slot])]
    holders = [each for q in queues for each in q.admitted if each.usage.get(slot)]
    holders.sort(key=lambda each: -each.usage[slot])
    return _some(
        [
            f"{each.record.name} ({_amount(slot[1], each.usage[slot])}"
            + (")" if each.queue is queue else f", in {each.record.cluster_queue}, which borrows)")
            for each in holders
        ]
    )
