"""The cloud provider, which starts the nodes that an autoscaler orders and deletes others."""

from __future__ import annotations

import re
from collections.abc import Iterable

from msgspec.structs import replace

from sim.controllers.nodes.drain import stays_with_node
from sim.controllers.workloads.daemon_set import target_node
from sim.engine.clock import ADMISSION, KUBELET
from sim.engine.ledger import DELETED, NodeChange
from sim.objects.decoding import Labels
from sim.objects.kinds.node import Node, NodeStatus
from sim.objects.meta import HOSTNAME
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import Timestamp
from sim.objects.values.taints import CORDON, Taint
from sim.tiers.base import TierContext
from sim.tiers.nodes.results.records import Ordered
from sim.tiers.nodes.templates import NodeTemplate, objects_of_node


class Provider:
    """One autoscaler's provider. `by` names that autoscaler in results and warnings.

    A node is paid for from its order on, and enters the store once it is ready.
    """

    def __init__(self, context: TierContext, by: str) -> None:
        self.context = context
        self.by = by
        self.starting: dict[str, NodeTemplate] = {}
        self.added: set[str] = set()  # It has the names of all nodes that were ever ordered.
        self._store = store = context.store
        self._clock, self._ledger = store.clock, store.ledger
        self._watchdog = context.controllers.watchdog
        self._numbers: dict[str, int] = {}
        self._just_ready: set[str] = set()
        self._daemon_watch = store.watch_pods(created=self._place_daemon, start=False, first=True)

    def order(self, template: NodeTemplate, pool: str) -> Node:
        """Start a node like the template, with a name made from its pool's, and return it."""
        new = template.named(self._free_name(pool))
        node, now = new.node, self._clock.now
        self.starting[node.name] = new
        self.added.add(node.name)
        # Until it is ready it offers nothing, and is no domain of a spread over hosts.
        labels = Labels({key: value for key, value in node.labels.items() if key != HOSTNAME})
        self._record(
            node.name, Node(status=NodeStatus(), metadata=replace(node.metadata, labels=labels))
        )
        self._ledger.records[Ordered].append(Ordered(self._ledger.node_names[node.name]))
        self._watchdog.node_added(node.name)
        ready = now + self.context.settings.latency.node_startup
        self._clock.at(ready, KUBELET, self._become_ready, (node.name, now))
        return node

    def in_failed_zone(self, node: Node) -> bool:
        """Tell whether a node like this one would start in a zone or region that is down."""
        return self.context.controllers.disruptions.has_failed_zone(node)

    def remove(self, name: str) -> None:
        """Delete a node at once, starting or not, with the pods that are still on it."""
        store = self._store
        if self.starting.pop(name, None):
            self._record(name, None)
        elif node := store.all(Node).get(name):
            for pod in self.pods_on(name):
                if not stays_with_node(pod):
                    store.evict(pod, self.by, grace=0)
                store.remove_pod(pod, pod.outcome or DELETED)
            store.remove(Node, name)
            for each in objects_of_node(store, name):
                store.remove(type(each), each.key)
            self._watchdog.node_removed(node, self.by)

    def retaint(
        self,
        name: str,
        add: Iterable[Taint] = (),
        drop: Iterable[str] = (),
        cordon: bool | None = None,
    ) -> None:
        """Add taints to a node, drop those with the keys in `drop`, and set or lift its cordon."""
        changes = {} if cordon is None else {"unschedulable": cordon}
        added, dropped = [*add, *[CORDON] * bool(cordon)], [*drop, *[CORDON.key] * len(changes)]
        self.context.controllers.lifecycle.retaint(name, added, dropped, **changes)

    def pods_on(self, name: str) -> list[Pod]:
        """List the pods that are bound to a node, including those that are terminating."""
        return list(self.context.controllers.kubelet.pods_on.get(name, ()))

    def _free_name(self, pool: str) -> str:
        """Make a name that no node of the run has had."""
        prefix, ledger = re.sub(r"[^a-z0-9.]+", "-", pool.lower()), self._ledger
        while True:
            self._numbers[prefix] = number = self._numbers.get(prefix, 0) + 1
            if (name := f"{prefix}-auto-{number}") not in ledger.node_names:
                return name

    def _record(self, name: str, node: Node | None) -> None:
        change = NodeChange(self._clock.now, self._ledger.node_names[name], node)
        self._ledger.node_changes.append(change)

    def _become_ready(self, order: tuple[str, int]) -> None:
        (name, ordered), store = order, self._store
        if (template := self.starting.pop(name, None)) is None:
            return
        if not self._just_ready:
            self._daemon_watch.start()
            self._clock.at(self._clock.now, ADMISSION, self._stop_placing_daemons)
        self._just_ready.add(name)
        for each in template.objects:
            store.put(each)
        created = Timestamp(self._clock.origin + ordered)
        node = template.node
        store.put(replace(node, metadata=replace(node.metadata, creation_timestamp=created)))
        for shape in template.static_pods:
            stem = shape.workload.rpartition("/")[2]
            pod = Pod(store.free_name(shape.namespace, f"{stem}-{name}"), shape)
            pod.node = name
            store.create(pod)

    def _place_daemon(self, pod: Pod) -> None:
        """Bind a DaemonSet's pod to its new node ahead of the pods that were waiting for it.

        In a real cluster these pods get there while the node starts up. One that needs more than
        room is left to the scheduler.
        """
        shape, cluster = pod.shape, self.context.cluster
        if (
            pod.node
            or not stays_with_node(pod)
            or (node := target_node(pod)) not in self._just_ready
        ):
            return
        if (
            shape.spec.volumes
            or shape.spec.resource_claims
            or shape.affinity
            or shape.anti_affinity
        ):
            return
        row, needs = cluster.row_of[node], cluster.footprints[shape].vector
        taken = {port for other in cluster.pods_on[row] for port in other.shape.ports}
        if (
            taken.isdisjoint(shape.ports)
            and (cluster.requested[row] + needs <= cluster.allocatable[row]).all()
        ):
            pod.node = node

    def _stop_placing_daemons(self, _: None) -> None:
        self._just_ready.clear()
        self._daemon_watch.stop()
