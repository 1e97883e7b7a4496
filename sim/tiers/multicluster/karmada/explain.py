"""Why each cluster is chosen, refused or outscored."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from copy import copy

import numpy as np

from sim.tiers.multicluster.karmada.attempt import Attempt, reason_of, try_terms
from sim.tiers.multicluster.karmada.binding import Binding
from sim.tiers.multicluster.karmada.freed import Freed, Share
from sim.tiers.multicluster.karmada.placement import Strategy, name_of
from sim.tiers.multicluster.karmada.scheduler import Scheduler

_CLUSTERS_SHOWN, _NAMES_SHOWN = 10, 6


def explain(scheduler: Scheduler, binding: Binding) -> Iterator[str]:
    yield from _standing(binding)
    if binding.complete:
        return
    if scheduler.needs_scheduling(binding):
        how, (attempts, preemption) = "scheduled now", scheduler.decide(binding)
    else:
        yield "It stays there until it is scaled, its placement is edited or a cluster is deleted"
        how, attempts, preemption = (
            "it gave its room back and came anew",
            _anew(scheduler, binding),
            None,
        )
    for attempt in attempts:
        term = f", with the affinity {name}" if (name := name_of(attempt.term)) else ""
        outcome = f" {attempt.failure.message}" if attempt.failure else ""
        yield f"If {how}{term}:{outcome}"
        yield from (f"  {line}" for line in (*_refusals(attempt), *_candidates(attempt, binding)))
    if preemption:
        yield f"It would get {_shares(preemption.attempt.shares)} by preempting"
        for victim, cluster, _ in preemption.victims:
            priority = victim.requirements.priority
            yield f"  {victim.key} (priority {priority}): {victim.shares[cluster]} in {cluster}"


def _anew(scheduler: Scheduler, binding: Binding) -> list[Attempt]:
    """What a settled binding holds would win any rematch, which says nothing of why it won."""
    inventory, newcomer = scheduler.inventory, copy(binding)
    newcomer.shares, newcomer.finished, newcomer.term_name = {}, set(), ""
    inventory.refresh()
    own = [Share(binding, name, inventory.pods_of(binding, name)) for name in binding.running]
    return try_terms(scheduler.framework, inventory, newcomer, Freed(inventory, own))


def _standing(binding: Binding) -> Iterator[str]:
    priority = binding.requirements.priority
    ranked = f", priority {priority}" if priority else ""
    yield f"{binding.key}, by {binding.policy.title}: {binding.strategy.value}{ranked}"
    if binding.shares:
        yield f"{'It has finished' if binding.complete else 'It has'}: {_shares(binding.shares)}"
    if binding.finished and not binding.complete:
        yield f"Its part has finished in {_some(sorted(binding.finished))}"
    if binding.preempted_by:
        yield f"It was preempted by {binding.preempted_by}"
    if binding.failure:
        yield f"It is not scheduled ({binding.failure.reason}): {binding.failure.message}"


def _shares(shares: dict[str, int]) -> str:
    return _some(f"{count} in {name}" for name, count in shares.items())


def _some(texts: Iterable[str]) -> str:
    listed = list(texts)
    more = f" and {len(listed) - _NAMES_SHOWN:,} more" if listed[_NAMES_SHOWN:] else ""
    return ", ".join(listed[:_NAMES_SHOWN]) + more


def _refusals(attempt: Attempt) -> Iterator[str]:
    for plugin, rows in attempt.refused.items():
        yield f"{plugin.name}: {reason_of(plugin)}"
        yield f"  {_some(attempt.clusters.inventory.columns.names[rows])}"


def _candidates(attempt: Attempt, binding: Binding) -> Iterator[str]:
    clusters = attempt.clusters
    if not len(clusters):
        return
    gets = np.zeros(len(clusters), np.int64)
    if not attempt.failure:
        gets[attempt.chosen] = attempt.counts
    estimates = attempt.framework.estimates(attempt.binding, clusters)
    has = np.array([binding.shares.get(name, 0) for name in clusters.names])
    columns = {"score": attempt.score, "has": has}
    for name, room in estimates.items():
        if room.max() >= 0:
            columns[f"room ({name.removesuffix('Estimator')})"] = room
    columns["gets"] = gets
    order = attempt.order[np.argsort(gets[attempt.order] == 0, kind="stable")]
    table = [["cluster", *columns, ""]]
    for at in order[:_CLUSTERS_SHOWN].tolist():
        cells = [
            "-" if n[at] < 0 and n is not attempt.score else str(n[at]) for n in columns.values()
        ]
        table.append([clusters.names[at], *cells, "" if gets[at] else _why_none(attempt, at)])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for name, *cells, why in table:
        numbers = map(str.rjust, cells, widths[1:])
        yield "  ".join([name.ljust(widths[0]), *numbers, why]).rstrip()
    if len(order) > _CLUSTERS_SHOWN:
        yield f"and {len(order) - _CLUSTERS_SHOWN:,} more"


def _why_none(attempt: Attempt, at: int) -> str:
    binding = attempt.binding
    if not binding.replicas:
        return ""
    if binding.strategy.needs_room and not attempt.room[at] + attempt.clusters.held[at]:
        return "no room"
    if attempt.failure:
        return ""
    if at not in attempt.chosen:
        return f"left out by the spread constraints: {_why_not_chosen(attempt, at)}"
    if binding.strategy is Strategy.STATIC:
        return "too little static weight"
    if attempt.tier[at] > attempt.tier[attempt.chosen[attempt.counts > 0]].max():
        return "an overflow cluster, not needed"
    if attempt.clusters.held.sum() >= binding.replicas:
        return "no replicas are added"
    if attempt.room[at] >= attempt.room[attempt.chosen[attempt.counts > 0]].min():
        return "lost a tie, or came after the clusters in use"
    return "outweighed by clusters with more room"


def _why_not_chosen(attempt: Attempt, at: int) -> str:
    regions, rivals = attempt.clusters.regions, attempt.chosen
    if attempt.binding.placement.constraint("region"):
        rivals = rivals[regions[rivals] == regions[at]]
        if not len(rivals):
            return f"region {regions[at]} was not chosen"
    available = attempt.room + attempt.clusters.held
    if attempt.tier[at] > attempt.tier[rivals].max():
        return "an overflow cluster"
    if attempt.score[at] < attempt.score[rivals].min():
        return "outscored"
    return "less room" if available[at] < available[rivals].min() else "a tie goes by name"
