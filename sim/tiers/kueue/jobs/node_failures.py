"""The replacing of a failed node in a workload's places.

Kueue does this in `pkg/controller/tas/`, and only where the Topology ends in single nodes.
"""

from __future__ import annotations

from typing import Protocol

from sim.engine.api.store import Store
from sim.engine.clock import CONTROLLER
from sim.engine.ledger import EVICTED
from sim.objects.kinds.node import Node
from sim.objects.meta import HOSTNAME
from sim.objects.pods.pod import AdmissionRequest, Pod
from sim.objects.values.duration import SECOND
from sim.objects.values.taints import repels
from sim.tiers.kueue.cache.state import Workload
from sim.tiers.kueue.topology.places import Places, WorkloadPlaces
from sim.tiers.kueue.topology.replacement import replace_leaf
from sim.tiers.kueue.topology.room import Room

_DELAY = SECOND


class Placer(Protocol):
    """The part of the manager by which a workload is moved or evicted."""

    workloads: dict[AdmissionRequest, Workload]

    def refresh(self) -> None: ...
    def set_places(self, workload: Workload, places: WorkloadPlaces) -> None: ...
    def evict(self, workload: Workload, outcome: str) -> None: ...


class NodeFailures:
    """A watcher of nodes, which moves the places on a failed one or else evicts their workload."""

    def __init__(self, store: Store, room: Room, manager: Placer) -> None:
        self._store, self._room, self._manager = store, room, manager
        self._started = False
        # By hostname, this has the nodes that are tainted or not Ready, and None for deleted ones.
        self._suspect: dict[str, Node | None] = {}
        self._due: dict[Workload, None] = {}
        self._all_due = False

    def start(self) -> None:
        if not self._started:
            self._started = True
            self._store.watch([Node], self._node_changed)
            self._store.watch_pods(terminating=self._pod_left, removed=self._pod_left)
            for node in self._store.all(Node).values():
                self._node_changed(None, node)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old:
            self._suspect[old.labels.get(HOSTNAME, "")] = None
        if new and new.ready and not new.spec.taints:
            self._suspect.pop(new.labels.get(HOSTNAME, ""), None)
            return
        if new:
            self._suspect[new.labels.get(HOSTNAME, "")] = new
        self._plan_check()
        self._all_due = True

    def _pod_left(self, pod: Pod) -> None:
        request = pod.admission_request
        if not (request and pod.spec.node_selector.get(HOSTNAME) in self._suspect):
            return
        if (workload := self._manager.workloads.get(request)) and any(
            self._is_unusable(pod.spec.node_selector[HOSTNAME], each) for each in workload.places
        ):
            self._plan_check()
            self._due[workload] = None

    def _plan_check(self) -> None:
        if not (self._due or self._all_due):
            self._store.clock.at(self._store.clock.now + _DELAY, CONTROLLER, self._check)

    def _check(self, _: None) -> None:
        manager = self._manager
        manager.refresh()
        due = list(manager.workloads.values() if self._all_due else self._due)
        self._due, self._all_due = {}, False
        for workload in due:
            if workload.places and (failed := self._failed_hosts(workload)):
                if len(failed) == 1 and (places := self._moved(workload, failed.pop())):
                    manager.set_places(workload, places)
                else:
                    manager.evict(workload, EVICTED)

    def _failed_hosts(self, workload: Workload) -> set[str]:
        """Return the nodes of its places that it cannot use, and on which none of its pods runs."""
        running = {place[-1] for pod, place in workload.place_of.items() if pod.node}
        return {
            host
            for places in workload.places
            for *_, host in places.counts
            if self._is_unusable(host, places) and not (self._suspect[host] and host in running)
        }

    def _is_unusable(self, host: str, places: Places) -> bool:
        if not (places.are_nodes and host in self._suspect):
            return False
        node = self._suspect[host]
        lasting = tuple([each for each in places.tolerations if each.toleration_seconds is None])
        return node is None or not node.ready or repels(node.spec.taints, lasting)

    def _moved(self, workload: Workload, host: str) -> WorkloadPlaces | None:
        """Return the workload's places with others for those on this node, if there is room."""
        room, moved = self._room, list[Places]()
        for old in workload.places:
            new = replace_leaf(room, old, workload.pod_sets[old.pod_set].shape, host)
            if new is None:
                break
            room.add([old], -1)
            room.add([new], 1)
            moved.append(new)
        room.add(moved, -1)
        room.add(workload.places[: len(moved)], 1)
        return moved if len(moved) == len(workload.places) else None
