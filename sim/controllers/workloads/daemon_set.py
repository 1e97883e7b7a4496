"""The DaemonSet controller, which keeps a pod on each node that it selects.

It follows Kubernetes' `pkg/controller/daemon/daemon_controller.go`.
"""

from __future__ import annotations

import dataclasses
from collections import OrderedDict
from itertools import islice

from msgspec.structs import replace

from sim.controllers.workloads.controller import SetController
from sim.controllers.workloads.owners import Owners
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


def target_node(pod: Pod) -> str:
    """Return the node that a daemon pod is on or is meant for, or an empty name."""
    selector = pod.spec.affinity.node_affinity.required
    fields = (
        [f for term in selector.node_selector_terms for f in term.match_fields] if selector else []
    )
    return pod.node or (fields[0].values[0] if fields and fields[0].values else "")


class DaemonSetController(SetController[DaemonSet]):
    """The controller of one DaemonSet. It syncs only nodes that changed, or whose pod did."""

    sync_order = 0
    workers = 2
    burst = 250

    def __init__(self, owners: Owners, workload: DaemonSet) -> None:
        super().__init__(owners, workload)
        self._pods_on: dict[str, dict[Pod, None]] = {}
        self._desired_nodes: set[str] = set()
        self._changed_nodes: dict[str, None] = {}
        # A pod is yet to be created for each of these nodes.
        self._lacking_nodes: OrderedDict[str, None] = OrderedDict()
        self._old_revision: dict[Pod, str] = {}  # These pods are not of the present template.
        # Nothing has been done yet to replace these old pods.
        self._outdated: OrderedDict[Pod, None] = OrderedDict()
        # These old pods, listed by node, have a new one beside them.
        self._being_replaced: dict[str, Pod] = {}
        # The rollout may be able to go on at these nodes.
        self._rollout_nodes: dict[str, None] = {}
        self._revision = revision(workload.spec.template)
        for pod in (*self.pods.active, *self.pods.terminating):
            self.pod_added(pod)

    def update(self, workload: DaemonSet) -> None:
        super().update(workload)
        template, before = self.read_template(workload), self._revision
        added = (*_TOLERATIONS, _NO_NETWORK) if template.spec.host_network else _TOLERATIONS
        spec = replace(template.spec, tolerations=template.spec.tolerations + added)
        self._template = dataclasses.replace(template, spec=spec)
        self._revision = revision(workload.spec.template)
        if self._revision != before:
            # After a rollback, the pods of the earlier template are up to date again.
            made_from = {pod: self._old_revision.get(pod, before) for pod in self.pods.active}
            self._set_outdated({p: old for p, old in made_from.items() if old != self._revision})
        self._changed_nodes |= dict.fromkeys([*self.store.all(Node), *self._pods_on])

    @property
    def shape(self) -> Shape | None:
        """The shape of its pods before they are pinned to a node, unless admission refuses it."""
        return self.shape_of(self._template)

    def node_changed(self, name: str) -> None:
        self._changed_nodes[name] = None
        self.owners.enqueue(self)

    def pod_added(self, pod: Pod) -> None:
        self._pods_on.setdefault(target_node(pod), {})[pod] = None

    def pod_changed(self, pod: Pod) -> None:
        super().pod_changed(pod)
        node = target_node(pod)
        if pod.gone or pod.terminating:
            self._outdated.pop(pod, None)
            self._old_revision.pop(pod, None)
            if self._being_replaced.get(node) is pod:
                del self._being_replaced[node]
        if self._outdated or self._being_replaced:
            self._rollout_nodes[node] = None
        if pod.gone:
            self._pods_on.get(node, {}).pop(pod, None)
            self._changed_nodes[node] = None

    @property
    def problem(self) -> str | None:
        old = len(self._outdated) + len(self._being_replaced)
        if not old or self.object.spec.update_strategy.type == "OnDelete":
            return None
        return f"{self.title}: the rollout is stuck, with {old} old pod(s) left"

    def sync(self) -> None:
        if not self._adopted:
            self.adopt_orphans()
            self._set_outdated(
                {
                    pod: self._old_revision.get(pod, "")
                    for pod in self.pods.active
                    if pod in self._old_revision or predates(pod, self.object, self._template)
                }
            )
        self._changed_nodes.update(self._lacking_nodes)  # Admission refused their pods.
        self._rollout_nodes.update(self._lacking_nodes)
        self._lacking_nodes.clear()
        if self._changed_nodes:
            changed, self._changed_nodes = list(self._changed_nodes), {}
            self._sync_nodes(changed)
        rolling = self.object.spec.update_strategy.type == "RollingUpdate"
        if rolling and (self._outdated or self._being_replaced):
            self._roll()
        self.report(len(self.pods.ready), len(self._desired_nodes))

    def _set_outdated(self, revisions: dict[Pod, str]) -> None:
        """Start a rollout that replaces these pods, which are given with their revisions."""
        self._old_revision = revisions
        updated = {target_node(pod) for pod in self.pods.active if pod not in revisions}
        self._being_replaced = {n: pod for pod in revisions if (n := target_node(pod)) in updated}
        self._outdated = OrderedDict.fromkeys(revisions)
        for pod in self._being_replaced.values():
            del self._outdated[pod]
        self._rollout_nodes = dict.fromkeys(map(target_node, revisions))

    def _sync_nodes(self, names: list[str]) -> None:
        """Create the pods that these nodes lack, and delete those that may not stay."""
        known = self.store.all(Node)
        nodes = [known[name] for name in names if name in known]
        shape = Shape(self._template, self._template.spec)
        only = self.node_name
        tolerations = shape.spec.tolerations
        selected = NodeColumns(nodes).match(shape.node_selector).tolist()
        self._desired_nodes.difference_update(names)
        for node, is_selected in zip(nodes, selected, strict=True):
            pods = self._pods_on.get(node.name, {})
            evicting = [taint for taint in node.spec.taints if taint.effect == "NoExecute"]
            if not is_selected or (only and only != node.name) or repels(evicting, tolerations):
                for pod in list(pods):
                    self.store.terminate(pod, DELETED)
            elif not repels(node.spec.taints, tolerations):
                self._desired_nodes.add(node.name)
                if not pods:
                    self._create(node.name)
            elif pods:  # A NoSchedule taint keeps new pods off, and lets the old one stay.
                self._desired_nodes.add(node.name)
        for name in names:
            if name not in known:
                for pod in [pod for pod in self._pods_on.get(name, ()) if not pod.node]:
                    self.store.terminate(pod, DELETED)

    def _create(self, node: str) -> None:
        self._lacking_nodes[node] = None
        self.owners.slow_start.add(self)

    def create_next(self) -> bool:
        if not self._lacking_nodes:
            return False
        node = next(iter(self._lacking_nodes))
        if not self.create(_pinned(self._template, node), initial=not self.store.clock.now):
            return False
        del self._lacking_nodes[node]
        return True

    def _roll(self) -> None:
        """Replace as many old pods as `maxSurge` or else `maxUnavailable` allows."""
        rolling_update, count = (
            self.object.spec.update_strategy.rolling_update,
            len(self._desired_nodes),
        )
        surge = (rolling_update.max_surge or Portion("0")).of(count, round_up=True)
        nodes, self._rollout_nodes = self._rollout_nodes, {}
        for node in nodes:
            self._retire_old_pod(node)
        if surge:
            for pod in list(islice(self._outdated, max(0, surge - len(self._being_replaced)))):
                del self._outdated[pod]
                self._being_replaced[target_node(pod)] = pod
                self._create(target_node(pod))
        else:
            allowed = max(
                1, (rolling_update.max_unavailable or Portion("1")).of(count, round_up=True)
            )
            allowed -= count - self.available_count
            for pod in list(islice(self._outdated, max(0, allowed))):
                self.store.terminate(pod, DELETED)

    def _retire_old_pod(self, node: str) -> None:
        """Delete a node's old pod if it is not ready, or if the new one beside it is available."""
        old = self._being_replaced.get(node)
        pods = list(self._pods_on.get(node, ()))
        for pod in pods:
            if (pod is old or pod in self._outdated) and not pod.ready:
                self.store.terminate(pod, DELETED)
            elif old and pod is not old and pod.ready:
                if self.available(pod):
                    self.store.terminate(old, DELETED)
                else:
                    self._rollout_nodes[node] = None
        if old and pods == [old] and old.ready:  # The new pod was lost.
            self._create(node)


def _pinned(template: PodTemplate, node: str) -> PodTemplate:
    """Return the template with a node affinity that only this node satisfies."""
    spec, field = template.spec, Requirement(NODE_NAME_FIELD, "In", (node,))
    required = NodeSelector((NodeSelectorTerm((), (field,)),))
    affinity = replace(
        spec.affinity, node_affinity=replace(spec.affinity.node_affinity, required=required)
    )
    return dataclasses.replace(template, spec=replace(spec, affinity=affinity))
