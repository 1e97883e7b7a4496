"""The base classes of the workload controllers."""

from __future__ import annotations

import dataclasses
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Generic, TypeVar

from sim.controllers.workloads.owners import Owner, Owners
from sim.engine.clock import CONTROLLER
from sim.engine.ledger import DELETED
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
from sim.objects.pods.pod import Pod
from sim.objects.pods.podspec import PodTemplate
from sim.objects.pods.shape import PodFilter, Shape
from sim.objects.validation.unmodelled import BYPASSES_SCHEDULER
from sim.objects.values.duration import NEVER, SECOND

W = TypeVar("W", bound=Workload)
_LETTERS = "bcdfghjklmnpqrstvwxz2456789"  # Kubernetes makes its random suffixes of these.


def with_labels(template: PodTemplate, labels: Mapping[str, str]) -> PodTemplate:
    return dataclasses.replace(template, labels=Labels({**template.labels, **labels}))


class Controller(Owner, Generic[W]):
    """The controller of one workload object, with all its state.

    `sync` creates no pods itself, but joins `Owners.slow_start`, which calls `create_next` once
    the other controllers have synced too.
    """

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
        super().__init__(owners.pods_of((self.kind, self.namespace, self.name)))
        self._random: Callable[[], float] | None = None
        self._reported = (-1, -1)
        self._names_generated = 0
        self._next_sync = NEVER
        self._adopted = False
        # These pods are ready, but perhaps not yet for `minReadySeconds`. The oldest is first.
        self._not_yet_available: OrderedDict[Pod, None] = OrderedDict()

    def update(self, workload: W) -> None:
        self.object = workload
        self.owners.enqueue(self)

    def create_next(self) -> bool:
        """Create one missing pod. Return False if none is missing, or if it was refused."""
        return False

    def pod_changed(self, pod: Pod) -> None:
        self.owners.enqueue(self)
        self._not_yet_available.pop(pod, None)
        if pod.ready and not (pod.gone or pod.initial) and self.min_ready:
            self._not_yet_available[pod] = None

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
