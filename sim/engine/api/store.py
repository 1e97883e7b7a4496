"""One cluster's objects. Tiers meet only here: each watches objects and writes objects."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from sim.engine.api.admission_hook import AdmissionHook
from sim.engine.api.watching import PodWatchers
from sim.engine.clock import Clock
from sim.engine.ledger import DELETED, FINISHED, Ledger, NodeChange
from sim.objects.admission import Admission
from sim.objects.kinds.node import Node
from sim.objects.meta import KubeObject
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.pods.templates import TemplateReader

K = TypeVar("K", bound=KubeObject)
Watcher = Callable[[Any, Any], None]  # the object before and after; None where there is none


class Store:
    """Every write goes to the ledger, and to the watchers in the order in which they came."""

    def __init__(self, clock: Clock, ledger: Ledger) -> None:
        self.clock = clock
        self.ledger = ledger
        self.templates = TemplateReader(ledger.warn)
        self.admission = Admission(ledger.warn)
        self.admission_hook = AdmissionHook()
        # Whether pods need no node. None: they need none while Kueue is here and no node has been.
        self.unlimited: bool | None = None
        self.pods: dict[str, Pod] = {}
        self.serial = 0  # counts the names that were generated
        # By workload, the ledger's rows for the pods that a hub has asked for.
        self.expected: dict[str, deque[int]] = {}
        self._objects: defaultdict[type[KubeObject], dict[str, Any]] = defaultdict(dict)
        self._watchers: defaultdict[type[KubeObject], list[Watcher]] = defaultdict(list)

        self.on_touched: list[Callable[[type[KubeObject]], None]] = []
        self._told = PodWatchers()
        self.watch_pods = self._told.add

    def all(self, kind: type[K]) -> dict[str, K]:
        """The live objects of a kind, by key. Write through `put` and `remove`."""
        return self._objects[kind]

    def watch(self, kinds: Iterable[type[KubeObject]], watcher: Watcher) -> None:
        """`KubeObject` stands for every kind."""
        for kind in kinds:
            self._watchers[kind].append(watcher)

    def kinds(self) -> list[type[KubeObject]]:
        return [kind for kind, objects in self._objects.items() if objects]

    def put(self, new: KubeObject) -> None:
        objects = self._objects[type(new)]
        old = objects.get(new.key)
        if old != new:
            objects[new.key] = new
            self._changed(old, new)

    def remove(self, kind: type[KubeObject], key: str) -> None:
        if old := self._objects[kind].pop(key, None):
            self._changed(old, None)

    def touch(self, kind: type[KubeObject]) -> None:
        """Tell those who watch every kind that some state kept beside these objects changed."""
        for watcher in self.on_touched:
            watcher(kind)

    def _changed(self, old: Any, new: Any) -> None:
        either = new or old
        if isinstance(either, Node):
            change = NodeChange(self.clock.now, self.ledger.node_names[either.name], new)
            self.ledger.node_changes.append(change)
        for watcher in self._watchers[type(either)] + self._watchers[KubeObject]:
            watcher(old, new)

    def drop_caches(self) -> None:
        """After a refused input: what was cached on the way would not give its warnings again."""
        self.templates = TemplateReader(self.ledger.warn)
        self.admission = self.admission.afresh()

    def free_name(self, namespace: str, name: str) -> str:
        """The name or, if a pod has it, one like it."""
        free = name
        while f"{namespace}/{free}" in self.pods:
            self.serial += 1
            free = f"{name}-{self.serial}"
        return free

    def expect_pod(self, pod: Pod) -> None:
        """Start the wait of a pod that its job cannot make yet. `create` or `withdraw` follows."""
        if self.expected and (rows := self.expected.get(workload := pod.shape.workload)):
            self.ledger.take_over(self.clock.now, pod, rows.popleft())
            if not rows:
                del self.expected[workload]
        else:
            pod.uid = self.ledger.add_pod(pod, self.clock.now)

    def withdraw(self, pod: Pod) -> None:
        pod.gone = True
        self.ledger.endings.add((self.clock.now, pod.uid, self.ledger.outcomes[DELETED]))

    def create(self, pod: Pod) -> None:
        """Add a pod, whose name is free. One that has a `node` is bound there at once."""
        if (like := pod.shape.resized_from or pod.shape) not in self._told.met:
            self._told.meet(like)
        if not pod.initial:
            pod.created = self.clock.now
        if pod.uid < 0:
            self.expect_pod(pod)
        self.pods[pod.key] = pod
        for watcher in self._told.created:
            watcher(pod)
        if pod.node:
            self.bind(pod, pod.node)

    def bind(self, pod: Pod, node: str) -> None:
        pod.node = node
        for watcher in self._told.bound:
            watcher(pod)
        ledger = self.ledger
        ledger.bindings.add((self.clock.now, pod.uid, ledger.node_names[node], pod.device))

    def set_ready(self, pod: Pod, since: int) -> None:
        """`since` is NEVER for a pod that stops being ready."""
        pod.ready_since = since
        for watcher in self._told.readiness:
            watcher(pod)

    def set_run_time(self, pod: Pod, run_time: int) -> None:
        pod.run_time = run_time
        for watcher in self._told.run_time:
            watcher(pod)

    def reshape(self, pod: Pod, shape: Shape) -> None:
        old, pod.shape = pod.shape, shape
        self.ledger.reshapes.add((self.clock.now, pod.uid, self.ledger.shape_codes[shape]))
        self._told.meet(shape)
        for watcher in self._told.reshaped:
            watcher(pod, old)

    def terminate(self, pod: Pod, outcome: str, grace: int | None = None) -> None:
        """Delete a pod as the API does: a bound one holds its room through its grace period."""
        if pod.terminating or pod.gone:
            return
        if not pod.node:
            self.remove_pod(pod, outcome)
            return
        if grace is None:
            grace = pod.spec.termination_grace_period_seconds * 10**9
        pod.terminating, pod.outcome, pod.leaves = True, outcome, self.clock.now + grace
        self.ledger.terminations.add((self.clock.now, pod.uid))
        for watcher in self._told.terminating:
            watcher(pod)

    def remove_pod(self, pod: Pod, outcome: str) -> None:
        """Delete a pod at once."""
        if pod.gone:
            return
        self.ledger.endings.add((self.clock.now, pod.uid, self.ledger.outcomes[outcome]))
        self.recall(pod, outcome)

    def recall(self, pod: Pod, outcome: str) -> None:
        """Delete a pod without ending its wait, which one with the same number goes on with."""
        pod.gone, pod.outcome = True, outcome
        del self.pods[pod.key]
        for watcher in self._told.finished if outcome == FINISHED else self._told.lost:
            watcher(pod)
