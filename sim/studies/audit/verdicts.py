"""What the simulator makes of one real decision."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sim.objects.pods.pod import Pod
from sim.scheduler.cycle import Cycle
from sim.scheduler.explain import examine
from sim.scheduler.scheduler import Scheduler


class Verdict(NamedTuple):
    feasible: bool
    best: bool = False
    # The share of the feasible nodes that score higher, if it is the best only of some sample.
    outscored: float = 0.0
    reason: str = ""  # for a feasible node that is not the best


def judge(scheduler: Scheduler, pod: Pod, row: int) -> Verdict:
    cycle, names = Cycle(scheduler.plan(pod), pod, scheduler.nominations), scheduler.cluster.names
    rows = (
        cycle.sieve.rows[:0]
        if cycle.prefilter_refusal
        else cycle.feasible(cycle.sieve.rows, cycle.refused)
    )
    if row not in rows:
        return Verdict(feasible=False)
    if cycle.nominated in rows:  # it is taken without scoring
        reason = f"the pod was nominated to {names[cycle.nominated]}, where it fits"
        return Verdict(True, cycle.nominated == row, reason=reason)
    scores = {member.name: each for member, each in cycle.scores(rows)}
    total = sum(scores.values(), np.zeros(len(rows), np.int64))
    at, top = int((rows == row).argmax()), int(total.argmax())
    if total[at] == total[top]:
        return Verdict(True, True)
    higher = int((total > total[at]).sum())
    if len(rows) - higher >= cycle.plan.profile.nodes_to_find(len(cycle.sieve.base)):
        return Verdict(True, True, outscored=higher / len(rows))
    behind = sorted((each[at] - each[top], name) for name, each in scores.items())
    causes = ", ".join(f"{name} {gap:+g}" for gap, name in behind if gap)
    reason = f"scores {total[at]:g}, and {names[rows[top]]} {total[top]:g} ({causes})"
    return Verdict(True, reason=reason)


def refusal(scheduler: Scheduler, pod: Pod, node: str) -> str:
    said = examine(scheduler, pod).rejected.get(node)
    if said is None:
        return "the node is not in the recording"
    return f"{said['plugin']}: {', '.join(said['reasons'])}"
