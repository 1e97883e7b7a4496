"""Where jobs ask whether they may start. The controllers and Kueue meet here, in the store."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from sim.objects.meta import KubeObject, ObjectMeta
from sim.objects.pod import Pod
from sim.objects.shape import Shape


class PodSet(NamedTuple):
    name: str
    shape: Shape
    size: int
    least: int | None = None  # it may start with as few pods as this


class Answer(Enum):
    FREE = auto()  # nobody queues it
    QUEUED = auto()
    COVERED = auto()  # its owner is queued, and the owner's pods stand for its own


class Ticket:
    """One job's request to start. Its maker sets `pod.ticket` on the job's pods."""

    __slots__ = (
        "granted",
        "key",
        "kind",
        "meta",
        "on_change",
        "pod_sets",
        "running",
        "source",
        "waiting",
    )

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
        self.source = source  # a table's row has none
        self.on_change = on_change  # called when it is admitted, and when it is evicted
        self.running: Sequence[Pod] = ()  # the pods that it has already, as in a dump
        self.waiting: dict[Pod, int] = {}  # announced pods, with the number of their pod set
        self.granted: Sequence[int] | None = None  # how many pods each set may have


class Gate:
    """This one lets every job through."""

    active = False

    def check(self, job: KubeObject, find: Callable[[type[KubeObject], str], Any]) -> None:
        """Raise ValueError if the job would be refused."""

    def applied(self, objects: Sequence[Any]) -> None:
        """These came in this order."""

    def submit(self, ticket: Ticket) -> Answer:
        return Answer.FREE

    def update(self, ticket: Ticket) -> None:
        """Its labels, source or pod sets may have changed."""

    def announced(self, ticket: Ticket, pod: Pod) -> None:
        """The pod was added to `waiting`."""

    def dress(self, ticket: Ticket, pod: Pod, pod_set: int) -> None:
        """Give a pod that is about to be made what its admission adds."""

    def shrink(self, ticket: Ticket, pod_set: int, size: int) -> None:
        """The set will never need more pods than this again."""

    def release(self, ticket: Ticket, finished: bool) -> None:
        """The job is over."""
