"""DaemonSet: a pod on each node that it selects."""

from __future__ import annotations

import dataclasses
from typing import Any

from msgspec.structs import replace

from sim.controllers.owners import Owner, Owners
from sim.engine.ledger import DELETED
from sim.objects.node import Node
from sim.objects.node_columns import NodeColumns
from sim.objects.pod import Pod
from sim.objects.podspec import PodTemplate
from sim.objects.policy import Portion
from sim.objects.selectors import NODE_NAME_FIELD, NodeSelector, NodeSelectorTerm, Requirement
from sim.objects.shape import Shape
from sim.objects.taints import NOT_READY, UNREACHABLE, Toleration, repels
from sim.objects.workloads import revision

_CONDITIONS = ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")
_TOLERATIONS = (
    *(Toleration(key, "Exists", effect="NoExecute") for key in (NOT_READY, UNREACHABLE)),
    *(Toleration(f"node.kubernetes.io/{c}", "Exists", effect="NoSchedule") for c in _CONDITIONS),
)
_NO_NETWORK = Toleration("node.kubernetes.io/network-unavailable", "Exists", effect="NoSchedule")


def _target(pod: Pod) -> str:
    selector = pod.spec.affinity.node_affinity.required
    fields = (
        [f for term in selector.node_selector_terms for f in term.match_fields] if selector else []
    )
    return pod.node or (fields[0].values[0] if fields and fields[0].values else "")


class DaemonSetOwner(Owner):
    """It looks only at the nodes that changed, or whose pod did."""

    turn = 0

    def __init__(self, owners: Owners, workload: Any) -> None:
        super().__init__(owners, workload)
        self._pods_on: dict[str, dict[Pod, None]] = {}
        self._wanted: set[str] = set()
        self._changed: dict[str, None] = {}
        self._outdated: dict[Pod, None] = {}
        self._revision = revision(workload.spec.template)
        self._adopted = False
        for pod in (*self.family.active, *self.family.terminating):
            self.pod_came(pod)

    def update(self, workload: Any) -> None:
        super().update(workload)
        template, before = self.read_template(workload), self._revision
        more = (*_TOLERATIONS, _NO_NETWORK) if template.spec.host_network else _TOLERATIONS
        spec = replace(template.spec, tolerations=template.spec.tolerations + more)
        self._template = dataclasses.replace(template, spec=spec)
        self._revision = revision(workload.spec.template)
        if self._revision != before:
            self._outdated = dict(self.family.active)
        self._changed |= dict.fromkeys([*self.store.all(Node), *self._pods_on])

    def node_changed(self, name: str) -> None:
        self._changed[name] = None
        self.owners.poke(self)

    def pod_came(self, pod: Pod) -> None:
        self._pods_on.setdefault(_target(pod), {})[pod] = None

    def pod_changed(self, pod: Pod) -> None:
        super().pod_changed(pod)
        if pod.gone or pod.terminating:
            self._outdated.pop(pod, None)
        if pod.gone:
            self._pods_on.get(_target(pod), {}).pop(pod, None)
            self._changed[_target(pod)] = None

    @property
    def scale(self) -> int:
        return len(self._wanted)

    def sync(self) -> None:
        if not self._adopted:
            self._adopted = True
            self.adopt_orphans()
        if self._changed:
            changed, self._changed = list(self._changed), {}
            self._look_at(changed)
        if self._outdated and self.object.spec.update_strategy.type == "RollingUpdate":
            self._roll()
        self.report(len(self.family.ready), len(self._wanted))

    def _look_at(self, names: list[str]) -> None:
        known = self.store.all(Node)
        nodes = [known[name] for name in names if name in known]
        shape = Shape(self._template, self._template.spec)
        only = self.object.spec.template.spec.get("nodeName")
        tolerations = shape.spec.tolerations
        selected = NodeColumns(nodes).match(shape.node_selector).tolist()
        self._wanted.difference_update(names)
        for node, chosen in zip(nodes, selected, strict=True):
            pods = self._pods_on.get(node.name, {})
            evicting = [taint for taint in node.spec.taints if taint.effect == "NoExecute"]
            if not chosen or (only and only != node.name) or repels(evicting, tolerations):
                for pod in list(pods):
                    self.store.terminate(pod, DELETED)
            elif not repels(node.spec.taints, tolerations):
                self._wanted.add(node.name)
                if not pods:
                    self._create(node.name)
            elif pods:  # a NoSchedule taint keeps new pods off, and lets the old one stay
                self._wanted.add(node.name)
        for name in names:
            if name not in known:
                for pod in [pod for pod in self._pods_on.get(name, ()) if not pod.node]:
                    self.store.terminate(pod, DELETED)

    def _create(self, node: str) -> None:
        self.create(_pinned(self._template, node), initial=not self.store.clock.now)

    def _roll(self) -> None:
        given, count = self.object.spec.update_strategy.rolling_update, len(self._wanted)
        surge = (given.max_surge or Portion("0")).of(count, round_up=True)
        for pod in [pod for pod in self._outdated if not self.available(pod)]:
            self.store.terminate(pod, DELETED)
        if not surge:
            allowed = max(1, (given.max_unavailable or Portion("1")).of(count, round_up=True))
            allowed -= count - sum(map(self.available, self.family.ready))
            for pod in list(self._outdated)[: max(0, allowed)]:
                self.store.terminate(pod, DELETED)
            return
        waiting = []
        for pod in list(self._outdated):
            beside = [other for other in self._pods_on[_target(pod)] if other not in self._outdated]
            if any(map(self.available, beside)):
                self.store.terminate(pod, DELETED)
            elif beside:
                surge -= 1
            else:
                waiting.append(pod)
        for pod in waiting[: max(0, surge)]:
            self._create(_target(pod))


def _pinned(template: PodTemplate, node: str) -> PodTemplate:
    spec, field = template.spec, Requirement(NODE_NAME_FIELD, "In", (node,))
    required = NodeSelector((NodeSelectorTerm((), (field,)),))
    affinity = replace(
        spec.affinity, node_affinity=replace(spec.affinity.node_affinity, required=required)
    )
    return dataclasses.replace(template, spec=replace(spec, affinity=affinity))
