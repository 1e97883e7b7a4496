"""Upper bounds on the quota that a workload could get, even by preemption.

They only save work. A bound that is too high costs time, and one that is too low is a fault.
"""

from __future__ import annotations

from collections.abc import Sequence

from sim.tiers.kueue.api.kinds import ANY, NEVER
from sim.tiers.kueue.cache.quota import FlavorResource, QuotaNode
from sim.tiers.kueue.cache.state import ClusterQueueState


def column_bounds(
    queue: ClusterQueueState, fair: bool, priorities: list[int], largest: list[float]
) -> list[int]:
    """Return the bound for each of the queue's columns and, within that, for each priority.

    Where the `largest` need of any workload is free, what preemption could add does not matter.
    """
    bounds: list[int] = []
    for fr, need in zip(queue.columns, largest, strict=True):
        free = queue.available(fr)
        if need <= free:
            bounds += [free] * len(priorities)
        else:
            bounds += max_available(queue, fair, fr, priorities)
    return bounds


def is_plentiful(queue: ClusterQueueState, fr: FlavorResource, amount: int) -> bool:
    """Return whether the amount fits with no borrowing anywhere, and so sways no victim search."""
    for node in queue.path:  # noqa: SIM110 - a generator costs more than the test
        if node.usage[fr] + amount > node.subtree_quota[fr]:
            return False
    return True


def max_available(
    queue: ClusterQueueState, fair: bool, fr: FlavorResource, priorities: Sequence[int]
) -> list[int]:
    """Return the most that a workload could get of one flavor's resource, for each priority."""
    policy, free, limit = queue.spec.preemption, queue.available(fr), queue.potential[fr]
    within, reclaim = policy.within_cluster_queue, policy.reclaim_within_cohort
    borrowers: list[ClusterQueueState] = []
    reclaimable = 0
    if reclaim != NEVER:
        borrowers, reclaimable = _reclaimable(queue, fair, fr, free)
    if len(queue.path) <= 2 and not (policy.while_borrowing or (fair and reclaim != NEVER)):
        limit = min(limit, queue.nominal[fr])  # A larger request may not preempt.
    bounds = []
    for priority in priorities:
        most = free + reclaimable
        if reclaimable and reclaim != ANY:
            most = min(most, free + sum([each.held_below(priority, fr) for each in borrowers]))
        if within != NEVER:
            most += queue.held_below(priority + (within != "LowerPriority"), fr)
        bounds.append(max(0, free, min(most, limit)))
    return bounds


def _reclaimable(
    queue: ClusterQueueState, fair: bool, fr: FlavorResource, free: int
) -> tuple[list[ClusterQueueState], int]:
    """Return the other queues that could have victims, and the most that those add to `free`."""
    room = queue.nominal[fr] - queue.usage[fr]
    within_nominal = len(queue.path) == 2 and not (fair or queue.spec.preemption.while_borrowing)
    if within_nominal and room <= free:
        return [], 0
    # A victim that is taken for one resource frees the others too.
    borrowers, taken = [], 0
    for other in queue.tree.borrowers():
        if other is not queue:
            borrowers.append(other)
            taken += other.usage[fr]
    if within_nominal:  # It can take from others only if it ends within its own quota.
        return borrowers, min(taken, room - free)
    # With fair sharing, it may also borrow until its share reaches the highest of theirs.
    if taken and fair and queue.tree.root.height == 1:
        unweighted, share = max(map(QuotaNode.share, borrowers))
        if not unweighted:
            return borrowers, max(0, min(taken, room - free + queue.borrowed_at(share, fr[1])))
    return borrowers, taken
