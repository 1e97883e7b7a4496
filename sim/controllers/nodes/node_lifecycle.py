"""Cordons, and node failures as the control plane sees them: taints first, evictions later.

It follows Kubernetes' `pkg/controller/nodelifecycle/node_lifecycle_controller.go`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from sim.controllers.kubelet import Kubelet
from sim.engine.api.store import Store
from sim.engine.clock import CONTROLLER
from sim.objects.kinds.node import Node
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import NEVER, SECOND
from sim.objects.values.taints import CORDON, NOT_READY, UNREACHABLE, UNSCHEDULABLE, Taint

_NO_SCHEDULE, _NO_EXECUTE = Taint(UNREACHABLE, "NoSchedule"), Taint(UNREACHABLE, "NoExecute")
# These are the defaults of Kubernetes' controller.
_PRIMARY_INTERVAL, _SECONDARY_INTERVAL = 10 * SECOND, 100 * SECOND
_UNHEALTHY_SHARE, _LARGE_ZONE = 0.55, 50


class _EndTimes(dict[str, int]):
    """When each node's cordon or outage ends. Those that overlap on a node end with the last."""

    def extend(self, name: str, end: int) -> None:
        self[name] = max(end, self.get(name, end))

    def has_ended(self, name: str, now: int) -> bool:
        return self.get(name, NEVER) <= now


