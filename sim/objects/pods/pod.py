"""A pod: a small record around a shared Shape."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from sim.objects.decoding import NO_LABELS, Labels
from sim.objects.pods.podspec import PodSpec
from sim.objects.pods.shape import Shape
from sim.objects.values.duration import NEVER, SECOND
from sim.objects.values.quantity import scale


class Amounts(dict[str, float]):
    """Cores, bytes or devices by resource name; 0 for a resource that is not there."""

    def __missing__(self, resource: str) -> float:
        return 0.0


@dataclass(slots=True, eq=False)
class Gang:
    """Pods whose run time starts only once `size` of them are ready."""

    size: int
    name: str
    complete: bool = False
    ready: dict[Pod, None] = field(default_factory=dict)


class Pod:
    """One pod. A plugin may read its name, `node` and the properties, and changes nothing."""

    __slots__ = (
        "admission_request",
        "annotations",
        "claim_names",
        "created",
        "deadline",
        "device",
        "finishes",
        "gang",
        "gated",
        "gone",
        "initial",
        "key",
        "leaves",
        "name",
        "node",
        "outcome",
        "ready_since",
        "replaced",
        "resubmits",
        "row",
        "run_time",
        "shape",
        "started",
        "terminating",
        "uid",
    )

    def __init__(self, name: str, shape: Shape, run_time: int = NEVER) -> None:
        self.name = name
        self.key = f"{shape.namespace}/{name}"
        self.shape = shape
        self.annotations: Labels = shape.template.annotations
        self.claim_names: Labels = NO_LABELS  # of the claims that were made for it in a dump
        self.uid = -1  # its row in the ledger
        self.created = 0
        self.initial = False  # there from the start, so its wait is not a latency
        self.run_time = run_time
        self.deadline = NEVER  # when it is deleted, placed or not
        self.resubmits = False  # a trace's row, which has no owner to replace it
        self.gang: Gang | None = None
        self.admission_request: Any = None  # that of its job, if Kueue manages the job
        self.gated = False  # it exists, and Kueue keeps it from the schedulers
        self.node: str | None = None
        self.row = -1  # of the node that it counts on, from the moment that it is assumed
        self.device = -1  # the GPU that it has a share of
        self.started = NEVER
        self.ready_since = NEVER
        self.finishes = NEVER
        self.replaced = False  # its job starts over without it, so it cannot succeed any more
        self.terminating = False
        self.leaves = NEVER  # when its grace period ends
        self.outcome = ""  # how it ended or, while it terminates, how it will
        self.gone = False

    @property
    def namespace(self) -> str:
        return self.shape.namespace

    @property
    def labels(self) -> Labels:
        return self.shape.labels

    @property
    def priority(self) -> int:
        return self.shape.priority

    @property
    def spec(self) -> PodSpec:
        return self.shape.spec

    @property
    def requests(self) -> Amounts:
        return Amounts({name: n / scale(name) for name, n in self.shape.requests.items()})

    @property
    def run_time_seconds(self) -> float:
        return float("inf") if self.run_time == NEVER else self.run_time / SECOND

    @property
    def ready(self) -> bool:
        return self.ready_since != NEVER and not self.terminating

    def __repr__(self) -> str:
        return f"<Pod {self.key}>"
