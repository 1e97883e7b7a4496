"""Asking each tier and the scheduler about one pod, and putting their answers together."""

from __future__ import annotations

import dataclasses
from typing import Any

from sim.controllers.quotas.enforcement import TITLE as QUOTA
from sim.engine.causes import CauseCode
from sim.engine.component import NodeComing
from sim.engine.ledger import Ledger
from sim.objects.kinds.node import Node
from sim.objects.values.duration import SECOND, format_duration
from sim.runtime.explain.explanation import Explanation
from sim.runtime.explain.history import Preemptions, RelatedPods
from sim.runtime.explain.subjects import Subject, pod_called, pod_described
from sim.runtime.world import World
from sim.scheduler.explain.findings import Findings, examine
from sim.scheduler.explain.remedies import Remedy
from sim.tiers.multicluster.hub.explain import find_placements, sections, waits_by_cause


def explain_now(world: World, subject: Subject) -> Explanation:
    """Explain a pod as things stand at this moment."""
    plane, pod = subject
    store = plane.store
    without_nodes = store.unlimited
    if without_nodes is None:
        without_nodes = store.admission_hook.active and not store.all(Node)
    findings = Findings()
    if not without_nodes:
        findings = examine(plane.scheduler, store.admission_hook.preview(pod))
    delivery = world.hub.by_workload.get(pod.shape.workload) if plane.name else None
    findings.tiers = sections(world.hub, delivery.placements) if delivery else {}
    said = {tier.title: lines for tier in plane.tiers if (lines := tier.explain(pod))}
    findings.tiers |= {title: list(map(str, lines)) for title, lines in said.items()}
    if any(isinstance(line, NodeComing) for lines in said.values() for line in lines):
        findings.remedies = [Remedy(changes=[], node="the autoscaler's new node")]
    if lines := plane.controllers.quotas.explain(pod):
        findings.tiers[QUOTA] = lines
        for remedy in findings.remedies:
            remedy["changes"] += plane.controllers.quotas.remedies(pod)
    findings.remedies = [remedy for remedy in findings.remedies if remedy["changes"]]
    if reason := plane.scheduler.groups.reasons.get(pod):
        findings.tiers["PodGroup"] = [f"The pod waits with its group: {reason}"]
    cluster = None if without_nodes and findings.tiers else plane.name
    now = world.clock.now / SECOND
    return Explanation(pod.key, now, pod.node, findings, cluster, RelatedPods.of(plane, pod))


def concluded(world: World, subject: Subject, explanation: Explanation) -> Explanation:
    """Add to an earlier explanation where the pod went since, and its preemptions.

    If a hub, a quota or a preemption added to the pod's wait, the wait's parts are listed too.
    """
    findings, pod = explanation._findings, subject.pod
    if pod.uid < 0:  # The pod is not in the cluster.
        return explanation
    past = Preemptions.of(world.ledger, explanation._related)
    delayed = subject.plane.name or past.preempted or _was_refused(world.ledger, pod.uid)
    if delayed and (lines := waits_by_cause(world.ledger, pod.uid, world.clock.now)):
        findings = dataclasses.replace(findings, tiers=findings.tiers | {"Its wait": lines})
    return dataclasses.replace(explanation, _node=pod.node, _findings=findings, _preemptions=past)


def _was_refused(ledger: Ledger, pod: int) -> bool:
    """Tell whether a ResourceQuota ever kept the pod from being made."""
    codes = [code for cause, code in ledger.causes.items() if cause.code is CauseCode.QUOTA]
    if not codes:
        return False
    waits = ledger.waits.columns()
    return not set(codes).isdisjoint(waits["cause"][waits["pod"] == pod].tolist())


def explain_described(world: World, given: Any) -> Explanation:
    """Explain the pod of a manifest, or the first pod of a workload's manifest."""
    subject = pod_described(world, given)
    return concluded(world, subject, explain_now(world, subject))


def explain_named(world: World, name: str) -> Explanation | None:
    """Explain a pod of this name or workload, or else a hub's object or a node of the name."""
    if subject := pod_called(world, name):
        return concluded(world, subject, explain_now(world, subject))
    if found := find_placements(world.hub, name):
        title, placements = found
        tiers = sections(world.hub, placements)
        tiers = tiers or {"Hub": ["No placement or policy selects it, so it makes no pods"]}
        deliveries = (world.hub.deliveries[key] for each in placements for key in each.keys)
        related = RelatedPods(workloads=frozenset(each.workload for each in deliveries))
        now, past = world.clock.now / SECOND, Preemptions.of(world.ledger, related)
        return Explanation(title, now, None, Findings(tiers=tiers), None, related, past)
    return _explain_node(world, name.removeprefix("node/"))


def _explain_node(world: World, name: str) -> Explanation | None:
    """Say what the autoscalers make of the node of this name, if there is one."""
    for plane in world.planes.values():
        if node := plane.store.all(Node).get(name.removeprefix(f"{plane.name}/")):
            said = {tier.title: tier.explain_node(node.name) for tier in plane.tiers}
            tiers = {title: lines for title, lines in said.items() if lines}
            findings = Findings(tiers=tiers or {"Autoscalers": ["None runs, so the node stays"]})
            return Explanation(
                f"Node {node.full_name}", world.clock.now / SECOND, None, findings, None
            )
    code = world.ledger.node_names.get(name)
    changes = [change for change in world.ledger.node_changes if change.node == code]
    if changes:
        last, when = changes[-1], format_duration(changes[-1].time / SECOND)
        line = (
            f"It was ordered at {when}, and is starting up"
            if last.now
            else f"It was removed at {when}"
        )
        return Explanation(
            f"Node {name}", world.clock.now / SECOND, None, Findings(tiers={"Node": [line]}), None
        )
    return None
