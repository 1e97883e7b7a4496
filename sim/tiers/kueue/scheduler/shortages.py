"""Which quota a waiting workload is short of, and whose it is."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial
from typing import NamedTuple

from sim.tiers.kueue.api.pending_reasons import PendingReason
from sim.tiers.kueue.cache.quota import FlavorResource
from sim.tiers.kueue.cache.state import ClusterQueueState, Workload
from sim.tiers.kueue.cache.totals import GroupTotal, group_totals
from sim.tiers.kueue.jobs.workload_pods import WorkloadPods


class Shortage(NamedTuple):
    """A resource of which a flavor has too little, or a flavor that does not suit the pods."""

    flavor: str  # This is empty if the queue has no quota for the resource at all.
    resource: str = ""
    needs: int = 0  # This includes what the workload's earlier pod sets take.
    mismatch: str = ""


def shortages(
    workload: Workload, queue: ClusterQueueState, short: Collection[FlavorResource] = ()
) -> list[Shortage]:
    """Return what is wrong with each flavor of the resource groups that have no room.

    A group also counts if an assignment chose one of its flavors that is `short`.
    """
    taken: dict[FlavorResource, int] = {}
    counts, found = workload.wanted_counts, list[Shortage]()
    for index in range(len(counts)):
        groups = group_totals(workload, queue, (index,), counts, keeps_zeros=False)
        if len(groups) > 1:
            groups = sorted(groups, key=partial(_listed_order, queue))
        for resources, names, flavors in groups:
            if not names:
                found.append(Shortage("", resources[0]))
            start, with_room = len(found), None
            for flavor, mismatch, amounts in flavors:
                before = len(found)
                if mismatch:
                    found.append(Shortage(flavor, mismatch=mismatch))
                    continue
                for fr, amount in amounts:
                    needs = amount + taken.get(fr, 0)
                    if needs > queue.available(fr) and needs:
                        found.append(Shortage(flavor, fr[1], needs))
                if len(found) == before:
                    with_room = with_room or amounts
            if with_room:
                if not any(flavor in names for flavor, _ in short):
                    del found[start:]
                for fr, amount in with_room:
                    taken[fr] = taken.get(fr, 0) + amount
    return found


def _listed_order(queue: ClusterQueueState, group: GroupTotal) -> tuple[int, str]:
    """Return a key that puts resources without quota first, and then the groups as listed."""
    name = group.resources[0]
    return list(queue.flavors_of).index(name) if group.names else -1, name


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
    if not (found := shortages(workload, queue)):
        lacks_room = queue.lacks_room and workload.requests.topology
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
