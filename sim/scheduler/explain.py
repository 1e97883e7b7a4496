"""What the scheduler makes of a pod at this moment, on every node, with no cache."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from sim.cluster.nominations import Nominations
from sim.cluster.view import Nodes
from sim.engine.ledger import Pending
from sim.objects.pods.pod import Pod
from sim.scheduler.cycle import Cycle
from sim.scheduler.diagnosis import Diagnosis, first_error
from sim.scheduler.framework.interface import REASON
from sim.scheduler.framework.shape_plugins import ShapePlugins
from sim.scheduler.scheduler import Scheduler

_MOST_DETAILED = 100


@dataclass
class Findings:
    feasible: list[str] = field(default_factory=list)
    rejected: dict[str, dict[str, Any]] = field(default_factory=dict)
    scores: dict[str, dict[str, float]] = field(default_factory=dict)
    total: dict[str, float] = field(default_factory=dict)
    best: list[str] = field(default_factory=list)
    message: str | None = None
    preemption: dict[str, Any] | None = None
    details: dict[str, list[str]] = field(default_factory=dict)  # on some of the refused nodes
    held: str | None = None  # why it is not in the queue at all
    tiers: dict[str, list[str]] = field(default_factory=dict)  # what each other one has to say


def examine(scheduler: Scheduler, pod: Pod) -> Findings:
    """A pod that is on a node is judged as if it were not."""
    cluster, row = scheduler.cluster, pod.row
    if row >= 0:
        cluster.forget(pod)
    try:
        return _examine(scheduler, pod)
    finally:
        if row >= 0:
            cluster.assume(pod, row)


def _examine(scheduler: Scheduler, pod: Pod) -> Findings:
    other = scheduler.others.get(pod.spec.scheduler_name)
    profile = other() if other else scheduler.profiles.get(pod.spec.scheduler_name)
    if profile is None:
        text = f"no profile is called {pod.spec.scheduler_name}"
        return Findings(held=text, message=text)
    cluster, names = scheduler.cluster, scheduler.cluster.names
    plan = ShapePlugins(profile, cluster, pod, cached=False)
    gates = [call(pod, plan.states[member.index]) for member, call in plan.steps["preEnqueue"]]
    found = Findings(held=next((refusal.reason for refusal in gates if refusal), None))
    cycle = Cycle(plan, pod, Nominations(cluster) if other else scheduler.nominations)
    rows = (
        cluster.order[:0]
        if cycle.prefilter_refusal
        else cycle.feasible(cycle.sieve.rows, cycle.refused)
    )
    diagnosis = Diagnosis(cycle, scheduler.ties, exhaustive=True)
    found.rejected, found.details = _rejections(diagnosis), _details(diagnosis)
    if not len(rows) or first_error(cycle.refused):
        diagnosis.run_post_filters()
        found.message = diagnosis.message
        if nomination := diagnosis.nomination:
            victims = sorted(victim.key for victim in nomination.victims)
            found.preemption = {"node": nomination.node, "victims": victims}
        return found
    by_plugin = {member.name: scores.tolist() for member, scores in cycle.scores(rows)}
    for name, at in sorted((names[row], at) for at, row in enumerate(rows)):
        found.scores[name] = {plugin: scores[at] for plugin, scores in by_plugin.items()}
        found.total[name] = sum(found.scores[name].values())
    found.feasible, top = list(found.total), max(found.total.values())
    found.best = [name for name, total in found.total.items() if total == top]
    if cycle.nominated in rows:  # it is taken without scoring
        found.best = [names[cycle.nominated]]
    return found


def _rejections(diagnosis: Diagnosis) -> dict[str, dict[str, Any]]:
    cycle, cluster = diagnosis.cycle, diagnosis.cluster
    rejected: dict[int, tuple[str, list[str]]] = {}
    if cycle.prefilter_refusal:
        member, refusal = cycle.prefilter_refusal
        rejected = dict.fromkeys(cluster.order.tolist(), (member.name, [refusal.reason]))
    elif cycle.narrowed_by:
        left_out = set(cluster.order.tolist()) - set(cycle.sieve.base.tolist())
        rejected = dict.fromkeys(left_out, (cycle.narrowed_by[0], [diagnosis.left_out_reason]))
    for member, state, rows, verdicts in diagnosis.refused:
        for row, verdict in zip(rows.tolist(), verdicts.tolist(), strict=True):
            if verdict:
                rejected[row] = member.name, member.describe(verdict // REASON, state)
    by_name = sorted((cluster.names[row], why) for row, why in rejected.items())
    return {name: {"plugin": plugin, "reasons": list(texts)} for name, (plugin, texts) in by_name}


def _details(diagnosis: Diagnosis) -> dict[str, list[str]]:
    found = {}
    for member, state, rows, verdicts in diagnosis.refused:
        for node in Nodes(diagnosis.cluster, rows[verdicts != 0][:_MOST_DETAILED]):
            if lines := member.details(diagnosis.cycle.pod, node, state):
                found[node.name] = lines
    return dict(sorted(found.items()))


def still_waiting(scheduler: Scheduler) -> dict[int, Pending]:
    """What keeps each pod that has no node from getting one."""
    pending: dict[int, Pending] = {}
    verdicts: dict[Any, Pending] = {}
    for pod in scheduler.cluster.store.pods.values():
        if pod.node or pod.gated:
            continue
        if pod in scheduler.outside or pod.spec.scheduler_name not in scheduler.profiles:
            pending[pod.uid] = Pending(False, scheduler.outside.get(pod, ""))
        elif pod.row >= 0:
            pending[pod.uid] = Pending(False, "")
        else:
            plan = scheduler.plan(pod)
            key = pod.shape if plan.alike and pod not in scheduler.nominations.row_of else pod
            if key not in verdicts:
                verdicts[key] = _verdict(scheduler, Cycle(plan, pod, scheduler.nominations))
            pending[pod.uid] = verdicts[key]
    return pending


def _verdict(scheduler: Scheduler, cycle: Cycle) -> Pending:
    if not cycle.prefilter_refusal and len(cycle.feasible(cycle.sieve.rows, cycle.refused)):
        return Pending(False, "")
    diagnosis = Diagnosis(cycle, scheduler.ties)
    diagnosis.run_post_filters()
    return Pending(diagnosis.unplaceable(), diagnosis.message)
