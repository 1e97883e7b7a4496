"""Choosing the shares that a binding evicts.

Karmada v1.18 has no such preemption. This is a model of its proposal `binding-priority-
preemption`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from sim.tiers.multicluster.karmada.binding import Binding
from sim.tiers.multicluster.karmada.cache.cache import ClusterCache
from sim.tiers.multicluster.karmada.cache.freed_room import FreedRoom, Share
from sim.tiers.multicluster.karmada.scheduler.attempt import Attempt


class Preemption(NamedTuple):
    """A preemption holds the shares to evict, and the result that evicting them allows."""

    attempt: Attempt  # This attempt succeeds once the victims are gone.
    victims: list[Share]


def preempt(
    failed: list[Attempt], cache: ClusterCache, lower: Iterable[Binding]
) -> Preemption | None:
    """Return the preemption for the first term under which evicting makes the binding fit.

    `failed` holds the ordinary attempt at each term. `lower` holds the bindings of lower
    priority.
    """
    binding = failed[0].binding
    if not binding.strategy.needs_room:
        return None
    preemptible = [other for other in lower if binding.requirements.may_preempt(other)]
    preemptible.sort(key=lambda other: (-other.requirements.priority, other.number))
    for attempt in failed:
        usable = set(attempt.clusters.names.tolist())
        shares = [
            Share(other, name, cache.pods_of(other, name))
            for other in preemptible
            for name in other.running
            if name in usable
        ]
        if shares and (preemption := _reprieve(attempt, cache, shares)):
            return preemption
    return None


def _reprieve(failed: Attempt, cache: ClusterCache, shares: list[Share]) -> Preemption | None:
    """Take all the shares out, and put back in order those that the binding can do without."""
    freed, framework, binding = FreedRoom(cache, shares), failed.framework, failed.binding

    def trial() -> Attempt:
        return Attempt(framework, cache, binding, failed.term, freed)

    if trial().failure:
        return None
    # If more room can never make an attempt fail, many shares can be put back in one trial.
    # Users' plugins and spreading by region do not promise that.
    if framework.all_built_in and not binding.placement.constraint("region"):
        runs = [(0, len(shares))]
    else:
        runs = [(index, index + 1) for index in range(len(shares))]
    for start, stop in runs:
        _spare(freed, start, stop, lambda: not trial().failure)
    return Preemption(trial(), freed.victims)


def _spare(freed: FreedRoom, start: int, stop: int, fits: Callable[[], bool]) -> None:
    """Put a range of shares back if the binding still fits. Otherwise try each half of it."""
    freed.put_back(start, stop)
    if not fits():
        freed.take_out(start, stop)
        if stop - start > 1:
            _spare(freed, start, (start + stop) // 2, fits)
            _spare(freed, (start + stop) // 2, stop, fits)
