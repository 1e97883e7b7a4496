"""Choosing the shares that a binding evicts. Upstream has only proposed this."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from sim.tiers.multicluster.karmada.attempt import Attempt
from sim.tiers.multicluster.karmada.binding import Binding
from sim.tiers.multicluster.karmada.freed import Freed, Share
from sim.tiers.multicluster.karmada.inventory import Inventory


class Preemption(NamedTuple):
    attempt: Attempt  # which succeeds once the victims are gone
    victims: list[Share]


def preempt(
    failed: list[Attempt], inventory: Inventory, lower: Iterable[Binding]
) -> Preemption | None:
    """`failed` has the ordinary attempt at each term, and `lower` the possible victims."""
    binding = failed[0].binding
    if not binding.strategy.needs_room:
        return None
    others = [each for each in lower if binding.requirements.may_preempt(each)]
    others.sort(key=lambda each: (-each.requirements.priority, each.number))
    for attempt in failed:
        usable = set(attempt.clusters.names.tolist())
        shares = [
            Share(other, name, inventory.pods_of(other, name))
            for other in others
            for name in other.running
            if name in usable
        ]
        if shares and (found := _reprieve(attempt, inventory, shares)):
            return found
    return None


def _reprieve(failed: Attempt, inventory: Inventory, shares: list[Share]) -> Preemption | None:
    freed, framework, binding = Freed(inventory, shares), failed.framework, failed.binding

    def trial() -> Attempt:
        return Attempt(framework, inventory, binding, failed.term, freed)

    if trial().failure:
        return None
    # Where more room never hurts, a run of shares that can be spared together is spared at once.
    if framework.all_built_in and not binding.placement.constraint("region"):
        runs = [(0, len(shares))]
    else:
        runs = [(index, index + 1) for index in range(len(shares))]
    for start, stop in runs:
        _spare(freed, start, stop, lambda: not trial().failure)
    return Preemption(trial(), freed.victims)


def _spare(freed: Freed, start: int, stop: int, fits: Callable[[], bool]) -> None:
    freed.put_back(start, stop)
    if not fits():
        freed.take_out(start, stop)
        if stop - start > 1:
            _spare(freed, start, (start + stop) // 2, fits)
            _spare(freed, (start + stop) // 2, stop, fits)
