"""The next scheduling cycle in which something happens, found without running those before it.

In each cycle, Kueue tries the head of every queue, and a head that fails gives way to the next
workload. So of two queues that want the same quota, the one with fewer failures ahead gets it.
Until a workload starts or preempts, no usage changes, and alike workloads fail alike. It is
therefore enough to count the failures ahead of each queue's first workload that can start.
"""

from __future__ import annotations

import copy
from array import array
from functools import partial

from sim.tiers.kueue.api.kinds import ANY
from sim.tiers.kueue.cache.state import ClusterQueueState
from sim.tiers.kueue.scheduler.bounds import column_bounds
from sim.tiers.kueue.scheduler.cycle import decide, keeps_out, rank
from sim.tiers.kueue.scheduler.flavors import Assignment, assign

_FOREVER = 2**62
_FEW_CLASSES = 16  # So few are tried more quickly than they are compared.


def next_cycle(
    queues: list[ClusterQueueState], strategies: tuple[str, ...]
) -> tuple[list[Assignment], list[Assignment]]:
    """Run cycles until one has an effect, and make the heads that fail inadmissible.

    Return that cycle's heads that start or preempt, and its preemptors that can no longer do
    either. Both lists are empty if no cycle would have an effect.
    """
    fair = bool(strategies)
    lookaheads = [
        _Lookahead(queue, strategies)
        for queue in queues
        if queue.pending.active_count or queue.pending.preemptor
    ]
    while lookaheads:
        if cycles := min([each.wait for each in lookaheads]):
            for each in lookaheads:
                each.fail(cycles)
            if cycles == _FOREVER:
                break
        ready = [each.head() for each in lookaheads if not each.wait and each.try_head()]
        if not ready:
            continue
        failing = [each for each in lookaheads if each.wait and each.queue.pending.active_count]
        rivals = [each for each in failing if each.affects_others]
        chosen = decide(ready + [each.head() for each in rivals], fair)
        lost = [head for head in ready if not head.possible]
        cycles = 1
        if not (chosen or lost):
            if all(each.queue.strict for each in failing):
                break
            limit = min([each.wait for each in lookaheads if each.wait])
            kept_out = (max(each.cycles_ahead_of(head, limit) for each in rivals) for head in ready)
            cycles = max(1, min(kept_out))
        for each in failing:
            each.fail(cycles)
        if chosen or lost:
            return chosen, lost
    return [], []


class _Lookahead:
    """One queue's coming heads, for as long as no usage changes.

    The heads of the next `wait` cycles are sure to fail. The one after them may or may not.
    """

    __slots__ = ("_at", "_bounds", "_strategies", "_tried", "queue", "wait")

    def __init__(self, queue: ClusterQueueState, strategies: tuple[str, ...]) -> None:
        self.queue, self._strategies, pending = queue, strategies, queue.pending
        self._bounds: array[float] | None = None
        # For a class, this has an assignment and the position before which it holds.
        self._tried: dict[int, tuple[Assignment, int]] = {}
        self.wait = 0
        if pending.preemptor:
            self._at = pending.position(pending.preemptor.order)
            return
        self._at = pending.first_active()
        # A job that has just come to an empty queue is tried at once, since most such jobs start.
        if not (queue.strict or pending.has_only_newcomer):
            self._look_from(self._at)

    @property
    def affects_others(self) -> bool:
        """Whether a head that fails can still reserve quota, or change the order of the heads."""
        queue = self.queue
        in_tournament = bool(self._strategies) and queue.tree.root.height > 1
        return in_tournament or queue.spec.preemption.reclaim_within_cohort != ANY

    def head(self) -> Assignment:
        """Return the assignment of this cycle's head."""
        pending = self.queue.pending
        at = pending.first_active() if self.wait else self._at
        assignment = self._assignment(at)
        if assignment.workload is not pending.workloads[at]:
            assignment = copy.copy(assignment)
            assignment.workload = pending.workloads[at]
        return assignment

    def try_head(self) -> bool:
        """Return whether the head can start or preempt, or is a preemptor. If not, look further."""
        pending, at = self.queue.pending, self._at
        if (head := self._assignment(at)).possible or pending.preemptor:
            return True
        self.queue.lacks_room |= head.lacks_room
        if self.queue.strict or pending.active_count == 1:
            self.wait = _FOREVER
        else:
            self._look_from(at + 1)
        return False

    def fail(self, cycles: int) -> None:
        """Account for this many cycles in which the head fails."""
        pending = self.queue.pending
        if pending.active_count and not self.queue.strict:
            pending.set_inadmissible(cycles)
        if self.wait != _FOREVER:
            self.wait -= cycles

    def cycles_ahead_of(self, other: Assignment, limit: int) -> int:
        """Count the coming cycles, up to a limit, in which our head alone keeps the other out."""
        queue, pending, fair = self.queue, self.queue.pending, bool(self._strategies)
        if queue.tree is not other.queue.tree or (fair and queue.tree.root.height > 1):
            return 0
        theirs, cycles = (rank(other, fair), other.workload.order), 0
        known: dict[Assignment, tuple[object, ...] | None] = {}
        for at in pending.active_positions():
            if (ours := self._assignment(at)) not in known:
                known[ours] = rank(ours, fair) if keeps_out(ours, other) else None
            if not known[ours] or (known[ours], pending.workloads[at].order) > theirs:
                break
            cycles += 1
            if queue.strict or cycles == limit:
                return limit
        return cycles

    def _look_from(self, start: int) -> None:
        queue, pending = self.queue, self.queue.pending
        classes = pending.classes
        if self._bounds is None:
            classes.forget_failures()
            self._bounds = classes.bounds(partial(column_bounds, queue, bool(self._strategies)))
        if tried := self._tried.get(row := pending.rows[self._at]):
            classes.rule_out(row, tried[1])
            if len(classes) > _FEW_CLASSES and tried[0].larger_ones_fail():
                classes.rule_out_larger(row, len(pending), self._fails_with_larger)
        self._at, ahead = pending.first_within(self._bounds, start)
        self.wait = ahead if self._at >= 0 else _FOREVER

    def _fails_with_larger(self, row: int) -> bool:
        return self._assignment(self.queue.pending.first_of_class(row)).larger_ones_fail()

    def _assignment(self, at: int) -> Assignment:
        """Return the assignment of the workload at this position, or of one that fares alike."""
        queue, pending = self.queue, self.queue.pending
        workload, tried = pending.workloads[at], self._tried.get(pending.rows[at])
        if tried and tried[0].workload.order <= workload.order and at < tried[1]:
            return tried[0]
        assignment, until = assign(workload, queue, self._strategies), len(pending)
        if queue.spec.preemption.within_cluster_queue == "LowerOrNewerEqualPriority":
            # Those that are newer than the next admitted workload have fewer candidates.
            newer = [
                each.timestamp
                for each in queue.admitted
                if each.priority == workload.priority and each.timestamp > workload.timestamp
            ]
            until = pending.position((workload.order[0], min(newer, default=(_FOREVER, 0))))
        self._tried[pending.rows[at]] = assignment, until
        return assignment
