"""Where jobs ask whether they may start. The controllers and Kueue meet here, in the store."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from sim.objects.meta import KubeObject, ObjectMeta
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape


class PodSet(NamedTuple):
    name: str
    shape: Shape
    size: int
    least: int | None = None  # it may start with as few pods as this


class Answer(Enum):
    FREE = auto()  # nobody queues it
    QUEUED = auto()
    COVERED = auto()  # its owner is queued, and the owner's pods stand for its own


RECALLED = "recalled"  # the outcome of an evicted pod that had no node: it is announced again


class AdmissionRequest:
    """One job's request to start. Its pods refer to it until they are evicted."""

    def __init__(
        self,
        kind: str,
        meta: ObjectMeta,
        pod_sets: Sequence[PodSet],
        on_change: Callable[[], None],
        source: KubeObject | None = None,
    ) -> None:
        self.kind, self.meta, self.pod_sets = kind, meta, pod_sets
        self.key = f"{kind}/{meta.namespace or 'default'}/{meta.name}"
        self.part = ""  # which of them it is, where one object is several jobs
        self.source = source  # a table's row has none
        self.on_change = on_change  # called when it is admitted, and when it is evicted
        self.running: dict[Pod, int] = {}  # the pods that a dump has of it, with their pod sets
        self.makes_pods = True
        self.waiting: defaultdict[int, deque[Pod]] = defaultdict(deque)  # announced, by pod set
        self.granted: Sequence[int] | None = None  # how many pods each set may have

    @property
    def is_row(self) -> bool:
        return self.kind == "Job" and self.source is None


class AdmissionHook:
    """This one lets every job through."""

    active = False

    def check(self, job: KubeObject, find: Callable[[type[KubeObject], str], Any]) -> None:
        """Raise ValueError if the job would be refused."""

    def applied(self, objects: Sequence[Any]) -> None:
        """These came in this order."""

    def submit(self, admission_request: AdmissionRequest) -> Answer:
        return Answer.FREE

    def update(self, admission_request: AdmissionRequest) -> None:
        """Its labels, source or pod sets may have changed."""

    def expect_pod(self, admission_request: AdmissionRequest, pod: Pod, pod_set: int) -> None:
        """Start the wait of a pod that the job will make once it is admitted."""

    def make(self, admission_request: AdmissionRequest) -> list[Pod]:
        """Of the announced pods, create as many as the job's admission has room for."""
        return []

    def withdraw(self, admission_request: AdmissionRequest, keep: Sequence[int]) -> list[Pod]:
        """Take back the announced pods beyond so many of each set."""
        return []

    def preview(self, pod: Pod) -> Pod:
        """The pod, or one like it with the flavors that its job is most likely to get."""
        return pod

    def shrink(self, admission_request: AdmissionRequest, pod_set: int, size: int) -> None:
        """The set will never need more pods than this again."""

    def release(self, admission_request: AdmissionRequest, finished: bool) -> None:
        """The job is over."""
