"""Dry runs are turned here into what `explain` shows and what a result says of pending pods."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from sim.cluster.state import Cluster
from sim.engine.causes import Cause, CauseCode
from sim.engine.ledger import Pending
from sim.objects.kinds.node import Node
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.values.taints import UNREACHABLE
from sim.scheduler.dry_run import DryRun
from sim.scheduler.explain.obstacles import bound_volumes, unmet
from sim.scheduler.explain.remedies import Remedy, Why, diagnose, too_large
from sim.scheduler.scheduler import Scheduler


@dataclass
class Findings:
    """What `explain` says about one pod, as plain data. The field names are its JSON keys."""

    feasible: list[str] = field(default_factory=list)
    rejected: dict[str, dict[str, Any]] = field(default_factory=dict)
    scores: dict[str, dict[str, float]] = field(default_factory=dict)
    total: dict[str, float] = field(default_factory=dict)
    best: list[str] = field(default_factory=list)
    message: str | None = None
    too_large: list[str] = field(default_factory=list)
    why: list[Why] = field(default_factory=list)
    remedies: list[Remedy] = field(default_factory=list)
    preemption: dict[str, Any] | None = None
    # Plugins can say more about some of the nodes that they refused.
    details: dict[str, list[str]] = field(default_factory=dict)
    # This is the reason for which the pod is not in the queue at all.
    held: str | None = None
    # Each tier adds its own lines here, under its title.
    tiers: dict[str, list[str]] = field(default_factory=dict)


def examine(scheduler: Scheduler, pod: Pod) -> Findings:
    """Ask every plugin about the pod on every node. A placed pod is judged as if it had no node."""
    name = pod.spec.scheduler_name
    if name not in scheduler.others and name not in scheduler.profiles:
        text = f"no profile is called {name}"
        return Findings(held=text, message=text)
    cluster, row = scheduler.cluster, pod.row
    if row >= 0:
        cluster.forget(pod)
    try:
        return _findings(scheduler.dry_run(pod, exhaustive=True))
    finally:
        if row >= 0:
            cluster.assume(pod, row)


def _findings(run: DryRun) -> Findings:
    findings = Findings(held=run.gate)
    for node, (plugin, reasons) in run.rejected.items():
        findings.rejected[node] = {"plugin": plugin, "reasons": list(reasons)}
    findings.details = run.details
    if not run.schedulable:
        findings.message = run.message
        findings.why, findings.remedies = diagnose(run)
        findings.too_large = too_large(run)
        if nomination := run.nomination:
            victims = sorted(victim.key for victim in nomination.victims)
            findings.preemption = {"node": nomination.node, "victims": victims}
        return findings
    by_plugin = {plugin: scores.tolist() for plugin, scores in run.scores.items()}
    for node, at in sorted((node, at) for at, node in enumerate(run.feasible)):
        findings.scores[node] = {plugin: scores[at] for plugin, scores in by_plugin.items()}
        findings.total[node] = sum(findings.scores[node].values())
    findings.feasible = list(findings.total)
    if run.nominated:
        findings.best = [run.nominated]
    else:
        top = max(findings.total.values())
        findings.best = [node for node, total in findings.total.items() if total == top]
    return findings


def still_waiting(scheduler: Scheduler) -> dict[int, Pending]:
    """Say, by pod number, what keeps each pod that has no node from getting one."""
    pending: dict[int, Pending] = {}
    by_shape: dict[Shape, Pending] = {}
    gated = scheduler.gated
    for pod in scheduler.cluster.store.pods.values():
        if pod.node or pod.gated:
            continue
        nominated = pod in scheduler.nominations.row_of
        if pod in gated or pod.spec.scheduler_name not in scheduler.profiles:
            pending[pod.uid] = Pending(False, gated.get(pod, ""))
        elif pod.row >= 0:
            pending[pod.uid] = Pending(False, "")
        elif pod.shape in by_shape and not nominated:
            pending[pod.uid] = by_shape[pod.shape]
        else:
            run = scheduler.dry_run(pod)
            pending[pod.uid] = _why_pending(run)
            if run.plugins.alike and not nominated:
                by_shape[pod.shape] = pending[pod.uid]
    return pending


def _why_pending(run: DryRun) -> Pending:
    if len(run.feasible_rows):
        return Pending(False, "")
    cause = _lost_volume(run.plugins.cluster, run.pod) if run.unplaceable else None
    return Pending(run.unplaceable, run.message or "", cause)


def _lost_volume(cluster: Cluster, pod: Pod) -> Cause | None:
    """Name a volume that only lost nodes could reach, whatever else refuses the pod."""
    for _, volume in bound_volumes(cluster.store, pod):
        selector = volume.spec.node_affinity.nodes
        if reached := [node for node in cluster.nodes if not unmet(selector, node)]:
            up = [n for n in cluster.store.all(Node).values() if not _is_down(n)]
            if {node.name for node in up}.isdisjoint(node.name for node in reached):
                is_zone = {node.zone for node in up}.isdisjoint(node.zone for node in reached)
                where = "in the lost zone" if is_zone and reached[0].zone else "on a lost node"
                return Cause("scheduler", f"its volume is {where}", CauseCode.VOLUME)
    return None


def _is_down(node: Node) -> bool:
    return any(taint.key == UNREACHABLE for taint in node.spec.taints)
