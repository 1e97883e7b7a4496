"""DaemonSet: a pod on each node that it selects."""

from __future__ import annotations

import dataclasses
from collections import OrderedDict
from itertools import islice

from msgspec.structs import replace

from sim.controllers.workloads.owners import Owners, SetController
from sim.controllers.workloads.revisions import predates
from sim.engine.ledger import DELETED
from sim.objects.kinds.node import Node
from sim.objects.kinds.node_columns import NodeColumns
from sim.objects.kinds.policy import Portion
from sim.objects.kinds.workloads import DaemonSet
from sim.objects.pods.pod import Pod
from sim.objects.pods.podspec import PodTemplate
from sim.objects.pods.revision import revision
from sim.objects.pods.shape import Shape
from sim.objects.values.selectors import (
    NODE_NAME_FIELD,
    NodeSelector,
    NodeSelectorTerm,
    Requirement,
)
from sim.objects.values.taints import NOT_READY, UNREACHABLE, Toleration, repels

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


class DaemonSetController(SetController[DaemonSet]):
    """It looks only at the nodes that changed, or whose pod did."""

    turn = 0

    def __init__(self, owners: Owners, workload: DaemonSet) -> None:
        super().__init__(owners, workload)
        self._pods_on: dict[str, dict[Pod, None]] = {}
        self._wanted: set[str] = set()
        self._changed: dict[str, None] = {}
        self._outdated: OrderedDict[Pod, None] = OrderedDict()  # and not yet being replaced
        self._replaced: dict[str, Pod] = {}  # by node, the old pods that have a new one beside them
        self._stirred: dict[str, None] = {}  # nodes at which the rollout may be able to go on
        self._revision = revision(workload.spec.template)
        for pod in (*self.pods.active, *self.pods.terminating):
            self.pod_came(pod)

    def update(self, workload: DaemonSet) -> None:
        super().update(workload)
        template, before = self.read_template(workload), self._revision
        more = (*_TOLERATIONS, _NO_NETWORK) if template.spec.host_network else _TOLERATIONS
        spec = replace(template.spec, tolerations=template.spec.tolerations + more)
        self._template = dataclasses.replace(template, spec=spec)
        self._revision = revision(workload.spec.template)
        if self._revision != before:
            self._outdate(list(self.pods.active))
        self._changed |= dict.fromkeys([*self.store.all(Node), *self._pods_on])

    def node_changed(self, name: str) -> None:
        self._changed[name] = None
        self.owners.enqueue(self)

    def pod_came(self, pod: Pod) -> None:
        self._pods_on.setdefault(_target(pod), {})[pod] = None

    def pod_changed(self, pod: Pod) -> None:
        super().pod_changed(pod)
        node = _target(pod)
        if pod.gone or pod.terminating:
            self._outdated.pop(pod, None)
            if self._replaced.get(node) is pod:
                del self._replaced[node]
        if self._outdated or self._replaced:
            self._stirred[node] = None
        if pod.gone:
            self._pods_on.get(node, {}).pop(pod, None)
            self._changed[node] = None

    @property
    def problem(self) -> str | None:
        old = len(self._outdated) + len(self._replaced)
        if not old or self.object.spec.update_strategy.type == "OnDelete":
            return None
        return f"{self.title}: the rollout is stuck, with {old} old pod(s) left"

    def sync(self) -> None:
        if not self._adopted:
            self.adopt_orphans()
            self._outdate(
                [
                    pod
                    for pod in self.pods.active
                    if pod in self._outdated or predates(pod, self.object, self._template)
                ]
            )
        if self._changed:
            changed, self._changed = list(self._changed), {}
            self._look_at(changed)
        rolling = self.object.spec.update_strategy.type == "RollingUpdate"
        if rolling and (self._outdated or self._replaced):
            self._roll()
        self.report(len(self.pods.ready), len(self._wanted))

    def _outdate(self, pods: list[Pod]) -> None:
        self._outdated, self._replaced = OrderedDict.fromkeys(pods), {}
        self._stirred = dict.fromkeys(map(_target, pods))

    def _look_at(self, names: list[str]) -> None:
        known = self.store.all(Node)
        nodes = [known[name] for name in names if name in known]
        shape = Shape(self._template, self._template.spec)
        only = self.node_name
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
        stirred, self._stirred = self._stirred, {}
        for node in stirred:
            self._settle(node)
        if surge:
            for pod in list(islice(self._outdated, max(0, surge - len(self._replaced)))):
                del self._outdated[pod]
                self._replaced[_target(pod)] = pod
                self._create(_target(pod))
        else:
            allowed = max(1, (given.max_unavailable or Portion("1")).of(count, round_up=True))
            allowed -= count - self.available_count
            for pod in list(islice(self._outdated, max(0, allowed))):
                self.store.terminate(pod, DELETED)

    def _settle(self, node: str) -> None:
        """An old pod goes at once if it is not ready, or if the new one beside it is available."""
        old = self._replaced.get(node)
        pods = list(self._pods_on.get(node, ()))
        for pod in pods:
            if (pod is old or pod in self._outdated) and not pod.ready:
                self.store.terminate(pod, DELETED)
            elif old and pod is not old and pod.ready:
                if self.available(pod):
                    self.store.terminate(old, DELETED)
                else:
                    self._stirred[node] = None
        if old and pods == [old] and old.ready:  # the new one was lost
            self._create(node)


def _pinned(template: PodTemplate, node: str) -> PodTemplate:
    spec, field = template.spec, Requirement(NODE_NAME_FIELD, "In", (node,))
    required = NodeSelector((NodeSelectorTerm((), (field,)),))
    affinity = replace(
        spec.affinity, node_affinity=replace(spec.affinity.node_affinity, required=required)
    )
    return dataclasses.replace(template, spec=replace(spec, affinity=affinity))
