"""The pods that fail a size whatever its latency is, so that no plan passes by leaving pods out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sim.engine.causes import CauseCode
from sim.objects.values.duration import MINUTE
from sim.results.facts import Facts
from sim.results.metrics import latency, paths
from sim.results.metrics.requirements import Requirement
from sim.results.metrics.waits import is_wait
from sim.util.arrays import Ints

MOST_NAMES = 100
# A limit on one of these counts takes the place of the rule that no pod may end in these states.
_STATES_COUNTED = {
    "pods.never_placed": (latency.WITHDRAWN, latency.WAITING),
    "pods.withdrawn": (latency.WITHDRAWN,),
    "pods.waiting": (latency.WAITING,),
}


@dataclass(frozen=True)
class BlockedPods:
    """The pods that fail a size in one state and for one reason. It is a row of plan.json."""

    pods: int
    state: str
    reason: str
    message: str
    names: list[str]


def blocked_pods(
    facts: Facts, requirements: list[Requirement], bare_pods: Sequence[str]
) -> list[BlockedPods]:
    """Find the pods that were never placed, started late, or were preempted and not replaced."""
    limited = {each.path for each in requirements if each.operator[0] == "<"}
    groups = [*_never_placed(facts, requirements, limited), *_started_late(facts)]
    if bare_pods and "pods.preempted" not in limited:
        groups += _preempted_for_good(facts, set(bare_pods))
    return groups


def limits_waiting(requirement: Requirement) -> bool:
    """Tell whether a requirement limits the waits of pods or jobs, or the pending pods."""
    about_waits = is_wait(requirement.path) or paths.split(requirement.path)[0] == "pending"
    return about_waits and requirement.operator[0] != ">"


def _never_placed(
    facts: Facts, requirements: list[Requirement], limited: set[str]
) -> Iterator[BlockedPods]:
    unplaced, names, state = facts.unplaced, facts.names, latency.states(facts)
    never_refused = np.array([code == CauseCode.NEVER_REFUSED for code in names.cause_codes])
    allowed = never_refused[unplaced.cause]
    if any(map(limits_waiting, requirements)):
        allowed |= latency.cut_off(facts)
    for path in limited:
        for counted_state in _STATES_COUNTED.get(path, ()):
            allowed |= state == latency.STATES.index(counted_state)
    rows = np.flatnonzero(~allowed | unplaced.unplaceable)
    group_of_row = unplaced.cause[rows] * len(latency.STATES) + state[rows]
    groups, sizes = np.unique(group_of_row, return_counts=True)
    for group in groups[np.argsort(-sizes, kind="stable")]:
        members = rows[group_of_row == group]
        first = members[0]
        reason = names.causes[unplaced.cause[first]][1]
        message = names.messages[unplaced.message[first]]
        yield _group(facts, unplaced.pod[members], latency.STATES[state[first]], reason, message)


def _started_late(facts: Facts) -> Iterator[BlockedPods]:
    """Find the initial pods that had to wait. They have no latency, so no requirement notices."""
    pods, spells = facts.pods, latency.wait_periods(facts)
    refused = spells.cause != facts.names.cause_codes.index(CauseCode.SCHEDULING)
    waits = np.bincount(spells.pod, (spells.end - spells.start) * refused, len(pods.shape))
    late = np.flatnonzero(pods.initial & pods.placed & (waits > MINUTE))
    if len(late):
        yield _group(facts, late, "late", "there at the start, and no room within a minute")


def _preempted_for_good(facts: Facts, bare_pods: set[str]) -> Iterator[BlockedPods]:
    victims = np.unique(facts.preemptions.victim).tolist()
    if lost := [pod for pod in victims if facts.pod_key(pod) in bare_pods]:
        yield _group(facts, np.array(lost), "preempted", "no controller would replace it")


def _group(facts: Facts, pods: Ints, state: str, reason: str, message: str = "") -> BlockedPods:
    names = [facts.pod_key(pod) for pod in pods[:MOST_NAMES]]
    return BlockedPods(len(pods), state, reason, message, names)
