"""What the workload controllers share: who owns which pods, and a queue of owners to look at."""

from __future__ import annotations

import dataclasses
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Generic, TypeVar

from sim.controllers.kubelet import Kubelet
from sim.engine.api.store import Store
from sim.engine.clock import CONTROLLER
from sim.engine.ledger import DELETED
from sim.engine.streams import Streams
from sim.objects.decoding import Labels
from sim.objects.errors import InputError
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

Identity = tuple[str, str, str]  # kind, namespace, name
W = TypeVar("W", bound=Workload)
_LETTERS = "bcdfghjklmnpqrstvwxz2456789"  # those of generated names


def owner_of(shape: Shape) -> Identity | None:
    """Another group's kind carries its group: Volcano has a Job, and Kruise a StatefulSet."""
    owner = shape.template.owner
    if owner is None:
        return None
    group = owner.api_version.rpartition("/")[0]
    return (f"{owner.kind}.{group}" if "." in group else owner.kind), shape.namespace, owner.name


def with_labels(template: PodTemplate, labels: Mapping[str, str]) -> PodTemplate:
    return dataclasses.replace(template, labels=Labels({**template.labels, **labels}))


class OwnedPods:
    """The pods that name one owner, which need not exist."""

    __slots__ = ("active", "controller", "identity", "ready", "terminating")

    def __init__(self, identity: Identity) -> None:
        self.identity = identity
        self.controller: AnyController | None = None
        self.active: dict[Pod, None] = {}
        self.ready: dict[Pod, None] = {}
        self.terminating: dict[Pod, None] = {}


class Owners:
    def __init__(self, store: Store, kubelet: Kubelet, streams: Streams, rollout_step: int) -> None:
        self.rollout_step = rollout_step
        self.store = store
        self.kubelet = kubelet
        self.streams = streams
        self.pods_by_owner: dict[Identity, OwnedPods] = {}
        self.ownerless: dict[OwnedPods, None] = {}  # given dumped pods since the last sync
        self.horizon = NEVER  # CronJobs make no Job after this
        self.endless = False  # the run has no end of its own, so the horizon stands in for one
        self.frozen = False  # While this is set, no Job reaches its deadline.
        self.before_syncing: Callable[[], None] = lambda: None
        self._owned_of: dict[Pod, OwnedPods] = {}
        self._orphans: dict[Pod, None] = {}
        self._orphan_index: PodIndex | None = None
        self._due: dict[AnyController, None] = {}
        self._awake = False
        store.watch_pods(
            created=self._created, reshaped=self._reshaped, start=lambda s: s.labels or owner_of(s)
        )
        self._following = store.watch_pods(
            bound=self._bound,
            readiness=self._readiness,
            terminating=self._terminating,
            removed=self._removed,
            start=False,
        )

    def pods_of(self, identity: Identity) -> OwnedPods:
        return self.pods_by_owner.get(identity) or self.pods_by_owner.setdefault(
            identity, OwnedPods(identity)
        )

    def forget_if_empty(self, owned: OwnedPods) -> None:
        if not (owned.controller or owned.active or owned.terminating):
            del self.pods_by_owner[owned.identity]

    def find(self, kind: str, namespace: str, name: str) -> AnyController | None:
        owned = self.pods_by_owner.get((kind, namespace, name))
        return owned.controller if owned else None

    def enqueue(self, owner: AnyController | None = None) -> None:
        """Have the owner look at its pods at this instant, once everything else has happened."""
        if owner:
            self._due[owner] = None
        if not self._awake:
            self._awake = True
            self.store.clock.at(self.store.clock.now, CONTROLLER, self._work)

    def orphans(self, pods: PodFilter) -> list[Pod]:
        if not self._orphans:
            return []
        index = self._orphan_index = self._orphan_index or PodIndex(self._orphans)
        shapes = [shape for shape in index.candidates(pods) if pods.picks(shape, {})]
        return [pod for shape in shapes for pod in index.pods_of[shape] if pod in self._orphans]

    def _work(self, _: Any) -> None:
        self.before_syncing()
        while self._due:
            # Daemons go first, so that they have their room on a new node before others take it.
            due, self._due = sorted(self._due, key=lambda owner: owner.turn), {}
            for owner in due:
                if owner.pods.controller is owner:
                    owner.sync()
        self._awake = False

    def _created(self, pod: Pod) -> None:
        if pod.resubmits:
            return
        self._following.start()
        if identity := owner_of(pod.shape):
            owned = self._owned_of[pod] = self.pods_of(identity)
            (owned.terminating if pod.terminating else owned.active)[pod] = None
            if pod.ready:
                owned.ready[pod] = None
            if owned.controller:
                owned.controller.pod_came(pod)
            elif pod.shape.template.dumped:
                self.ownerless[owned] = None
            self.enqueue(owned.controller)
        elif pod.shape.labels:
            self._orphans[pod], self._orphan_index = None, None

    def _bound(self, pod: Pod) -> None:
        if (owned := self._owned_of.get(pod)) and owned.controller:
            owned.controller.pod_bound(pod)

    def _readiness(self, pod: Pod) -> None:
        if owned := self._owned_of.get(pod):
            if pod.ready:
                owned.ready[pod] = None
            else:
                owned.ready.pop(pod, None)
            if owned.controller:
                owned.controller.pod_changed(pod)

    def _terminating(self, pod: Pod) -> None:
        if owned := self._owned_of.get(pod):
            del owned.active[pod]
            owned.ready.pop(pod, None)
            owned.terminating[pod] = None
            if owned.controller:
                owned.controller.pod_changed(pod)

    def _removed(self, pod: Pod) -> None:
        if owned := self._owned_of.pop(pod, None):
            for pods in (owned.active, owned.ready, owned.terminating):
                pods.pop(pod, None)
            if owned.controller:
                owned.controller.pod_changed(pod)
            self.forget_if_empty(owned)
        elif self._orphans:
            self._orphans.pop(pod, None)

    def _reshaped(self, pod: Pod, old: Shape) -> None:
        if owner_of(old) != owner_of(pod.shape) or pod in self._orphans:
            self._removed(pod)
            self._created(pod)


