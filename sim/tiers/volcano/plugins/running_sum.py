"""A sum over a queue's groups that is not made afresh in each session."""

from __future__ import annotations

from collections.abc import Callable

from sim.tiers.volcano.amounts import Amounts
from sim.tiers.volcano.groups import Group, QueueState

Term = Callable[[Group], Amounts]


class _Sum:
    def __init__(self, queue: QueueState) -> None:
        self.total = Amounts()
        self.terms: dict[Group, Amounts] = {}
        self.stale = dict(queue.groups)
        queue.on_changed.append(self.stale)


def sum_over(queue: QueueState, term: Term) -> Amounts:
    """The terms are whole numbers, so adding and taking them away is exact."""
    kept: _Sum = queue.sums.get(term) or queue.sums.setdefault(term, _Sum(queue))
    for group in kept.stale:
        kept.total.add(kept.terms.pop(group, {}), -1)
        if group.queue is queue:
            kept.terms[group] = term(group)
            kept.total.add(kept.terms[group])
    kept.stale.clear()
    return Amounts(kept.total)
