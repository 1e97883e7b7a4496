"""Cordons, and node failures as the control plane sees them: taints first, evictions later."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from sim.controllers.kubelet import Kubelet
from sim.engine.api.store import Store
from sim.engine.clock import CONTROLLER
from sim.engine.ledger import EVICTED
from sim.objects.kinds.node import Node
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import NEVER, SECOND
from sim.objects.values.taints import CORDON, NOT_READY, UNREACHABLE, UNSCHEDULABLE, Taint

_KEEPS_OFF, _EVICTS = Taint(UNREACHABLE, "NoSchedule"), Taint(UNREACHABLE, "NoExecute")
# The node lifecycle controller's defaults.
_USUAL_GAP, _CAUTIOUS_GAP = 10 * SECOND, 100 * SECOND
_UNHEALTHY_SHARE, _LARGE_ZONE = 0.55, 50


class _Holds(dict[str, int]):
    """When each node is let go. Those that overlap on a node end with the last."""

    def extend(self, name: str, end: int) -> None:
        self[name] = max(end, self.get(name, end))

    def over(self, name: str, now: int) -> bool:
        return self.get(name, NEVER) <= now


class NodeLifecycle:
    def __init__(self, store: Store, kubelet: Kubelet, monitor_grace: int) -> None:
        self._store = store
        self._clock = store.clock
        self._kubelet = kubelet
        self._grace = monitor_grace
        self._nodes = store.all(Node)
        self._outages, self._cordons = _Holds(), _Holds()
        self._own_cordon: set[str] = set()  # held nodes whose manifests cordon them too
        self._failed_at: dict[str, int] = {}
        self._noticed: dict[str, str] = {}  # the zone of each
        self._noticed_in: Counter[str] = Counter()
        self._nodes_in: Counter[str] = Counter()
        self._evicting: set[str] = set()  # failed nodes whose turn has come
        self._to_taint: dict[str, dict[str, None]] = {}  # by zone
        self._next_turn: dict[str, int] = {}
        self._tainted_at: dict[str, int] = {}  # nodes whose NoExecute taints are enforced
        self._bindings = store.watch_pods(bound=self._bound, start=False)
        store.watch([Node], self._changed)

    def cordon(self, name: str, end: int) -> None:
        if name not in self._cordons:
            self._note_own_cordon(name)
        self._cordons.extend(name, end)
        self._set_cordon(name, True)

    def uncordon(self, name: str, wholly: bool) -> None:
        if wholly or self._cordons.over(name, self._clock.now):
            self._cordons.pop(name, None)
            if wholly or name not in self._own_cordon:
                self._set_cordon(name, False)

    def fail(self, name: str, end: int) -> None:
        self._outages.extend(name, end)
        if name not in self._kubelet.down:
            self._failed_at[name] = now = self._clock.now
            self._kubelet.fail(name)
            self._clock.at(now + self._grace, CONTROLLER, self._notice, (name, now))

    def recover(self, name: str, wholly: bool) -> None:
        if name not in self._nodes or not (wholly or self._outages.over(name, self._clock.now)):
            return
        self._outages.pop(name, None)
        self._forget_failure(name)
        self._retaint(name, [], [UNREACHABLE, NOT_READY])
        if name in self._tainted_at:
            self._enforce(name)
        if name in self._kubelet.down:
            self._kubelet.recover(name)
        for zone in self._to_taint:
            self._plan_turn(zone)

    def longest_emptying(self) -> int:
        """From now until the pods that will ever leave the failed nodes are evicted, at most."""
        kubelet = self._kubelet
        pods = (pod for node in kubelet.down for pod in kubelet.pods_on.get(node, ()))
        stays = (each.toleration_seconds or 0 for pod in pods for each in pod.spec.tolerations)
        return self._grace + _CAUTIOUS_GAP * len(kubelet.down) + max(stays, default=0) * SECOND

    def applied(self, name: str) -> None:
        """An event wrote the node's manifest, which undoes neither a cordon nor a failure."""
        if name in self._cordons:
            self._note_own_cordon(name)
            self._set_cordon(name, True)
        if name in self._noticed:
            self._retaint(name, [_KEEPS_OFF, *([_EVICTS] if name in self._evicting else [])], [])
        self._enforce(name)

    @property
    def unenforced_taints(self) -> str | None:
        """A dump is state, so the taints that its nodes come with evict nobody."""
        pods = [
            pod
            for name, node in self._nodes.items()
            if name not in self._tainted_at and _evicts(node)
            for pod in self._kubelet.pods_on.get(name, ())
            if not pod.terminating and _patience(pod, node) != NEVER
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

    def _note_own_cordon(self, name: str) -> None:
        cordoned = self._nodes[name].spec.unschedulable
        (self._own_cordon.add if cordoned else self._own_cordon.discard)(name)

    def _set_cordon(self, name: str, on: bool) -> None:
        self._retaint(name, [CORDON] if on else [], [UNSCHEDULABLE], unschedulable=on)

    def _forget_failure(self, name: str) -> None:
        self._failed_at.pop(name, None)
        self._evicting.discard(name)
        if (zone := self._noticed.pop(name, None)) is not None:
            self._noticed_in[zone] -= 1
            self._to_taint[zone].pop(name, None)

    def _enforce(self, name: str) -> None:
        """Evict the node's pods as their tolerations of its NoExecute taints run out."""
        if _evicts(self._nodes[name]):
            self._bindings.start()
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
            self._store.terminate(pod, EVICTED)

    def _eviction_time(self, pod: Pod) -> int:
        name = pod.node or ""
        if name not in self._tainted_at or (limit := _patience(pod, self._nodes[name])) == NEVER:
            return NEVER
        return min(NEVER, max(self._tainted_at[name], pod.started) + limit)

    def _notice(self, failure: tuple[str, int]) -> None:
        name, time = failure
        if self._failed_at.get(name) == time and name not in self._noticed:
            zone = self._noticed[name] = self._nodes[name].zone
            self._noticed_in[zone] += 1
            self._retaint(name, [_KEEPS_OFF], [])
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
        self._evicting.add(name)
        self._retaint(name, [_EVICTS], [])
        self._enforce(name)
        self._clock.at(self._clock.now + gap, CONTROLLER, self._take_turn, zone)

    def _gap(self, zone: str) -> int:
        if not self._to_taint[zone]:
            return NEVER
        size, down = self._nodes_in[zone], self._noticed_in[zone]
        if len(self._noticed) == len(self._nodes):
            why = "every node is down"
        elif not (2 < down < size and down >= _UNHEALTHY_SHARE * size):
            return _USUAL_GAP
        elif size > _LARGE_ZONE:
            return _CAUTIOUS_GAP
        else:
            why = f"most but not all nodes of a zone of at most {_LARGE_ZONE} are down"
        self._store.ledger.give_up(f"as in Kubernetes, pods are not evicted while {why}")
        return NEVER

    def _retaint(self, name: str, add: list[Taint], drop: Iterable[str], **changes: bool) -> None:
        if node := self._nodes.get(name):
            kept = [t for t in node.spec.taints if t.key not in drop and t not in add]
            self._store.put(replace(node, spec=replace(node.spec, taints=(*kept, *add), **changes)))


def _evicts(node: Node) -> list[Taint]:
    return [taint for taint in node.spec.taints if taint.effect == "NoExecute"]


def _patience(pod: Pod, node: Node) -> int:
    """How long the pod tolerates the node's NoExecute taints."""
    time = NEVER
    for taint in _evicts(node):
        first = next((each for each in pod.spec.tolerations if each.tolerates(taint)), None)
        seconds = first.toleration_seconds if first else 0
        if seconds is not None:
            time = min(time, max(0, seconds) * SECOND)
    return time
