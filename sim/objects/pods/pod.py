"""The record of one pod, and the two groups that it can belong to: a gang and a queued job."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from sim.objects.decoding import NO_LABELS, Labels
from sim.objects.meta import KubeObject, ObjectMeta
from sim.objects.pods.podspec import PodSpec
from sim.objects.pods.shape import Shape
from sim.objects.values.duration import NEVER, SECOND
from sim.objects.values.quantity import scale


class Amounts(dict[str, float]):
    """Cores, bytes or devices by resource name. A resource that is absent reads as 0."""

    def __missing__(self, resource: str) -> float:
        return 0.0


class GangRunner(Protocol):
    """The kubelet of a gang's pod, which need not be in the cluster of the gang's other pods."""

    def start_with_gang(self, pod: Pod) -> None: ...
    def stop_with_gang(self, pod: Pod, leaver: Pod) -> None: ...


@dataclass(slots=True, eq=False)
class Gang:
    """A group of pods whose run time starts only once `size` of them are ready."""

    size: int
    name: str
    complete: bool = False
    ready: dict[Pod, GangRunner] = field(default_factory=dict)
    # If a hub divides a job, each cluster schedules its own part, and this gang runs them all.
    part_of: Gang | None = None

    @property
    def whole(self) -> Gang:
        """The gang whose pods run together."""
        return self.part_of or self

    def start(self) -> None:
        """Start the run time of all the ready pods."""
        for pod, runner in self.ready.items():
            runner.start_with_gang(pod)


class PodSet(NamedTuple):
    """The pods of a job that have one template, as Kueue counts them."""

    name: str
    shape: Shape
    size: int
    least: int | None = None  # With partial admission, the job may start with this many pods.


class AdmissionRequest:
    """One job's request to start, which a controller submits to the store's admission hook.

    The job's pods refer to the request until they are evicted.
    """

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
        self.part = ""  # This tells the requests apart where one object makes several.
        self.source = source  # This is the job's object. A table's row has none.
        self.on_change = on_change  # The hook calls this when it admits or evicts the job.
        # These pods were already running in a dump. The values are their pod sets' indexes.
        self.running: dict[Pod, int] = {}
        self.makes_pods = True
        # These pods are expected but not yet created, by the index of their pod set.
        self.waiting: defaultdict[int, deque[Pod]] = defaultdict(deque)
        # While the job is admitted, this says how many pods each set may have.
        self.granted: Sequence[int] | None = None

    @property
    def is_row(self) -> bool:
        """Whether the job comes from a table's row or a generator, and not from an object."""
        return self.kind == "Job" and self.source is None


class Pod:
    """One pod: its own changing state, and a Shape that it shares with the pods that are like it.

    A plugin may read `name`, `node` and the properties, and must change nothing.
    """

    __slots__ = (
        "admission_request",
        "annotations",
        "claim_names",
        "count_claims",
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
        "unready",
    )

    def __init__(self, name: str, shape: Shape, run_time: int = NEVER) -> None:
        self.name = name
        self.key = f"{shape.namespace}/{name}"
        self.shape = shape
        self.annotations: Labels = shape.template.annotations
        # A dump names the ResourceClaims that were made for the pod.
        self.claim_names: Labels = NO_LABELS
        self.count_claims: Callable[[Pod], Amounts] | None = None  # DRA sets this.
        self.uid = -1  # This is the pod's row in the ledger, once it has one.
        self.created = 0
        # An initial pod was there from the start, so its wait is not a latency.
        self.initial = False
        self.run_time = run_time
        self.deadline = NEVER  # The pod is deleted at this time, whether or not it was placed.
        self.resubmits = False  # A trace's pod has no owner to replace it, so it resubmits itself.
        self.gang: Gang | None = None
        # The pod has its job's request while Kueue manages the job.
        self.admission_request: AdmissionRequest | None = None
        self.gated = False  # A gated pod exists, but Kueue keeps it from the schedulers.
        self.node: str | None = None
        self.row = -1  # This is its node's row, from the moment that the pod is assumed.
        self.device = -1  # This is the index of the GPU that the pod has a share of.
        self.started = NEVER
        self.ready_since = NEVER
        self.unready = False  # A pod that a dump shows as not Ready runs, but never becomes ready.
        self.finishes = NEVER
        # A replaced pod cannot succeed, because its job starts over without it.
        self.replaced = False
        self.terminating = False
        self.leaves = NEVER  # The pod's grace period ends at this time.
        self.outcome = ""  # This says how the pod ended or, while it terminates, how it will end.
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
        amounts = Amounts({name: n / scale(name) for name, n in self.shape.requests.items()})
        if self.count_claims:
            for name, amount in self.count_claims(self).items():
                amounts[name] += amount
        return amounts

    @property
    def run_time_seconds(self) -> float:
        return float("inf") if self.run_time == NEVER else self.run_time / SECOND

    @property
    def ready(self) -> bool:
        return self.ready_since != NEVER and not self.terminating and not self.unready

    def __repr__(self) -> str:
        return f"<Pod {self.key}>"
