"""The explanation of a binding: why each cluster is chosen, refused or outscored."""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy

import numpy as np

from sim.tiers.multicluster.karmada.api.placement import Strategy, name_of
from sim.tiers.multicluster.karmada.binding import Binding
from sim.tiers.multicluster.karmada.cache.freed_room import FreedRoom, Share
from sim.tiers.multicluster.karmada.scheduler.attempt import Attempt, reason_of, try_terms
from sim.tiers.multicluster.karmada.scheduler.scheduler import Scheduler
from sim.util.text import aligned, and_more, first_few

_CLUSTERS_SHOWN, _NAMES_SHOWN = 10, 6


def explain(scheduler: Scheduler, binding: Binding) -> Iterator[str]:
    """Yield the lines that say where a binding is, and what scheduling it now would do."""
    yield from _status(binding)
    if binding.complete:
        return
    if scheduler.needs_scheduling(binding):
        how, (attempts, preemption) = "scheduled now", scheduler.decide(binding)
    else:
        yield "It stays there until it is scaled, its placement is edited or a cluster is deleted"
        how = "it gave its room back and came anew"
        attempts, preemption = _attempts_as_new(scheduler, binding), None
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


def _attempts_as_new(scheduler: Scheduler, binding: Binding) -> list[Attempt]:
    """Try a scheduled binding as if it were new and had given its room back.

    Otherwise the clusters that it has would always win, which would not show why they were
    chosen.
    """
    cache, newcomer = scheduler.cache, copy(binding)
    newcomer.shares, newcomer.finished, newcomer.term_name = {}, set(), ""
    cache.refresh()
    own_shares = [Share(binding, name, cache.pods_of(binding, name)) for name in binding.running]
    return try_terms(scheduler.framework, cache, newcomer, FreedRoom(cache, own_shares))


def _status(binding: Binding) -> Iterator[str]:
    priority = binding.requirements.priority
    ranked = f", priority {priority}" if priority else ""
    yield f"{binding.key}, by {binding.policy.title}: {binding.strategy.value}{ranked}"
    if binding.shares:
        yield f"{'It has finished' if binding.complete else 'It has'}: {_shares(binding.shares)}"
    if binding.finished and not binding.complete:
        yield f"Its part has finished in {first_few(sorted(binding.finished), _NAMES_SHOWN)}"
    if binding.preempted_by:
        yield f"It was preempted by {binding.preempted_by}"
    if binding.failure:
        yield f"It is not scheduled ({binding.failure.reason}): {binding.failure.message}"


def _shares(shares: dict[str, int]) -> str:
    return first_few([f"{count} in {name}" for name, count in shares.items()], _NAMES_SHOWN)


def _refusals(attempt: Attempt) -> Iterator[str]:
    for plugin, rows in attempt.refused.items():
        yield f"{plugin.name}: {reason_of(plugin)}"
        names = attempt.clusters.cache.columns.names[rows].tolist()
        yield f"  {first_few(names, _NAMES_SHOWN)}"


def _candidates(attempt: Attempt, binding: Binding) -> Iterator[str]:
    """Yield a table of the clusters that pass the filters, with those that get replicas first."""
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
    table, remarks = [["cluster", *columns]], [""]
    for position in order[:_CLUSTERS_SHOWN].tolist():
        # A score can be negative. Negative room is an estimator's lack of an opinion.
        cells = [
            "-" if column[position] < 0 and column is not attempt.score else str(column[position])
            for column in columns.values()
        ]
        table.append([clusters.names[position], *cells])
        remarks.append("" if gets[position] else _why_none(attempt, position))
    for line, remark in zip(aligned(table), remarks, strict=True):
        yield f"{line}  {remark}".rstrip()
    if more := and_more(len(order) - _CLUSTERS_SHOWN, "{}"):
        yield more


def _why_none(attempt: Attempt, position: int) -> str:
    """Say why the cluster at this position gets no replicas."""
    binding = attempt.binding
    if not binding.replicas:
        return ""
    if binding.strategy.needs_room and not attempt.room[position] + attempt.clusters.held[position]:
        return "no room"
    if attempt.failure:
        return ""
    if position not in attempt.chosen:
        return f"left out by the spread constraints: {_why_not_chosen(attempt, position)}"
    if binding.strategy is Strategy.STATIC:
        return "too little static weight"
    if (
        attempt.overflow_level[position]
        > attempt.overflow_level[attempt.chosen[attempt.counts > 0]].max()
    ):
        return "an overflow cluster, not needed"
    if attempt.clusters.held.sum() >= binding.replicas:
        return "no replicas are added"
    if attempt.room[position] >= attempt.room[attempt.chosen[attempt.counts > 0]].min():
        return "lost a tie, or came after the clusters in use"
    return "outweighed by clusters with more room"


def _why_not_chosen(attempt: Attempt, position: int) -> str:
    """Say why the spread constraints left out the cluster at this position."""
    regions, rivals = attempt.clusters.regions, attempt.chosen
    if attempt.binding.placement.constraint("region"):
        rivals = rivals[regions[rivals] == regions[position]]
        if not len(rivals):
            return f"region {regions[position]} was not chosen"
    available = attempt.room + attempt.clusters.held
    if attempt.overflow_level[position] > attempt.overflow_level[rivals].max():
        return "an overflow cluster"
    if attempt.score[position] < attempt.score[rivals].min():
        return "outscored"
    return "less room" if available[position] < available[rivals].min() else "a tie goes by name"
