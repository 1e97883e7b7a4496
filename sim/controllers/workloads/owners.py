"""What the workload controllers share: an index of pods by owner, and a work queue."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable
from typing import Any, ClassVar

from sim.controllers.kubelet import Kubelet
from sim.controllers.workloads.slow_start import SlowStart
from sim.engine.api.store import Store
from sim.engine.clock import CONTROLLER
from sim.engine.streams import Streams
from sim.objects.pods.label_index import PodIndex
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import PodFilter, Shape
from sim.objects.values.duration import NEVER

Identity = tuple[str, str, str]  # An owner is known by its kind, namespace and name.


def owner_of(shape: Shape) -> Identity | None:
    """Identify the owner of a shape's pods, if they have one.

    A kind that is not built in carries its API group, since Volcano also has a Job, and Kruise a
    StatefulSet.
    """
    owner = shape.template.owner
    if owner is None:
        return None
    group = owner.api_version.rpartition("/")[0]
    return (f"{owner.kind}.{group}" if "." in group else owner.kind), shape.namespace, owner.name


class OwnedPods:
    """The pods that name one owner. It has a `controller` only while the owner exists.

    `active` has all that are not terminating, including those in `ready`.
    """

    __slots__ = ("active", "controller", "identity", "ready", "terminating")

    def __init__(self, identity: Identity) -> None:
        self.identity = identity
        self.controller: Owner | None = None
        self.active: dict[Pod, None] = {}
        self.ready: dict[Pod, None] = {}
        self.terminating: dict[Pod, None] = {}


class Owner:
    """A workload's controller, as the index and the queue know it.

    The methods that report a change only take note of it and enqueue the controller. `sync` then
    does the work, once for all the changes of an instant.
    """

    sync_order: ClassVar[int] = 2  # Within an instant, lower numbers are synced first.

    def __init__(self, pods: OwnedPods) -> None:
        self.pods = pods
        pods.controller = self

    @property
    def exists(self) -> bool:
        """Whether the workload is still there, and this is still its controller."""
        return self.pods.controller is self

    def update(self, workload: Any) -> None:
        """Take the workload object, which is new or has changed."""
        raise NotImplementedError

    def delete(self) -> None:
        """Delete the workload's pods, because the workload itself has been deleted."""
        raise NotImplementedError

    def sync(self) -> None:
        """Create and delete what is needed to bring the workload closer to its spec."""
        raise NotImplementedError

    def pod_added(self, pod: Pod) -> None:
        """Take note of a pod that was created for this workload or adopted by it."""

    def pod_bound(self, pod: Pod) -> None:
        """Take note that one of the workload's pods has been bound."""

    def pod_changed(self, pod: Pod) -> None:
        """Take note that a pod's readiness changed, or that it is terminating or gone."""

    @property
    def scale(self) -> int | None:
        """The number of pods that a disruption budget expects, or None for a kind with no scale."""
        return None

    @property
    def problem(self) -> str | None:
        """Say what the workload is stuck on, if anything. Ask when nothing more can happen."""
        return None


