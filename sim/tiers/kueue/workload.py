"""A job as Kueue sees it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

from sim.engine.api.admission_hook import AdmissionRequest, PodSet
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.values.quantity import PODS
from sim.tiers.kueue.results.records import JobRecord

if TYPE_CHECKING:
    from sim.tiers.kueue.quota import Queue, Slot

NO_QUOTA = "waiting for quota"
Flavors = list[dict[str, str]]  # for each pod set, by resource


class Workload:
    def __init__(
        self, admission_request: AdmissionRequest, record: JobRecord, created: tuple[int, int]
    ) -> None:
        self.admission_request, self.record = admission_request, record
        self.namespace = admission_request.meta.namespace or "default"
        self.created = self.place = created  # a time, and its turn among those of that time
        self.local_queue = ""
        self.priority = 0
        self.queue: Queue | None = None
        self.in_line = False
        self.held: tuple[str, str] | None = None  # a backoff or the like keeps it out of line
        self.classless = False  # its WorkloadPriorityClass is missing
        self.usage: dict[Slot, int] = {}
        self.flavors: Flavors | None = None  # None while it is not admitted
        self.counts: Sequence[int] = ()
        self.admitted_at = self.turn = 0
        self.epoch = 0  # a timer holds only while this stays the same
        self.live: dict[Pod, tuple[int, Shape]] = {}  # with its set, and its shape without flavors
        self.made: defaultdict[int, int] = defaultdict(int)  # the live pods of each set
        self.up: set[Pod] = set()
        self.needed = 0  # the pods that must be up, less those that have succeeded
        self.ran = 0  # for how long it was admitted before
        self.cause = ""  # the last that its waiting pods were given
        self.dumped: Any = None  # its Workload object, where the input has one for its job
        self.read_pod_sets()

    @property
    def admitted(self) -> bool:
        return self.flavors is not None

    @property
    def active(self) -> bool:
        return not self.dumped or self.dumped.spec.get("active") is not False

    def read_pod_sets(self) -> None:
        self.pod_sets = self.admission_request.pod_sets
        self.asked = [each.size for each in self.pod_sets]
        # A table's 0 means that the row asks for none, which must not bring it a flavor.
        keeps_zeros = not self.admission_request.is_row
        self.requests = [
            {name: n for name, n in each.shape.requests.items() if n or keeps_zeros}
            for each in self.pod_sets
        ]
        self.alike: Hashable = None

    def likeness(self) -> Hashable:
        """Two that have the same get the same answer from a queue."""
        sets = zip(self.pod_sets, self.asked, self.requests, strict=True)
        return (
            self.namespace,
            self.priority,
            *(
                (size, each.least, *asks.items(), *constraints(each.shape))
                for each, size, asks in sets
            ),
        )

    def least(self) -> dict[str, int]:
        """What it needs of one flavor at the very least, by resource."""
        found: dict[str, int] = {}
        for each, size, requests in zip(self.pod_sets, self.asked, self.requests, strict=True):
            for resource, amount in requests.items():
                if amount and size and resource != PODS:
                    amount *= min(size, each.least or size)
                    found[resource] = max(found.get(resource, 0), amount)
        return found

    def usage_of(self, flavors: Flavors, counts: Sequence[int]) -> dict[Slot, int]:
        usage: dict[Slot, int] = {}
        for chosen, requests, count in zip(flavors, self.requests, counts, strict=True):
            for resource, flavor in chosen.items():
                amount = count if resource == PODS else count * requests.get(resource, 0)
                usage[flavor, resource] = usage.get((flavor, resource), 0) + amount
        return usage


def constraints(shape: Shape) -> tuple[Hashable, ...]:
    """What decides which flavors suit a pod."""
    return shape.node_selector, shape.spec.tolerations


def sizes(pod_sets: Sequence[PodSet]) -> list[Any]:
    """If this changes, Kueue makes the job's Workload afresh."""
    return [(each.name, each.size, each.least, each.shape.requests) for each in pod_sets]