class NodeLifecycle:
    """The controller that cordons nodes, taints failed ones, and evicts pods for taints."""

    def __init__(self, store: Store, kubelet: Kubelet, monitor_grace: int) -> None:
        self._store = store
        self._clock = store.clock
        self._kubelet = kubelet
        self._grace = monitor_grace
        self._nodes = store.all(Node)
        self._outages, self._cordons = _EndTimes(), _EndTimes()
        self._cordoned_by_manifest: set[str] = set()
        self._failed_at: dict[str, int] = {}
        self._unreachable: dict[str, str] = {}  # The values are the nodes' zones.
        self._unreachable_in: Counter[str] = Counter()
        self._nodes_in: Counter[str] = Counter()
        self._evicting: set[str] = set()  # These failed nodes have the NoExecute taint.
        self._to_taint: dict[str, dict[str, None]] = {}  # Each zone has a queue of nodes.
        self._tainting_zones: set[str] = set()
        self._tainted_at: dict[str, int] = {}  # Only on these nodes do taints evict pods.
        self._binding_watch = store.watch_pods(bound=self._bound, start=False)
        store.watch([Node], self._changed)

    def cordon(self, name: str, end: int) -> None:
        """Cordon a node. The caller must call `uncordon` at `end`."""
        if name not in self._cordons:
            self._note_manifest_cordon(name)
        self._cordons.extend(name, end)
        self._set_cordon(name, True)

    def uncordon(self, name: str, force: bool) -> None:
        """Lift a node's cordons if all have run out. `force` lifts any, even its manifest's."""
        if force or self._cordons.has_ended(name, self._clock.now):
            self._cordons.pop(name, None)
            if force or name not in self._cordoned_by_manifest:
                self._set_cordon(name, False)

    def fail(self, name: str, end: int) -> None:
        """Take a node down. The caller must call `recover` at `end`."""
        self._outages.extend(name, end)
        if name not in self._kubelet.down:
            self._failed_at[name] = now = self._clock.now
            self._kubelet.fail(name)
            self._clock.at(now + self._grace, CONTROLLER, self._mark_unreachable, (name, now))

    def recover(self, name: str, force: bool) -> None:
        """Bring a node back if all its outages have run out, or in any case with `force`."""
        if name not in self._nodes or not (force or self._outages.has_ended(name, self._clock.now)):
            return
        self._outages.pop(name, None)
        self._forget_failure(name)
        self.retaint(name, [], [UNREACHABLE, NOT_READY])
        if not (node := self._nodes[name]).ready:
            self._store.put(replace(node, status=replace(node.status, conditions=())))
        if name in self._tainted_at:
            self._enforce(name)
        if name in self._kubelet.down:
            self._kubelet.recover(name)
        for zone in self._to_taint:
            self._start_tainting(zone)

    def time_to_last_eviction(self) -> int:
        """Return an upper bound on the time until the last eviction from the failed nodes."""
        kubelet = self._kubelet
        pods = (pod for node in kubelet.down for pod in kubelet.pods_on.get(node, ()))
        tolerated = (each.toleration_seconds or 0 for pod in pods for each in pod.spec.tolerations)
        return (
            self._grace
            + _SECONDARY_INTERVAL * len(kubelet.down)
            + max(tolerated, default=0) * SECOND
        )

    def applied(self, name: str) -> None:
        """Restore a node's cordon and taints after an event has overwritten its manifest."""
        if name in self._cordons:
            self._note_manifest_cordon(name)
            self._set_cordon(name, True)
        if name in self._unreachable:
            taints = [_NO_SCHEDULE, _NO_EXECUTE] if name in self._evicting else [_NO_SCHEDULE]
            self.retaint(name, taints, [])
        self._enforce(name)

    @property
    def unenforced_taints(self) -> str | None:
        """Warn of pods that stay despite a NoExecute taint, if there are any.

        A dump describes a state, so the taints that its nodes come with evict nothing.
        """
        pods = [
            pod
            for name, node in self._nodes.items()
            if name not in self._tainted_at and _no_execute_taints(node)
            for pod in self._kubelet.pods_on.get(name, ())
            if not pod.terminating and _toleration_time(pod, node) != NEVER
        ]
        if not pods:
            return None
        return (
            f"{len(pods)} pod(s), such as {pods[0].key}, stay on nodes whose NoExecute taints "
            "would evict them: only a taint that a scenario's event adds evicts pods"
        )

    def _changed(self, old: Node | None, new: Node | None) -> None:
        if new:
            self._nodes_in[new.zone] += 1
        if old:
            self._nodes_in[old.zone] -= 1
        if old and not new:
            self._forget_failure(old.name)
            for by_node in (self._cordons, self._outages, self._tainted_at):
                by_node.pop(old.name, None)

    def _note_manifest_cordon(self, name: str) -> None:
        if self._nodes[name].spec.unschedulable:
            self._cordoned_by_manifest.add(name)
        else:
            self._cordoned_by_manifest.discard(name)

    def _set_cordon(self, name: str, on: bool) -> None:
        self.retaint(name, [CORDON] if on else [], [UNSCHEDULABLE], unschedulable=on)

    def _forget_failure(self, name: str) -> None:
        self._failed_at.pop(name, None)
        self._evicting.discard(name)
        if (zone := self._unreachable.pop(name, None)) is not None:
            self._unreachable_in[zone] -= 1
            self._to_taint[zone].pop(name, None)

    def _enforce(self, name: str) -> None:
        """Evict the node's pods as their tolerations of its NoExecute taints run out."""
        if _no_execute_taints(self._nodes[name]):
            self._binding_watch.start()
            self._tainted_at.setdefault(name, self._clock.now)
            for pod in self._kubelet.pods_on.get(name, ()):
                self._bound(pod)
        else:
            self._tainted_at.pop(name, None)

    def _bound(self, pod: Pod) -> None:
        if pod.node in self._tainted_at and (time := self._eviction_time(pod)) != NEVER:
            self._clock.at(max(time, self._clock.now), CONTROLLER, self._evict, pod)

    def _evict(self, pod: Pod) -> None:
        if not pod.gone and self._eviction_time(pod) <= self._clock.now:
            self._store.evict(pod, "node failure" if pod.node in self._evicting else "taint")

    def _eviction_time(self, pod: Pod) -> int:
        name = pod.node or ""
        if (
            name not in self._tainted_at
            or (limit := _toleration_time(pod, self._nodes[name])) == NEVER
        ):
            return NEVER
        return min(NEVER, max(self._tainted_at[name], pod.started) + limit)

    def _mark_unreachable(self, failure: tuple[str, int]) -> None:
        """Taint a node that is still down after the grace period, and queue it for evictions."""
        name, time = failure
        if self._failed_at.get(name) == time and name not in self._unreachable:
            zone = self._unreachable[name] = self._nodes[name].zone
            self._unreachable_in[zone] += 1
            self.retaint(name, [_NO_SCHEDULE], [])
            self._to_taint.setdefault(zone, {})[name] = None
            self._start_tainting(zone)

    def _start_tainting(self, zone: str) -> None:
        if self._to_taint[zone] and zone not in self._tainting_zones:
            self._tainting_zones.add(zone)
            self._clock.at(self._clock.now, CONTROLLER, self._taint_next_node, zone)

    def _taint_next_node(self, zone: str) -> None:
        """Give the zone's next failed node its NoExecute taint, and plan the one after it."""
        waiting, interval = self._to_taint[zone], self._taint_interval(zone)
        if not waiting or interval == NEVER:
            self._tainting_zones.remove(zone)
            return
        name = next(iter(waiting))
        del waiting[name]
        self._evicting.add(name)
        self.retaint(name, [_NO_EXECUTE], [])
        self._enforce(name)
        self._clock.at(self._clock.now + interval, CONTROLLER, self._taint_next_node, zone)

    def _taint_interval(self, zone: str) -> int:
        """Return the time between two NoExecute taints in a zone, or NEVER if they must stop."""
        if not self._to_taint[zone]:
            return NEVER
        size, down = self._nodes_in[zone], self._unreachable_in[zone]
        if len(self._unreachable) == len(self._nodes):
            why = "every node is down"
        elif not (2 < down < size and down >= _UNHEALTHY_SHARE * size):
            return _PRIMARY_INTERVAL
        elif size > _LARGE_ZONE:
            return _SECONDARY_INTERVAL
        else:
            why = f"most but not all nodes of a zone of at most {_LARGE_ZONE} are down"
        self._store.ledger.warnings.give_up(
            f"as in Kubernetes, pods are not evicted while {why}, so they stay down until nodes"
            " come back"
        )
        return NEVER

    def retaint(self, name: str, add: list[Taint], drop: Iterable[str], **changes: bool) -> None:
        """Write the node with taints added, with the keys in `drop` removed, and other changes."""
        if node := self._nodes.get(name):
            kept = [t for t in node.spec.taints if t.key not in drop and t not in add]
            self._store.put(replace(node, spec=replace(node.spec, taints=(*kept, *add), **changes)))


def _no_execute_taints(node: Node) -> list[Taint]:
    return [taint for taint in node.spec.taints if taint.effect == "NoExecute"]


def _toleration_time(pod: Pod, node: Node) -> int:
    """Return how long the pod tolerates the node's NoExecute taints."""
    time = NEVER
    for taint in _no_execute_taints(node):
        first = next((each for each in pod.spec.tolerations if each.tolerates(taint)), None)
        seconds = first.toleration_seconds if first else 0
        if seconds is not None:
            time = min(time, max(0, seconds) * SECOND)
    return time
