"""Which quota a waiting workload is short of, and whose it is."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

from sim.objects.values.quantity import PODS
from sim.tiers.kueue.api.pending_reasons import PendingReason
from sim.tiers.kueue.cache.quota import FlavorResource
from sim.tiers.kueue.cache.state import ClusterQueueState, Workload
from sim.tiers.kueue.jobs.workload_pods import WorkloadPods


class Shortage(NamedTuple):
    """A resource of which a flavor has too little, or a flavor that does not suit the pods."""

    flavor: str  # This is empty if the queue has no quota for the resource at all.
    resource: str = ""
    needs: int = 0  # This includes what the workload's earlier pod sets take.
    mismatch: str = ""


def shortages(
    workload: Workload, queue: ClusterQueueState, short: Collection[FlavorResource] = ()
) -> Iterator[Shortage]:
    """Yield what is wrong with each flavor of the resource groups that have no room.

    A group also counts if an assignment chose one of its flavors that is `short`.
    """
    taken: dict[FlavorResource, int] = {}
    for index, count in enumerate(workload.wanted_counts):
        asked = {name: n * count for name, n in workload.requests[index].items() if n}
        if PODS in queue.flavors_of:
            asked[PODS] = count
        for resource in sorted(asked.keys() - queue.flavors_of.keys()):
            yield Shortage("", resource)
        for names in dict.fromkeys(n for name, n in queue.flavors_of.items() if name in asked):
            group = {name: n for name, n in asked.items() if queue.flavors_of.get(name) is names}
            found: list[Shortage] = []
            with_room = ""
            for flavor in names:
                before = len(found)
                if text := queue.mismatch(flavor, workload, index):
                    found.append(Shortage(flavor, mismatch=text))
                    continue
                for name, amount in group.items():
                    needs = amount + taken.get((flavor, name), 0)
                    if needs > max(0, queue.available((flavor, name))):
                        found.append(Shortage(flavor, name, needs))
                if len(found) == before:
                    with_room = with_room or flavor
            if not with_room or any(flavor in names for flavor, _ in short):
                yield from found
            for name, amount in group.items():
                taken[with_room, name] = taken.get((with_room, name), 0) + amount


class WaitCauses:
    """The recorder of why queued workloads wait.

    A workload's cause is found as it joins its queue. That of a queue's first workload is found
    again when the queue changes. Doing so for all would make a backlog's cost quadratic.
    """

    def __init__(self, pods: WorkloadPods) -> None:
        self._pods = pods
        self._queues: dict[ClusterQueueState, None] = {}
        self._workloads: dict[Workload, None] = {}
        self._firsts: dict[ClusterQueueState, Workload] = {}

    def mark_changed(self, queue: ClusterQueueState, joined: Workload | None = None) -> None:
        self._queues[queue] = None
        if joined:
            self._workloads[joined] = None

    def record(self) -> None:
        """Record the causes that may have changed. Call it when the scheduler has run."""
        workloads = self._workloads
        for queue in self._queues:
            if former := self._firsts.pop(queue, None):
                workloads[former] = None
            if queue.pending.workloads:
                first = self._firsts[queue] = queue.pending.workloads[0]
                workloads[first] = None
        for workload in workloads:
            if workload.queued and workload.queue and not workload.preempted:
                self._pods.set_pending_reason(workload, *_reason_to_wait(workload, workload.queue))
        workloads.clear()
        self._queues.clear()


def _reason_to_wait(workload: Workload, queue: ClusterQueueState) -> tuple[PendingReason, str]:
    """Return why a workload is still in its queue after scheduling, and the short resources."""
    if queue.strict and queue.pending.workloads[0] is not workload:
        return PendingReason.BEHIND, ""
    if not (found := list(shortages(workload, queue))):
        lacks_room = queue.lacks_room and workload.topology_requests
        return PendingReason.NO_ROOM if lacks_room else PendingReason.BEHIND, ""
    if not (lacking := [each for each in found if each.resource]):
        return PendingReason.NO_FLAVOR, ""
    own = shared = False
    for flavor, resource, needs, _ in lacking:
        fr = flavor, resource
        own |= not flavor or queue.usage[fr] + needs > queue.nominal[fr]
        if flavor and queue.parent:
            shared |= needs > queue.local_available(fr) + queue.parent.available(fr)
    reason = PendingReason.OWN_QUOTA
    if shared:
        reason = PendingReason.BOTH_QUOTAS if own else PendingReason.COHORT_QUOTA
    return reason, " and ".join(sorted({each.resource for each in lacking}))
