"""What the workload controllers share: an index of pods by owner, a work queue and base classes."""

from __future__ import annotations

import dataclasses
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Generic, TypeVar

from sim.controllers.kubelet import Kubelet
from sim.controllers.workloads.slow_start import SlowStart
from sim.engine.api.store import Store
from sim.engine.clock import CONTROLLER
from sim.engine.ledger import DELETED
from sim.engine.streams import Streams
from sim.objects.decoding import Labels
from sim.objects.errors import InputError, Stuck
from sim.objects.kinds.workloads import (
    DaemonSet,
    Deployment,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
    Workload,
    pod_template,
)
from sim.objects.meta import OwnerReference
from sim.objects.pods.label_index import PodIndex
from sim.objects.pods.pod import Pod
from sim.objects.pods.podspec import PodTemplate
from sim.objects.pods.shape import PodFilter, Shape
from sim.objects.validation.unmodelled import BYPASSES_SCHEDULER
from sim.objects.values.duration import NEVER, SECOND

Identity = tuple[str, str, str]  # An owner is known by its kind, namespace and name.
W = TypeVar("W", bound=Workload)
_LETTERS = "bcdfghjklmnpqrstvwxz2456789"  # Kubernetes makes its random suffixes of these.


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


def with_labels(template: PodTemplate, labels: Mapping[str, str]) -> PodTemplate:
    return dataclasses.replace(template, labels=Labels({**template.labels, **labels}))


class OwnedPods:
    """The pods that name one owner. It has a `controller` only while the owner exists.

    `active` has all that are not terminating, including those in `ready`.
    """

    __slots__ = ("active", "controller", "identity", "ready", "terminating")

    def __init__(self, identity: Identity) -> None:
        self.identity = identity
        self.controller: AnyController | None = None
        self.active: dict[Pod, None] = {}
        self.ready: dict[Pod, None] = {}
        self.terminating: dict[Pod, None] = {}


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
        self._due: dict[AnyController, None] = {}
        self._awake = False
        store.watch_pods(
            created=self._created,
            refused=self._refused,
            reshaped=self._reshaped,
            start=lambda s: s.labels or owner_of(s),
        )
        self._pod_watch = store.watch_pods(
            bound=self._bound,
            readiness=self._readiness,
            terminating=self._terminating,
            removed=self._removed,
            withdrawn=self._removed,
            start=False,
        )

    def pods_of(self, identity: Identity) -> OwnedPods:
        """Return an owner's entry in the index, making an empty one if there is none."""
        return self.pods_by_owner.get(identity) or self.pods_by_owner.setdefault(
            identity, OwnedPods(identity)
        )

    def forget_if_empty(self, owned: OwnedPods) -> None:
        if not (owned.controller or owned.active or owned.terminating):
            del self.pods_by_owner[owned.identity]

    def find(self, kind: str, namespace: str, name: str) -> AnyController | None:
        """Return the controller of a workload, or None if there is no such workload."""
        owned = self.pods_by_owner.get((kind, namespace, name))
        return owned.controller if owned else None

    def enqueue(self, controller: AnyController | None = None) -> None:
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
        self._pod_watch.start()
        if identity := owner_of(pod.shape):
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


