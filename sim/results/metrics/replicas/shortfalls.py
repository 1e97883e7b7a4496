"""The workloads that end short of their replicas, and why."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import TypedDict

import numpy as np

from sim.engine.causes import CauseCode
from sim.engine.ledger import NONE
from sim.objects.values.duration import NEVER
from sim.results.facts import Facts
from sim.results.metrics import latency
from sim.results.metrics.steps import changes
from sim.util.arrays import Ints, Mask

_FAILED_NODE = "its pods are on failed nodes"
_ON_ITS_WAY = (
    CauseCode.SCHEDULING,
    CauseCode.NEVER_REFUSED,
    CauseCode.PREEMPTING,
    CauseCode.NODE,
    CauseCode.CONTROLLER,
)
_REACTION_SECONDS = 60  # An autoscaler may need this long to notice a pod that was refused.


class Shortfall(TypedDict):
    """A workload's replicas at the end, and the commonest cause for which some are missing."""

    ready: int
    desired: int
    cause: str
    quota_held_by: str | None  # This pending pod uses up a quota, though it does no work.


def shortfalls(facts: Facts) -> dict[str, Shortfall]:
    """List the workloads that end short, most missing replicas first.

    One whose missing replicas are all on their way is left out.
    """
    rows, pods, names, unplaced = facts.replicas, facts.pods, facts.names, facts.unplaced
    short = np.flatnonzero(np.roll(changes(rows.workload), -1) & (rows.ready < rows.desired))
    if not len(short):
        return {}
    workload = facts.shapes.workload[pods.shape]
    is_stuck, is_down = _stuck(facts), _on_failed_nodes(facts)
    viable = (pods.ended == NEVER) & (pods.outcome == NONE) & ~is_down
    viable[unplaced.pod[is_stuck]] = False
    expected = np.bincount(workload[viable], minlength=len(names.workloads))
    with_pods_down = set(workload[is_down].tolist())
    stuck_rows = defaultdict[int, list[int]](list)
    for row in np.flatnonzero(is_stuck).tolist():
        stuck_rows[int(workload[unplaced.pod[row]])].append(row)

    found, pending = {}, _pending(facts)
    for i in short[np.argsort((rows.ready - rows.desired)[short], kind="stable")].tolist():
        code, desired = int(rows.workload[i]), int(rows.desired[i])
        name, cause, holder = names.workloads[code], _FAILED_NODE, None
        if expected[code] >= desired:
            continue
        if stuck := stuck_rows[code]:
            [(commonest, _)] = Counter(unplaced.cause[stuck].tolist()).most_common(1)
            cause = names.causes[commonest][1]
            if names.cause_codes[commonest] == CauseCode.QUOTA:
                row = next(row for row in stuck if unplaced.cause[row] == commonest)
                holder = _quota_holder(facts, row, pending)
        # A failed node has no use for its DaemonSets' pods.
        elif code not in with_pods_down or "daemonset" in name.split("/")[:-2]:
            continue
        found[name] = Shortfall(
            ready=int(rows.ready[i]), desired=desired, cause=cause, quota_held_by=holder
        )
    return found


def _waits_for(facts: Facts, *codes: CauseCode) -> Mask:
    return np.array([code in codes for code in facts.names.cause_codes])[facts.unplaced.cause]


def _stuck(facts: Facts) -> Mask:
    """Mark the rows of `facts.unplaced` whose pod still waits, with no end of that in sight."""
    pod = facts.unplaced.pod
    is_overdue = (latency.waited(facts) >= _REACTION_SECONDS) | latency.endless_pods(facts)
    marked: Mask = is_overdue[pod] & (facts.pods.ended[pod] == NEVER)
    return marked & ~_waits_for(facts, *_ON_ITS_WAY)


def _on_failed_nodes(facts: Facts) -> Mask:
    stints, marked = facts.stints, np.zeros(len(facts.pods.shape), np.bool_)
    marked[stints.pod[(stints.end == NEVER) & facts.versions.failed[stints.version]]] = True
    return marked


def _pending(facts: Facts) -> Ints:
    """Return the pods that exist at the end, and for which no node is found."""
    pod = facts.unplaced.pod[_waits_for(facts, CauseCode.REFUSED, CauseCode.VOLUME)]
    present: Ints = pod[facts.pods.ended[pod] == NEVER]
    return present


def _quota_holder(facts: Facts, row: int, pending: Ints) -> str | None:
    """Name the pending pod of a refused pod's namespace that asks for most of what ran out."""
    pods, refused = facts.pods, facts.unplaced.pod[row]
    message = facts.names.messages[facts.unplaced.message[row]]
    namespace = facts.shapes.namespace
    beside = pending[
        (namespace[pods.shape[pending]] == namespace[pods.shape[refused]])
        & (pods.cluster[pending] == pods.cluster[refused])
    ]
    for resource in (name for name in facts.names.resources if f"{name}=" in message):
        if (amounts := facts.requested(resource)[pods.shape[beside]]).any():
            return facts.pod_key(beside[amounts.argmax()])
    return None
