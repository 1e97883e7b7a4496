"""The pods that fail a size whatever its latency is: a plan never passes by leaving pods out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from sim.engine.causes import SCHEDULING
from sim.objects.values.duration import MINUTE
from sim.results.metrics import latency, paths
from sim.results.metrics.facts import Facts
from sim.results.metrics.plain import Data
from sim.results.metrics.requirements import Requirement
from sim.util.arrays import Ints, Mask

_NOT_REFUSED = "still being scheduled"
_MOST_NAMES = 100
# A limit on one of these counts takes the place of the rule that it must be 0.
_COUNTS = {
    "pods.never_placed": (latency.WITHDRAWN, latency.WAITING),
    "pods.withdrawn": (latency.WITHDRAWN,),
    "pods.waiting": (latency.WAITING,),
}


def blocked(facts: Facts, requirements: list[Requirement], bare: Sequence[str]) -> list[Data]:
    """By state and reason."""
    limited = {each.path for each in requirements if each.operator[0] == "<"}
    found = [*_never_placed(facts, requirements, limited), *_late(facts)]
    return found if "pods.preempted" in limited else [*found, *_lost(facts, set(bare))]


def limits_waiting(requirement: Requirement) -> bool:
    keys = paths.split(requirement.path)
    about_waits = keys[0] == "latency" and paths.unit_of(requirement.path) == "seconds"
    return (about_waits or keys[0] == "pending") and requirement.operator[0] != ">"


def _never_placed(
    facts: Facts, requirements: list[Requirement], limited: set[str]
) -> Iterator[Data]:
    unplaced, names, state = facts.unplaced, facts.names, latency.states(facts)
    excused = np.array([cause == _NOT_REFUSED for _, cause in names.causes])[unplaced.cause]
    if not facts.about.settled and any(map(limits_waiting, requirements)):
        excused |= (state == latency.STATES.index(latency.WAITING)) & _in_the_tail(facts)
    for allowed in (each for path in limited for each in _COUNTS.get(path, ())):
        excused |= state == latency.STATES.index(allowed)
    rows = np.flatnonzero(~excused | unplaced.unplaceable)
    kinds = unplaced.cause[rows] * len(latency.STATES) + state[rows]
    values, sizes = np.unique(kinds, return_counts=True)
    for kind in values[np.argsort(-sizes, kind="stable")]:
        own = rows[kinds == kind]
        reason, message = names.causes[unplaced.cause[own[0]]][1], unplaced.message[own[0]]
        row = _row(facts, unplaced.pod[own], latency.STATES[state[own[0]]], reason)
        yield row | {"message": names.messages[message]}


def _in_the_tail(facts: Facts) -> Mask:
    """Any queue has a tail when the run is cut off: jobs that have waited no longer than others."""
    pods, pod, waits = facts.pods, facts.unplaced.pod, latency.waited(facts)
    arrived = (pods.submitted[pod] > 0) & latency.after_warm_up(facts)[pod]
    replica = np.isin(facts.shapes.workload[pods.shape[pod]], facts.replicas.workload)
    usual: Mask = waits[pod] <= 2 * waits[pods.placed].max(initial=0)
    return arrived & ~replica & usual


def _late(facts: Facts) -> Iterator[Data]:
    """Pods that were there at the start have no latency, so no requirement would notice."""
    pods, spells = facts.pods, latency.spells(facts)
    refused = spells.cause != facts.names.cause_codes.index(SCHEDULING.code)
    waits = np.bincount(spells.pod, (spells.end - spells.start) * refused, len(pods.shape))
    late = np.flatnonzero(pods.initial & pods.placed & (waits > MINUTE))
    if len(late):
        yield _row(facts, late, "late", "there at the start, and no room within a minute")


def _lost(facts: Facts, bare: set[str]) -> Iterator[Data]:
    victims = np.unique(facts.preemptions.victim).tolist() if bare else []
    if lost := [pod for pod in victims if facts.pod_key(pod) in bare]:
        yield _row(facts, np.array(lost), "preempted", "no controller would replace it")


def _row(facts: Facts, pods: Ints, state: str, reason: str) -> Data:
    names = [facts.pod_key(pod) for pod in pods[:_MOST_NAMES]]
    return {"pods": len(pods), "state": state, "reason": reason, "message": "", "names": names}
