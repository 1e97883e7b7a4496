"""Judges one real decision with a dry run of the simulated scheduler."""

from __future__ import annotations

from typing import NamedTuple

from sim.objects.pods.pod import Pod
from sim.scheduler.scheduler import Scheduler


class Verdict(NamedTuple):
    """Whether the real node passes the filters here, and whether it could have been chosen."""

    feasible: bool
    best: bool = False
    # If the node is the best only of some sample, this share of the feasible nodes scores higher.
    outscored: float = 0.0
    reason: str = ""  # It says why the node is refused, or why it is not the best.


def judge(scheduler: Scheduler, pod: Pod, row: int) -> Verdict:
    """Judge the choice of the node in this row. For a refusal, `refusal` gives the reason."""
    run, names = scheduler.dry_run(pod), scheduler.cluster.names
    rows = run.feasible_rows
    if row not in rows:
        return Verdict(feasible=False)
    if run.nominated is not None:
        reason = f"the pod was nominated to {run.nominated}, where it fits"
        return Verdict(feasible=True, best=run.nominated == names[row], reason=reason)
    totals = run.totals
    real, top = int((rows == row).argmax()), int(totals.argmax())
    if totals[real] == totals[top]:
        return Verdict(feasible=True, best=True)
    higher = int((totals > totals[real]).sum())
    if len(rows) - higher >= run.sample_size:
        return Verdict(feasible=True, best=True, outscored=higher / len(rows))
    gaps = sorted((scores[real] - scores[top], plugin) for plugin, scores in run.scores.items())
    causes = ", ".join(f"{plugin} {gap:+g}" for gap, plugin in gaps if gap)
    reason = f"scores {totals[real]:g}, and {names[rows[top]]} {totals[top]:g} ({causes})"
    return Verdict(feasible=True, reason=reason)


def refusal(scheduler: Scheduler, pod: Pod, node: str) -> str:
    """Say which plugin refuses the node, and why."""
    rejection = scheduler.dry_run(pod, exhaustive=True).rejected.get(node)
    if rejection is None:
        return "the node is not in the recording"
    return f"{rejection.plugin}: {', '.join(rejection.reasons)}"