class Owners:
    """The index of a cluster's pods by owner, and the queue of controllers that must sync."""

    def __init__(self, store: Store, kubelet: Kubelet, streams: Streams, rollout_step: int) -> None:
        self.rollout_step = rollout_step
        self.store = store
        self.kubelet = kubelet
        self.streams = streams
        self.pods_by_owner: dict[Identity, OwnedPods] = {}
        # These owners have no controller, and have gained dumped pods since the last sync.
        self.ownerless: dict[OwnedPods, None] = {}
        self.horizon = NEVER  # CronJobs make no Job after this time.
        self.closing = NEVER  # The run ends at this time, so no pod is created in that instant.
        self.endless = False  # This is set if the run has no `until`, so the horizon is a guess.
        # If there are any of these, CronJobs skip the runs that are due between them.
        self.cron_periods: list[tuple[int, int]] = []
        self.frozen = False  # While this is set, no Job reaches its deadline.
        self.before_syncing: Callable[[], None] = lambda: None
        self.slow_start = SlowStart()
        self._owned_pods_of: dict[Pod, OwnedPods] = {}
        self._orphans: dict[Pod, None] = {}
        self._orphan_index: PodIndex | None = None
        self._due: dict[Owner, None] = {}
        self._awake = False
        store.watch_pods(
            created=self._created,
            refused=self._refused,
            reshaped=self._reshaped,
            start=lambda s: s.labels or owner_of(s),
        )
        self._removal_watch = store.watch_pods(
            removed=self._removed, withdrawn=self._removed, start=False
        )
        self._owned_watch = store.watch_pods(
            bound=self._bound, readiness=self._readiness, terminating=self._terminating, start=False
        )

    def pods_of(self, identity: Identity) -> OwnedPods:
        """Return an owner's entry in the index, making an empty one if there is none."""
        return self.pods_by_owner.get(identity) or self.pods_by_owner.setdefault(
            identity, OwnedPods(identity)
        )

    def forget_if_empty(self, owned: OwnedPods) -> None:
        if not (owned.controller or owned.active or owned.terminating):
            del self.pods_by_owner[owned.identity]

    def find(self, kind: str, namespace: str, name: str) -> Owner | None:
        """Return the controller of a workload, or None if there is no such workload."""
        owned = self.pods_by_owner.get((kind, namespace, name))
        return owned.controller if owned else None

    def enqueue(self, controller: Owner | None = None) -> None:
        """Have the controller sync in this instant. With None, only `before_syncing` is due."""
        if controller:
            self._due[controller] = None
        if not self._awake:
            self._awake = True
            self.store.clock.at(self.store.clock.now, CONTROLLER, self._work)

    def orphans(self, pods: PodFilter) -> list[Pod]:
        """List the pods that match the filter and have no owner."""
        if not self._orphans:
            return []
        index = self._orphan_index = self._orphan_index or PodIndex(self._orphans)
        shapes = [shape for shape in index.candidates(pods) if pods.picks(shape, {})]
        return [pod for shape in shapes for pod in index.pods_of[shape] if pod in self._orphans]

    def _work(self, _: None) -> None:
        self.before_syncing()
        while self._due:
            due, self._due = sorted(self._due, key=lambda each: each.sync_order), {}
            daemons = bisect_right(due, 0, key=lambda each: each.sync_order)
            # Daemons go first, so that they have their room on a new node before others take it.
            for controllers in (due[:daemons], due[daemons:]):
                for controller in controllers:
                    if controller.exists:
                        controller.sync()
                if self.store.clock.now != self.closing:
                    self.slow_start.run()
        self._awake = False

    def _created(self, pod: Pod) -> None:
        if pod.resubmits:
            return
        self._removal_watch.start()
        if identity := owner_of(pod.shape):
            self._owned_watch.start()
            owned = self._owned_pods_of[pod] = self.pods_of(identity)
            (owned.terminating if pod.terminating else owned.active)[pod] = None
            if pod.ready:
                owned.ready[pod] = None
            if owned.controller:
                owned.controller.pod_added(pod)
            elif pod.shape.template.dumped:
                self.ownerless[owned] = None
            self.enqueue(owned.controller)
        elif pod.shape.labels:
            self._orphans[pod], self._orphan_index = None, None

    def _refused(self, pod: Pod) -> None:
        """Count a pod that a quota refused as active, since it is made once there is room."""
        if owner_of(pod.shape):
            self._created(pod)

    def _bound(self, pod: Pod) -> None:
        if (owned := self._owned_pods_of.get(pod)) and owned.controller:
            owned.controller.pod_bound(pod)

    def _readiness(self, pod: Pod) -> None:
        if owned := self._owned_pods_of.get(pod):
            if pod.ready:
                owned.ready[pod] = None
            else:
                self._no_longer_ready(owned, pod)
            if owned.controller:
                owned.controller.pod_changed(pod)

    def _terminating(self, pod: Pod) -> None:
        if owned := self._owned_pods_of.get(pod):
            del owned.active[pod]
            self._no_longer_ready(owned, pod)
            owned.terminating[pod] = None
            if owned.controller:
                owned.controller.pod_changed(pod)

    def _removed(self, pod: Pod) -> None:
        if owned := self._owned_pods_of.pop(pod, None):
            self._no_longer_ready(owned, pod)
            for pods in (owned.active, owned.terminating):
                pods.pop(pod, None)
            if owned.controller:
                owned.controller.pod_changed(pod)
            self.forget_if_empty(owned)
        elif self._orphans:
            self._orphans.pop(pod, None)

    def _no_longer_ready(self, owned: OwnedPods, pod: Pod) -> None:
        if pod in owned.ready:
            del owned.ready[pod]
            if pod.initial and not (self.store.clock.now or pod.unready):
                self.store.ledger.ready_lost_at_start[pod.shape.workload] += 1

    def _reshaped(self, pod: Pod, old: Shape) -> None:
        if owner_of(old) != owner_of(pod.shape) or pod in self._orphans:
            self._removed(pod)
            self._created(pod)
