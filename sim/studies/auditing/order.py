"""The order in which a burst of bindings was decided. They are sent in parallel, and can cross."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from sim.objects.pod import Pod
from sim.scheduler.scheduler import Scheduler
from sim.studies.auditing.steps import Binding
from sim.studies.auditing.verdicts import Verdict, judge

_MOVES = [sign * distance for distance in range(1, 9) for sign in (-1, 1)]
_QUEUE_REACH = 32


@dataclass(eq=False, slots=True)
class Decision:
    binding: Binding
    pod: Pod
    row: int
    nominated: int  # the row, or -1


class Burst:
    """All its decisions are judged in one order, so a wrong one cannot pass by coming first too."""

    def __init__(self, scheduler: Scheduler, decisions: list[Decision]) -> None:
        self._scheduler = scheduler
        self._landed = decisions
        self._made: list[Decision] = []

    def settled(self) -> list[tuple[Decision, Verdict, bool]]:
        """In the order that agrees most, each with whether it agrees only thanks to that order."""
        order = self._landed
        verdicts = self._judged(order)
        as_landed = dict(zip(order, verdicts, strict=True))
        if _merit(verdicts) < _merit([Verdict(True, True)] * len(order)):
            queued = _as_queued(order)
            self._rewind(0)
            if queued != order and _merit(other := self._judged(queued)) > _merit(verdicts):
                order, verdicts = queued, other
            order = list(order)
            self._rewind(0)
            for at in range(len(order)):
                if not verdicts[at].best:
                    self._move(order, verdicts, at)
        self._rewind(0)
        return [
            (each, verdict, verdict.best and not as_landed[each].best)
            for each, verdict in zip(order, verdicts, strict=True)
        ]

    def _move(self, order: list[Decision], verdicts: list[Verdict], at: int) -> None:
        """Put this decision a little earlier or later, if more of them agree then."""
        for to in (at + move for move in _MOVES if 0 <= at + move < len(order)):
            low, high = min(at, to), max(at, to) + 1
            passed = order[low:at] + order[at + 1 : high]
            span = [order[at], *passed] if to < at else [*passed, order[at]]
            if not _is_possible(span):
                continue
            self._rewind(low)
            for each in order[len(self._made) : low]:
                self._make(each)
            found = self._judged(span)
            self._rewind(low)
            if _merit(found) > _merit(verdicts[low:high]):
                order[low:high], verdicts[low:high] = span, found
                return

    def _judged(self, decisions: Sequence[Decision]) -> list[Verdict]:
        verdicts = []
        for each in decisions:
            verdicts.append(judge(self._scheduler, each.pod, each.row))
            self._make(each)
        return verdicts

    def _make(self, decision: Decision) -> None:
        if decision.nominated >= 0:
            self._scheduler.nominations.remove(decision.pod)
        self._scheduler.cluster.assume(decision.pod, decision.row)
        self._made.append(decision)

    def _rewind(self, count: int) -> None:
        while len(self._made) > count:
            decision = self._made.pop()
            self._scheduler.cluster.forget(decision.pod)
            if decision.nominated >= 0:
                self._scheduler.nominations.add(decision.pod, decision.nominated)


def _merit(verdicts: Sequence[Verdict]) -> tuple[int, int]:
    return sum(each.feasible for each in verdicts), sum(each.best for each in verdicts)


def _is_possible(order: Sequence[Decision]) -> bool:
    """No pod is decided ahead of one that was bound before it existed."""
    newest = -1
    for each in order:
        if newest > each.binding.landed:
            return False
        newest = max(newest, each.binding.arrived)
    return True


def _as_queued(landed: Sequence[Decision]) -> list[Decision]:
    """As the scheduling queue would give them: by priority, then by arrival."""
    order, near = [], list(landed[:_QUEUE_REACH])
    for coming in range(_QUEUE_REACH, _QUEUE_REACH + len(landed)):
        there = (each for each in near if each.binding.arrived <= near[0].binding.landed)
        first = min(there, key=lambda each: (-each.pod.priority, each.binding.arrived))
        near.remove(first)
        near += landed[coming : coming + 1]
        order.append(first)
    return order
