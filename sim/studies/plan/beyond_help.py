"""The pods that the sized pools cannot help, so that a plan can size the pools for the others."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum, auto

import numpy as np

from sim.engine.causes import CauseCode
from sim.objects.values.duration import NEVER
from sim.results.facts import Facts
from sim.results.metrics import latency
from sim.results.metrics.steps import changes
from sim.studies.plan.blocked import MOST_NAMES
from sim.util.arrays import Mask


class Obstacle(StrEnum):
    """Why some pods have no node, as far as that decides what a plan makes of them."""

    UNPLACEABLE = auto()  # No such pod was ever placed, and it would fit no empty node.
    DISPLACED = auto()  # Such pods ran before an outage, and this one never does.
    AWAITS_RECOVERY = auto()  # It replaces a pod, and gets a node only when the outage is over.
    QUOTA = auto()  # A ResourceQuota keeps it from being made.
    VOLUME = auto()  # Its volume could be reached only from nodes that are lost.


Allowances = Mapping[tuple[str, Obstacle], int]  # So many pods of a workload are beyond help.


@dataclass(frozen=True)
class StuckPods:
    """The pods of one workload that had no node for one kind of reason."""

    workload: str
    obstacle: Obstacle
    pods: int
    desired: int  # The workload has so many replicas, or 0 if it keeps none.
    reason: str
    message: str
    names: list[str]
    is_excused: bool


def stuck_pods(
    facts: Facts, has_loss: bool, always: Container[Obstacle], allowances: Allowances
) -> tuple[list[StuckPods], Mask]:
    """Find a run's stuck pods, and mark those that are excused.

    The obstacles in `always` are plainly beyond the help of nodes, and need no allowance.
    """
    names, excused = facts.names, np.zeros(len(facts.pods.shape), np.bool_)
    of_pod = facts.shapes.workload[facts.pods.shape]
    groups: dict[tuple[str, Obstacle], dict[int, tuple[int, int]]] = defaultdict(dict)
    for pod, obstacle, cause, message in _stuck(facts, has_loss):
        workload = names.workloads[of_pod[pod]] if of_pod[pod] >= 0 else facts.pod_key(pod)
        groups[workload, obstacle][pod] = cause, message
    desired, found = desired_replicas(facts), []
    for (workload, obstacle), pods in groups.items():
        is_excused = obstacle in always or len(pods) <= allowances.get((workload, obstacle), 0)
        excused[list(pods)] |= is_excused
        cause, message = next(iter(pods.values()))
        keys = [facts.pod_key(pod) for pod in list(pods)[:MOST_NAMES]]
        about = names.causes[cause][1], names.messages[message], keys, is_excused
        found.append(StuckPods(workload, obstacle, len(pods), desired.get(workload, 0), *about))
    return found, excused


def allowances_for(stuck: Iterable[StuckPods]) -> dict[tuple[str, Obstacle], int]:
    """Allow each workload as many stuck pods as the worst of some runs had."""
    most: dict[tuple[str, Obstacle], int] = {}
    for each in stuck:
        key = each.workload, each.obstacle
        most[key] = max(each.pods, most.get(key, 0))
    return most


def desired_replicas(facts: Facts) -> dict[str, int]:
    """Return how many replicas each workload wants at the end."""
    rows = facts.replicas
    last = np.roll(changes(rows.workload), -1)
    pairs = zip(rows.workload[last].tolist(), rows.desired[last].tolist(), strict=True)
    return {facts.names.workloads[code]: count for code, count in pairs}


def _stuck(facts: Facts, has_loss: bool) -> Iterator[tuple[int, Obstacle, int, int]]:
    """Yield each stuck pod with its obstacle, its cause and its message."""
    pods, unplaced, codes = facts.pods, facts.unplaced, facts.names.cause_codes
    has_outage = has_loss or facts.versions.failed.any()
    ran_before = np.isin(pods.shape[unplaced.pod], pods.shape[pods.placed])
    is_displaced = (ran_before & latency.is_replica(facts)[unplaced.pod]) if has_outage else False
    waits_on = pods.ended[unplaced.pod] == NEVER
    is_refused = np.array([code == CauseCode.QUOTA for code in codes])[unplaced.cause]
    for row in np.flatnonzero(
        waits_on & (unplaced.unplaceable | is_displaced | is_refused)
    ).tolist():
        cause, obstacle = int(unplaced.cause[row]), Obstacle.UNPLACEABLE
        if is_refused[row]:
            obstacle = Obstacle.QUOTA
        elif codes[cause] == CauseCode.VOLUME:
            obstacle = Obstacle.VOLUME
        elif has_outage and ran_before[row]:
            obstacle = Obstacle.DISPLACED
        if codes[cause] != CauseCode.NEVER_REFUSED:
            yield int(unplaced.pod[row]), obstacle, cause, int(unplaced.message[row])
    if has_outage:
        yield from _waited_for_recovery(facts)


def _waited_for_recovery(facts: Facts) -> Iterator[tuple[int, Obstacle, int, int]]:
    """Yield the replacements that were still refused when the failed nodes came back."""
    versions, pods = facts.versions, facts.pods
    recovers = versions.failed & ~np.roll(changes(versions.node) | versions.failed, -1)
    if not recovers.any():
        return
    periods = latency.wait_periods(facts)
    is_refusal = np.array([code == CauseCode.REFUSED for code in facts.names.cause_codes])
    replaces = latency.is_replica(facts) | _replaces_a_pod(facts)
    rows = np.flatnonzero(is_refusal[periods.cause] & (replaces & pods.placed)[periods.pod])
    failed_at = versions.start[versions.failed].min()
    rows = rows[pods.submitted[periods.pod[rows]] >= failed_at]
    recoveries = np.unique(versions.end[recovers])
    before, through = (
        np.searchsorted(recoveries, times[rows], "right") for times in (periods.start, periods.end)
    )
    for row in rows[before < through].tolist():
        pod, cause, message = (int(c[row]) for c in (periods.pod, periods.cause, periods.message))
        yield pod, Obstacle.AWAITS_RECOVERY, cause, message


def _replaces_a_pod(facts: Facts) -> Mask:
    """Mark the pods that were made after their job had started on a node that failed."""
    pods, stints = facts.pods, facts.stints
    hit = stints.pod[facts.versions.failed[stints.version]]
    hit = hit[pods.job[hit] >= 0]
    first_bound = np.full(len(facts.jobs.submitted) + 1, NEVER)
    np.minimum.at(first_bound, pods.job[hit], pods.bound[hit])
    replaces: Mask = pods.submitted > first_bound[np.where(pods.job >= 0, pods.job, -1)]
    return replaces
