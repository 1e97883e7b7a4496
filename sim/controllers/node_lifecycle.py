"""Cordons, and node failures as the control plane sees them: taints first, evictions later."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from sim.controllers.kubelet import Kubelet
from sim.engine.clock import CONTROLLER
from sim.engine.ledger import EVICTED
from sim.engine.store import Store
from sim.objects.duration import NEVER, SECOND
from sim.objects.node import Node
from sim.objects.pod import Pod
from sim.objects.taints import CORDON, NOT_READY, UNREACHABLE, UNSCHEDULABLE, Taint

_KEEPS_OFF, _EVICTS = Taint(UNREACHABLE, "NoSchedule"), Taint(UNREACHABLE, "NoExecute")
# The node lifecycle controller's defaults.
_USUAL_GAP, _CAUTIOUS_GAP = 10 * SECOND, 100 * SECOND
_UNHEALTHY_SHARE, _LARGE_ZONE = 0.55, 50


class NodeLifecycle:
    def __init__(self, store: Store, kubelet: Kubelet, monitor_grace: int) -> None:
        self._store = store
        self._clock = store.clock
        self._kubelet = kubelet
        self._grace = monitor_grace
        self._nodes = store.all(Node)
        self._outages: Counter[str] = Counter()  # those that overlap on a node end with the last
        self._failed_at: dict[str, int] = {}
        self._noticed: set[str] = set()
        self._to_taint: dict[str, dict[str, None]] = {}  # by zone
        self._next_turn: dict[str, int] = {}
        self._tainted_at: dict[str, int] = {}  # nodes whose NoExecute taints are enforced
        store.on_bound.append(self._bound)

    def cordon(self, name: str, on: bool) -> None:
        self._retaint(name, [CORDON] if on else [], [UNSCHEDULABLE], unschedulable=on)

    def fail(self, name: str) -> None:
        self._outages[name] += 1
        if name not in self._kubelet.down:
            self._failed_at[name] = now = self._clock.now
            self._kubelet.fail(name)
            self._clock.at(now + self._grace, CONTROLLER, self._notice, (name, now))

    def recover(self, name: str, wholly: bool) -> None:
        self._outages[name] = 0 if wholly else max(0, self._outages[name] - 1)
        if self._outages[name] or name not in self._nodes:
            return
        self._failed_at.pop(name, None)
        self._noticed.discard(name)
        self._to_taint.get(self._nodes[name].zone, {}).pop(name, None)
        self._retaint(name, [], [UNREACHABLE, NOT_READY])
        if name in self._kubelet.down:
            self._kubelet.recover(name)
        for zone in self._to_taint:
            self._plan_turn(zone)

    def enforce(self, name: str) -> None:
        """Evict the node's pods as their tolerations of its NoExecute taints run out."""
        if any(taint.effect == "NoExecute" for taint in self._nodes[name].spec.taints):
            self._tainted_at[name] = self._clock.now
            for pod in self._kubelet.pods_on.get(name, ()):
                self._bound(pod)

    def _bound(self, pod: Pod) -> None:
        if pod.node in self._tainted_at and (time := self._eviction_time(pod)) != NEVER:
            self._clock.at(max(time, self._clock.now), CONTROLLER, self._evict, pod)

    def _evict(self, pod: Pod) -> None:
        if not pod.gone and self._eviction_time(pod) <= self._clock.now:
            self._store.terminate(pod, EVICTED)

    def _eviction_time(self, pod: Pod) -> int:
        node, time = self._nodes.get(pod.node or ""), NEVER
        for taint in node.spec.taints if node else ():
            if taint.effect == "NoExecute":
                since = max(self._tainted_at[pod.node or ""], pod.started)
                first = next((t for t in pod.spec.tolerations if t.tolerates(taint)), None)
                seconds = first.toleration_seconds if first else 0
                if seconds is not None:
                    time = min(time, since + max(0, seconds) * SECOND)
        return time

    def _notice(self, failure: tuple[str, int]) -> None:
        name, time = failure
        if self._failed_at.get(name) == time and name in self._nodes:
            self._noticed.add(name)
            self._retaint(name, [_KEEPS_OFF], [])
            zone = self._nodes[name].zone
            self._to_taint.setdefault(zone, {})[name] = None
            self._plan_turn(zone)

    def _plan_turn(self, zone: str) -> None:
        if self._to_taint[zone] and zone not in self._next_turn:
            self._next_turn[zone] = self._clock.now
            self._clock.at(self._clock.now, CONTROLLER, self._take_turn, zone)

    def _take_turn(self, zone: str) -> None:
        """Nodes get their NoExecute taint one by one, at a rate that the zone's health sets."""
        waiting, gap = self._to_taint[zone], self._gap(zone)
        if not waiting or gap == NEVER:
            del self._next_turn[zone]
            return
        name = next(iter(waiting))
        del waiting[name]
        if name in self._nodes:
            self._retaint(name, [_EVICTS], [])
            self.enforce(name)
        self._clock.at(self._clock.now + gap, CONTROLLER, self._take_turn, zone)

    def _gap(self, zone: str) -> int:
        if not self._to_taint[zone]:
            return NEVER
        members = [name for name, node in self._nodes.items() if node.zone == zone]
        down = len(self._noticed.intersection(members))
        if self._noticed.issuperset(self._nodes):
            why = "every node is down"
        elif not (2 < down < len(members) and down >= _UNHEALTHY_SHARE * len(members)):
            return _USUAL_GAP
        elif len(members) > _LARGE_ZONE:
            return _CAUTIOUS_GAP
        else:
            why = f"most but not all nodes of a zone of at most {_LARGE_ZONE} are down"
        self._store.ledger.warn(f"as in Kubernetes, pods are not evicted while {why}")
        return NEVER

    def _retaint(self, name: str, add: list[Taint], drop: Iterable[str], **changes: bool) -> None:
        if node := self._nodes.get(name):
            kept = [t for t in node.spec.taints if t.key not in drop and t not in add]
            self._store.put(replace(node, spec=replace(node.spec, taints=(*kept, *add), **changes)))
