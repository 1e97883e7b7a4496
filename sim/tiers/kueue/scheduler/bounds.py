"""Upper bounds on the quota that a workload could get, even by preemption.

They only save work. A bound that is too high costs time, and one that is too low is a fault.
"""

from __future__ import annotations

from collections.abc import Sequence

from sim.tiers.kueue.api.kinds import ANY, NEVER
from sim.tiers.kueue.cache.quota import FlavorResource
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
    most, lower_only = free, reclaim != ANY
    if len(queue.path) > 2 or (reclaim != NEVER and (fair or policy.while_borrowing)):
        most += _reclaimable(queue, fair, fr, free) if reclaim != NEVER else 0
    else:
        # A request above the queue's own quota may not preempt, and takes from no other queue
        # unless it ends within that quota.
        limit = min(limit, nominal := queue.nominal[fr])
        if reclaim != NEVER:
            most = max(free, nominal - queue.usage[fr])
    bounds = []
    for priority in priorities:
        bound = most
        if lower_only and most > free:
            others = [each for each in queue.tree.borrowers() if each is not queue]
            bound = min(most, free + sum([each.held_below(priority, fr) for each in others]))
        if within != NEVER:
            bound += queue.held_below(priority + (within != "LowerPriority"), fr)
        bounds.append(max(0, free, min(bound, limit)))
    return bounds


def _reclaimable(queue: ClusterQueueState, fair: bool, fr: FlavorResource, free: int) -> int:
    """Return the most that victims in other queues add to `free`, if the queue may borrow."""
    taken, highest, is_sole = 0, (False, 0.0), True
    for other in queue.tree.borrowers():
        # A victim that is taken for one resource frees the others too.
        if other is not queue and (used := other.usage[fr]):
            taken += used
            if fair:
                highest = max(highest, other.share())
                is_sole = is_sole and len(excess := other.excess()) == 1 and fr in excess
    if not (taken and fair and queue.tree.root.height == 1) or highest[0]:
        return taken
    # With fair sharing, it may borrow until its share reaches the highest of theirs. If they borrow
    # nothing else, any victim lowers that share, so its own must stay below.
    borrowed = queue.borrowed_at(highest[1], fr, below=is_sole)
    return max(0, min(taken, queue.nominal[fr] - queue.usage[fr] - free + borrowed))
