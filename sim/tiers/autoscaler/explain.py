"""Why Cluster Autoscaler adds no node for a pod, and why it keeps a node."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import numpy as np

from sim.controllers.nodes.drain import stays_with_node
from sim.engine.component import NodeComing
from sim.objects.kinds.node import Node
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import SECOND, format_duration
from sim.tiers.autoscaler.autoscaler import ClusterAutoscalerLoop
from sim.tiers.autoscaler.blockers import Blocker
from sim.tiers.autoscaler.groups import Group
from sim.util.text import counted

_WOULD_TAKE = "a new node would take the pod"
_HALTED = "It does nothing while so many nodes are not ready"


def about_pod(loop: ClusterAutoscalerLoop, pod: Pod) -> Iterator[str]:
    """Say whether a node is on its way for a pod that fits none, or what each group makes of it."""
    cutoff, now = loop.flags.expendable_pods_priority_cutoff, loop.provider.context.store.clock.now
    pending = [each for each in loop.pending() if each is not pod]
    with loop.copy(loop.pending() if pod in loop.unschedulable.pods else [*pending, pod]) as placed:
        if (node := placed.get(pod)) in loop.provider.starting:
            yield NodeComing(f"The node {node} is starting up, and has room for it")
        elif node:
            if pod in loop.unschedulable.pods:
                yield f"It adds no node, because its own filters find room on {node}"
        elif loop.is_halted:
            yield _HALTED
        elif pod.priority < cutoff:
            yield f"It adds no node for a pod whose priority is below {cutoff}"
        elif stays_with_node(pod):
            yield "It adds no node for a DaemonSet's pod"
        else:
            if pod in loop.unschedulable.pods and now + 1 < (time := loop.helped_from(pod)):
                yield f"The pod is too young for a scale-up until {_time(time)}"
            for group in loop.groups.by_name.values():
                yield from _about_group(loop, group, pod)


def _about_group(loop: ClusterAutoscalerLoop, group: Group, pod: Pod) -> Iterator[str]:
    zones_by_answer: dict[str, list[str]] = {}
    for template in loop.groups.templates(group):
        [refusal] = loop.scale_up.refusals_of(template, [pod])
        limit = loop.scale_up.closed(group) or loop.scale_up.unavailable(template)
        answer = _WOULD_TAKE + (f", but {limit}" if limit else "")
        if refusal:
            answer = f"a new node would refuse the pod: {refusal.reason}"
        zones_by_answer.setdefault(answer, []).append(template.node.zone)
    for answer, zones in zones_by_answer.items():
        where = f" in {', '.join(sorted(zones))}" if len(zones_by_answer) > 1 else ""
        line = f"Group {group.name}{where}: {answer}"
        yield NodeComing(line) if answer == _WOULD_TAKE else line
    if not zones_by_answer:
        yield f"Group {group.name}: it has no healthy node to copy"


def about_node(loop: ClusterAutoscalerLoop, node: Node) -> Iterator[str]:
    """Say when a node will be deleted, or give each reason for which it stays."""
    group, down = loop.groups.of_node.get(node.name), loop.scale_down
    if group is None:
        yield f"The node stays: its pool {node.pool} is not scaled"
        return
    sizes = f"from {group.spec.min_size:,} to {group.spec.max_size:,}"
    yield f"It is in the group {group.name}, which has {counted(group.size, 'node')} ({sizes})"
    if node.name in loop.drains.by_node:
        yield "It is being deleted"
        return
    row = loop.snapshot.cluster.row_of[node.name]
    if loop.is_halted:
        yield _HALTED
    elif unneeded := down.planner.unneeded.get(row):
        yield f"It has been unneeded since {_time(unneeded.since)}"
        if minimum := down.minimum_passed(node):
            yield f"It stays for {minimum}"
        elif unneeded.removal.waits:
            yield "It stays until its pods that are to be evicted on completion have ended"
        else:
            yield f"It can be deleted from {_time(down.due_at(row))}"
    else:
        reasons = [down.closed(group), down.exempt(node), *_about_pods_on(loop, row)]
        lines = [f"It stays: {reason}" for reason in reasons if reason]
        if not lines and (failed := down.planner.unremovable.get(row)):
            lines = [f"It stays, since at its last test {_blocked_by(failed.blocker)}"]
        yield from lines or ["Nothing keeps it, so the next loop finds it unneeded"]


def _about_pods_on(loop: ClusterAutoscalerLoop, row: int) -> Iterator[str]:
    down, rows = loop.scale_down, np.array([row])
    if not down.utilization.are_low(rows, down.overdue())[0]:
        share, threshold = (each[0] for each in down.utilization.of(rows, down.overdue()))
        yield f"its pods request {share:.1%} of it, and the threshold is {threshold:.0%}"
    with loop.copy(loop.pending()):
        others = down.destinations()
        found = down.planner.test(row, others[others != row], Counter(), {})
    if isinstance(found, Blocker):
        yield _blocked_by(found)


def _blocked_by(blocker: Blocker) -> str:
    return f"the pod {blocker.pod.key} {blocker.reason}"


def _time(time: int) -> str:
    return format_duration(time // 1000 * 1000 / SECOND)