class Controller(Generic[W]):
    """The controller of one workload object, with all its state.

    The methods that report a change only take note of it and enqueue the controller. `sync` then
    does the work, once for all the changes of an instant. It creates no pods itself, but joins
    `Owners.slow_start`, which calls `create_next` once the other controllers have synced too.
    """

    sync_order: ClassVar[int] = 2  # Within an instant, lower numbers are synced first.
    runs_to_completion: ClassVar[bool] = False
    # These are kube-controller-manager's defaults.
    workers: ClassVar[int] = 5
    burst: ClassVar[int] = 500

    def __init__(self, owners: Owners, workload: W) -> None:
        self.owners = owners
        self.store = owners.store
        self.object = workload
        self.kind, self.namespace = type(workload).__name__, workload.namespace
        self.name: str = workload.name
        self.title = f"{self.kind.lower()}/{workload.key}"
        self.pods = owners.pods_of((self.kind, self.namespace, self.name))
        self.pods.controller = self
        self._random: Callable[[], float] | None = None
        self._reported = (-1, -1)
        self._names_generated = 0
        self._next_sync = NEVER
        self._adopted = False
        # These pods are ready, but perhaps not yet for `minReadySeconds`. The oldest is first.
        self._not_yet_available: OrderedDict[Pod, None] = OrderedDict()

    def update(self, workload: W) -> None:
        """Take the workload object, which is new or has changed."""
        self.object = workload
        self.owners.enqueue(self)

    def sync(self) -> None:
        """Create and delete what is needed to bring the workload closer to its spec."""
        raise NotImplementedError

    def create_next(self) -> bool:
        """Create one missing pod. Return False if none is missing, or if it was refused."""
        return False

    @property
    def exists(self) -> bool:
        """Whether the workload is still there, and this is still its controller."""
        return self.pods.controller is self

    def pod_added(self, pod: Pod) -> None:
        """Take note of a pod that was created for this workload or adopted by it."""

    def pod_bound(self, pod: Pod) -> None:
        """Take note that one of the workload's pods has been bound."""

    def pod_changed(self, pod: Pod) -> None:
        """Take note that a pod's readiness changed, or that it is terminating or gone."""
        self.owners.enqueue(self)
        self._not_yet_available.pop(pod, None)
        if pod.ready and not (pod.gone or pod.initial) and self.min_ready:
            self._not_yet_available[pod] = None

    def delete(self) -> None:
        """Delete the workload's pods, because the workload itself has been deleted."""
        for pod in list(self.pods.active):
            self.store.terminate(pod, DELETED)
        self.pods.controller = None
        self.owners.forget_if_empty(self.pods)
        if self._reported[1] > 0:
            self.report(0, 0)

    def read_template(self, workload: Workload) -> PodTemplate:
        template = pod_template(workload, self.store.templates)
        if template.run_time != NEVER and not self.runs_to_completion:
            text = (
                "its containers would restart in place, so their run time is not used, and its"
                " pods never end: make it a Job if they should"
            )
            self.store.ledger.warn(text, f"{self.kind} {workload.key}")
        return template

    def create(
        self,
        template: PodTemplate,
        name: str = "",
        run_time: int = NEVER,
        initial: bool = False,
    ) -> Pod | None:
        """Create a pod from the template, and return it. Return None if admission refuses it."""
        if pod := self.new_pod(template, name, run_time):
            pod.initial = initial
            self.store.create(pod)
        return pod

    def shape_of(self, template: PodTemplate) -> Shape | None:
        """Pass a template through admission. Return None, with a warning, if it is refused."""
        try:
            return self.store.admission.admit(template)
        except InputError as error:
            self.store.ledger.warn(Stuck(f"{self.title} cannot make pods: {error}"))
            return None

    def new_pod(self, template: PodTemplate, name: str, run_time: int) -> Pod | None:
        """Build a pod that is not in the store yet. Return None if admission refuses it."""
        if (shape := self.shape_of(template)) is None:
            return None
        name = self.store.free_name(self.namespace, name or f"{self.name}-{self.suffix()}")
        pod = Pod(name, shape, run_time)
        if node := self.node_name:
            pod.node = node
            self.store.ledger.warn(BYPASSES_SCHEDULER, f"{self.kind} {self.object.key}")
        return pod

    def suffix(self) -> str:
        """Return the next five letters for a name. They look random, but no seed affects them."""
        self._names_generated += 1
        number = self._names_generated * 8_868_113 % len(_LETTERS) ** 5
        return "".join(_LETTERS[number // len(_LETTERS) ** at % len(_LETTERS)] for at in range(5))

    def draw(self) -> float:
        """Draw a number between 0 and 1 from the workload's own random stream."""
        self._random = (
            self._random or self.owners.streams.scalars(f"controller/{self.title}").random
        )
        return self._random()

    @property
    def min_ready(self) -> int:
        """How long a pod must have been ready to be available, in nanoseconds."""
        return 0

    @property
    def node_name(self) -> str | None:
        """The node that the pod template names, if any. Such pods bypass the scheduler."""
        return None

    @property
    def available_count(self) -> int:
        """The number of pods that have been ready for `minReadySeconds`."""
        while self._not_yet_available and self.available(next(iter(self._not_yet_available))):
            self._not_yet_available.popitem(last=False)
        return len(self.pods.ready) - len(self._not_yet_available)

    def available(self, pod: Pod) -> bool:
        """Return whether a pod has been ready for `minReadySeconds`. If not yet, sync then."""
        if not pod.ready:
            return False
        time = pod.ready_since + self.min_ready
        if time > self.store.clock.now and not pod.initial:
            self.sync_at(time)
            return False
        return True

    def sync_at(self, time: int) -> None:
        """Plan a sync at `time`, unless an earlier one is planned, which must then ask again."""
        clock = self.store.clock
        if time < self._next_sync or self._next_sync <= clock.now:
            self._next_sync = time
            clock.at(time, CONTROLLER, self.owners.enqueue, self)

    def report(self, ready: int, desired: int) -> None:
        """Write the workload's ready and desired replicas to the ledger, if they have changed."""
        if (ready, desired) != self._reported and (desired or self._reported[1] >= 0):
            self._reported = (ready, desired)
            self.store.ledger.report(self.store.clock.now, self.title, ready, desired)

    @property
    def scale(self) -> int | None:
        """The number of pods that a disruption budget expects, or None for a kind with no scale."""
        return None

    @property
    def problem(self) -> str | None:
        """Say what the workload is stuck on, if anything. Ask when nothing more can happen."""
        return None


AnyController = Controller[Any]
S = TypeVar("S", bound=Deployment | ReplicaSet | ReplicationController | StatefulSet | DaemonSet)


class SetController(Controller[S]):
    """The controller of a workload that keeps a set of pods running, with no end."""

    def adopt_orphans(self) -> None:
        """At the first sync, take the pods that match the selector and have no owner."""
        if self._adopted:
            return
        self._adopted, selector = True, self.object.spec.selector
        if selector is None or selector.empty:
            return
        reference = OwnerReference(self.kind, self.name, controller=True)
        for pod in self.owners.orphans(PodFilter(selector, (self.namespace,))):
            template = dataclasses.replace(pod.shape.template, owner=reference)
            self.store.reshape(pod, Shape(template, pod.spec))

    @property
    def min_ready(self) -> int:
        return self.object.spec.min_ready_seconds * SECOND

    @property
    def node_name(self) -> str | None:
        return self.object.spec.template.spec.get("nodeName")