class Controller(Generic[W]):
    """The controller's state for one workload object."""

    turn: ClassVar[int] = 2
    runs_to_completion: ClassVar[bool] = False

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
        self._made = 0
        self._alarm = NEVER
        self._adopted = False
        self._warming: OrderedDict[Pod, None] = OrderedDict()  # ready, and perhaps not available

    def update(self, workload: W) -> None:
        """The object is new, or has changed."""
        self.object = workload
        self.owners.enqueue(self)

    def sync(self) -> None:
        raise NotImplementedError

    def pod_came(self, pod: Pod) -> None:
        pass

    def pod_bound(self, pod: Pod) -> None:
        pass

    def pod_changed(self, pod: Pod) -> None:
        self.owners.enqueue(self)
        self._warming.pop(pod, None)
        if pod.ready and not (pod.gone or pod.initial) and self.min_ready:
            self._warming[pod] = None

    def delete(self) -> None:
        for pod in list(self.pods.active):
            self.store.terminate(pod, DELETED)
        self.pods.controller = None
        self.owners.forget_if_empty(self.pods)
        if self._reported[1] > 0:
            self.report(0, 0)

    def read_template(self, workload: Workload) -> PodTemplate:
        template = pod_template(workload, self.store.templates)
        if template.run_time != NEVER and not self.runs_to_completion:
            text = "its containers would restart in place, so their run time is not used"
            self.store.ledger.warn(text, f"{self.kind} {workload.key}")
        return template

    def create(
        self,
        template: PodTemplate,
        name: str = "",
        run_time: int = NEVER,
        initial: bool = False,
    ) -> Pod | None:
        if pod := self.new_pod(template, name, run_time):
            pod.initial = initial
            self.store.create(pod)
        return pod

    def shape_of(self, template: PodTemplate) -> Shape | None:
        """Return None, with a warning, if the API server would refuse the pod."""
        try:
            return self.store.admission.admit(template)
        except InputError as error:
            self.store.ledger.warn(f"{self.title} cannot make pods: {error}")
            return None

    def new_pod(self, template: PodTemplate, name: str, run_time: int) -> Pod | None:
        if (shape := self.shape_of(template)) is None:
            return None
        name = self.store.free_name(self.namespace, name or f"{self.name}-{self.suffix()}")
        pod = Pod(name, shape, run_time)
        if node := self.node_name:
            pod.node = node
            self.store.ledger.warn(BYPASSES_SCHEDULER, f"{self.kind} {self.object.key}")
        return pod

    def suffix(self) -> str:
        """Five letters that look random, and are the same for every seed."""
        self._made += 1
        number = self._made * 8_868_113 % len(_LETTERS) ** 5
        return "".join(_LETTERS[number // len(_LETTERS) ** at % len(_LETTERS)] for at in range(5))

    def draw(self) -> float:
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
        while self._warming and self.available(next(iter(self._warming))):
            self._warming.popitem(last=False)
        return len(self.pods.ready) - len(self._warming)

    def available(self, pod: Pod) -> bool:
        """Whether it has been ready for `minReadySeconds`. If it will be, sync again then."""
        if not pod.ready:
            return False
        time = pod.ready_since + self.min_ready
        if time > self.store.clock.now and not pod.initial:
            self.sync_at(time)
            return False
        return True

    def sync_at(self, time: int) -> None:
        clock = self.store.clock
        if time < self._alarm or self._alarm <= clock.now:
            self._alarm = time
            clock.at(time, CONTROLLER, self.owners.enqueue, self)

    def report(self, ready: int, desired: int) -> None:
        if (ready, desired) != self._reported and (desired or self._reported[1] >= 0):
            self._reported = (ready, desired)
            self.store.ledger.report(self.store.clock.now, self.title, ready, desired)

    @property
    def scale(self) -> int | None:
        """How many pods a disruption budget expects it to have. Not every kind can say."""
        return None

    @property
    def problem(self) -> str | None:
        """What it is stuck on, in a run where nothing more can happen."""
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
