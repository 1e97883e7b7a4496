"""The store of one cluster's objects and pods, which stands in for the API server.

Controllers and tiers work together through it: each watches objects and writes objects.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeVar

from sim.engine.api.admission_hook import AdmissionHook
from sim.engine.api.volume_index import VolumeIndex
from sim.engine.api.watching import PodWatchers
from sim.engine.clock import Clock
from sim.engine.ledger import DELETED, EVICTED, FINISHED, Ledger, NodeChange
from sim.objects.admission import Admission
from sim.objects.errors import InputError
from sim.objects.kinds.node import Node
from sim.objects.meta import KubeObject
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.pods.templates import TemplateReader
from sim.objects.releases import Release
from sim.objects.storage.kinds import PersistentVolume

K = TypeVar("K", bound=KubeObject)
# A watcher gets the object before and after a change, with None where there is none.
Watcher = Callable[[Any, Any], None]


class Store:
    """One cluster's objects and pods.

    Changes of pods and nodes are recorded in the ledger. Watchers are called at once on every
    write, in the order in which they were added.
    """

    def __init__(self, clock: Clock, ledger: Ledger) -> None:
        self.clock = clock
        self.ledger = ledger
        self.templates = TemplateReader(ledger.warn)
        self.admission = Admission(ledger.warn)
        self.admission_hook = AdmissionHook()
        # This says whether pods run without nodes. With None, they do so while Kueue is active and
        # there has never been a node.
        self.unlimited: bool | None = None
        self.pods: dict[str, Pod] = {}
        # This is set once there is a ResourceQuota. It gets the arguments of `create`.
        self.admit_pod: Callable[[Pod, bool], bool] | None = None
        # These pods were asked for and refused. The values are the nodes that they name.
        self.refused: dict[Pod, str | None] = {}
        self.serial = 0  # This counts the names that were generated.
        # These are the ledger's rows for the pods that a hub has asked for, by workload.
        self.expected: dict[str, deque[int]] = {}
        self._objects: defaultdict[type[KubeObject], dict[str, Any]] = defaultdict(dict)
        self._watchers: defaultdict[type[KubeObject], list[Watcher]] = defaultdict(list)
        self.volumes = VolumeIndex()
        self.watch([PersistentVolume], self.volumes.changed)

        self.on_state_changed: list[Callable[[type[KubeObject]], None]] = []
        self._pod_watchers = PodWatchers()
        self.watch_pods, self.see_shape = self._pod_watchers.add, self._pod_watchers.see_shape

    @property
    def release(self) -> Release:
        """The cluster's release of Kubernetes. Its nodes may raise it until the run ends."""
        return self.admission.release

    @property
    def lets_pods_pass_unseen(self) -> bool:
        """Whether nothing here need hear of a pod that is bound at once and finishes."""
        admits = self.admit_pod or self.admission_hook.active or self.expected
        is_watched = not self._pod_watchers.all_forget("created", "finished")
        return self.lets_bindings_pass and not (is_watched or admits)

    @property
    def lets_bindings_pass(self) -> bool:
        """Whether nothing here answers a binding in a way that could change the next one."""
        return self._pod_watchers.all_forget("bound", "readiness") and not self.unlimited

    def all(self, kind: type[K]) -> dict[str, K]:
        """Return the live mapping of a kind's objects by key, which callers must not change."""
        return self._objects[kind]

    def watch(self, kinds: Iterable[type[KubeObject]], watcher: Watcher) -> None:
        """Call the watcher on every change of these kinds. `KubeObject` stands for every kind."""
        for kind in kinds:
            self._watchers[kind].append(watcher)

    def kinds(self) -> list[type[KubeObject]]:
        """Return the kinds of which there is at least one object."""
        return [kind for kind, objects in self._objects.items() if objects]

    def put(self, new: KubeObject) -> None:
        """Create or replace an object. Watchers are called only if it differs from the old one."""
        objects = self._objects[type(new)]
        old = objects.get(new.key)
        if old != new:
            objects[new.key] = new
            self._changed(old, new)

    def remove(self, kind: type[KubeObject], key: str) -> None:
        if old := self._objects[kind].pop(key, None):
            self._changed(old, None)

    def notify_state_changed(self, kind: type[KubeObject]) -> None:
        """Report a change of state that a tier keeps outside the store for objects of this kind.

        A ResourceClaim's allocation is such state. Only the callbacks in `on_state_changed` are
        called.
        """
        for watcher in self.on_state_changed:
            watcher(kind)

    def _changed(self, old: Any, new: Any) -> None:
        either = new or old
        if isinstance(either, Node):
            change = NodeChange(self.clock.now, self.ledger.node_names[either.name], new)
            self.ledger.node_changes.append(change)
        elif old is None and type(new).__name__ == "Job":
            self.ledger.add_job(self.clock.now, new.namespace, new.name, "Job")
        for watcher in self._watchers[type(either)] + self._watchers[KubeObject]:
            watcher(old, new)

    def drop_caches(self) -> None:
        """Forget cached templates and shapes, after an input was refused.

        Otherwise those that the input left behind would not give their warnings again.
        """
        self.templates = TemplateReader(self.ledger.warn)
        self.admission = self.admission.without_cache()

    def free_name(self, namespace: str, name: str) -> str:
        """Return the name, with a number after it if a pod already has that name."""
        free = name
        while f"{namespace}/{free}" in self.pods:
            self.serial += 1
            free = f"{name}-{self.serial}"
        return free

    def expect_pod(self, pod: Pod) -> None:
        """Start the wait of a pod that its job cannot make yet. `create` or `withdraw` follows.

        If a hub has already started a wait for a pod of this workload, the pod continues that
        wait.
        """
        if self.expected and (rows := self.expected.get(workload := pod.shape.workload)):
            self.ledger.take_over(self.clock.now, pod, rows.popleft())
            if not rows:
                del self.expected[workload]
        else:
            pod.uid = self.ledger.add_pod(pod, self.clock.now)

    def withdraw(self, pod: Pod) -> None:
        """End the wait of an expected pod that will never be created."""
        pod.gone = True
        self.ledger.endings.add((self.clock.now, pod.uid, self.ledger.outcomes[DELETED]))

    def create(self, pod: Pod, exists: bool = False) -> None:
        """Add a pod, whose name must be free. A pod that has a `node` is bound there at once.

        A ResourceQuota may refuse the pod, unless it `exists` in a real cluster already. It then
        waits in `refused`, and can be deleted like any other.
        """
        self.see_shape(pod.shape)
        if not pod.initial:
            pod.created = self.clock.now
        if self.admit_pod and not self.admit_pod(pod, exists):
            self.refused[pod], pod.node = pod.node, None
            for watcher in self._pod_watchers.refused:
                watcher(pod)
            return
        if pod.uid < 0:
            self.expect_pod(pod)
        self.pods[pod.key] = pod
        for watcher in self._pod_watchers.created:
            watcher(pod)
        if pod.node:
            self.bind(pod, pod.node)

    def add_recorded(self, pod: Pod) -> None:
        """Add a running pod whose creation and binding are in the ledger already."""
        self.pods[pod.key] = pod
        for watcher in (*self._pod_watchers.created, *self._pod_watchers.bound):
            watcher(pod)

    def create_refused(self, pod: Pod) -> None:
        """Add a pod that was refused, and that its quotas have now let in."""
        pod.node = self.refused.pop(pod)
        pod.name = self.ledger.pod_names[pod.uid] = self.free_name(pod.namespace, pod.name)
        pod.key = f"{pod.namespace}/{pod.name}"
        self.create(pod)

    def readmit(self, pod: Pod) -> None:
        """Give a refused pod the shape that admission would give it now, if it would take it."""
        with suppress(InputError):
            pod.shape = self.admission.admit(pod.shape.template)
            self.ledger.reshapes.add((self.clock.now, pod.uid, self.ledger.shape_codes[pod.shape]))

    def bind(self, pod: Pod, node: str) -> None:
        pod.node = node
        for watcher in self._pod_watchers.bound:
            watcher(pod)
        ledger = self.ledger
        ledger.bindings.add((self.clock.now, pod.uid, ledger.node_names[node], pod.device))

    def set_ready(self, pod: Pod, since: int) -> None:
        """Record since when a pod has been ready. `since` is NEVER if it stops being ready."""
        pod.ready_since = since
        for watcher in self._pod_watchers.readiness:
            watcher(pod)

    def set_run_time(self, pod: Pod, run_time: int) -> None:
        pod.run_time = run_time
        for watcher in self._pod_watchers.run_time:
            watcher(pod)

    def reshape(self, pod: Pod, shape: Shape) -> None:
        """Give an existing pod a new shape, because its labels or its spec changed."""
        old, pod.shape = pod.shape, shape
        self.ledger.reshapes.add((self.clock.now, pod.uid, self.ledger.shape_codes[shape]))
        self.see_shape(shape)
        for watcher in self._pod_watchers.reshaped:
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
        for watcher in self._pod_watchers.terminating:
            watcher(pod)

    def evict(self, pod: Pod, evictor: str, grace: int | None = None) -> None:
        """Terminate a pod as evicted, whatever its budgets say, and record who did it."""
        self.ledger.evict(self.clock.now, pod, evictor)
        self.terminate(pod, EVICTED, grace)

    def remove_pod(self, pod: Pod, outcome: str) -> None:
        """Delete a pod at once."""
        if pod.gone:
            return
        self.ledger.endings.add((self.clock.now, pod.uid, self.ledger.outcomes[outcome]))
        self.remove_pod_keeping_wait(pod, outcome)

    def remove_pod_keeping_wait(self, pod: Pod, outcome: str) -> None:
        """Delete a pod at once, but leave its row in the ledger open.

        The caller either ends the row, or gives the `uid` to another pod that continues the
        wait.
        """
        pod.gone, pod.outcome = True, outcome
        watchers = self._pod_watchers
        if self.refused and pod in self.refused:
            del self.refused[pod]
            for watcher in watchers.withdrawn:
                watcher(pod)
            return
        del self.pods[pod.key]
        for watcher in watchers.finished if outcome == FINISHED else watchers.lost:
            watcher(pod)
