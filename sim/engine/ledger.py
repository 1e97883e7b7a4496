"""The facts of a run, appended as they happen. Metrics are worked out from them afterwards."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from sim.engine.causes import SCHEDULING, Cause
from sim.engine.ledger_jobs import JobEntry, is_job_alone, owner_of
from sim.engine.ledger_tables import Codes, Table
from sim.engine.warnings import RunWarnings
from sim.objects.decoding import Labels
from sim.objects.kinds.node import Node
from sim.objects.meta import QUEUE, qualified
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.values.affinity import TopologySpreadConstraint
from sim.objects.values.duration import NEVER
from sim.objects.values.selectors import NodeSelector
from sim.objects.values.taints import Toleration
from sim.util.memo import Memo

# How a pod ends. One that ends before it is bound was withdrawn, whatever the outcome.
FINISHED, DELETED, PREEMPTED, EVICTED = "finished", "deleted", "preempted", "evicted"
NONE = -1
_VOLCANO_JOB_QUEUE, _VOLCANO_POD_QUEUE = "volcano.sh/queue-name", "scheduling.volcano.sh/queue-name"


class Traits(NamedTuple):
    """What results read from a shape, apart from its requests."""

    namespace: str
    workload: str
    priority: int
    labels: Labels
    node_selector: NodeSelector | None
    tolerations: tuple[Toleration, ...]
    spread: tuple[TopologySpreadConstraint, ...]  # matchLabelKeys is not folded in.
    cluster: str = ""
    queue: str = ""
    owner: tuple[str, str] = ("", "")  # This is a kind and a name.
    job_alone: bool = False  # Each pod is a job, unless it is part of a larger one.
    claim_templates: tuple[str, ...] = ()


class Series(NamedTuple):
    """A series is something with a use and a capacity, other than a node's resources."""

    dimension: str
    key: str
    resource: str


DEVICES = "devices"  # A series of this resource counts thousandths of a device.


class OpenWait(NamedTuple):
    """The wait of a claim, gang or placement that has not ended."""

    subject: str
    name: str
    start: int
    gave_up: int = NEVER


class NodeChange(NamedTuple):
    """A node was added, changed or deleted."""

    time: int
    node: int
    now: Node | None  # It is None once the node is deleted.


class MemberChange(NamedTuple):
    """A member cluster joined, reported new labels or amounts, or left."""

    time: int
    member: int
    labels: Labels | None  # They are None once the member has left.
    allocatable: dict[str, int]
    used: dict[str, int]  # This much is taken by what the hub did not place.


def summary_node(member: str) -> str:
    """Name the node that stands for all those of a member that has only a summary."""
    return qualified(member, "*")


class Ledger:
    """The ledger records what happens in a run, in tables that are each in time order.

    Times are nanoseconds, and amounts are counted units. A pod's number is its row in `pods` and
    `pod_names`. Other columns that name a shape, node, resource, outcome, cause, message or
    workload hold its code.
    """

    cluster = ""

    def __init__(self) -> None:
        self.pod_names: list[str] = []
        self.node_names: Codes[str] = Codes()
        self.resources: Codes[str] = Codes()
        self.traits: Codes[Traits] = Codes()
        self.outcomes: Codes[str] = Codes()
        self.causes: Codes[Cause] = Codes()
        self.messages: Codes[str] = Codes()
        self.workloads: Codes[str] = Codes()

        self.shapes = Table("traits")
        self.requests = Table("shape", "resource", "amount")  # Each shape asks for one of `pods`.
        self.node_changes: list[NodeChange] = []

        # Latency runs from `submitted`. An `initial` pod was there at the start, and has none.
        self.pods = Table("shape", "submitted", "initial")
        # These pods had their labels or requests changed.
        self.reshapes = Table("time", "pod", "shape")
        # The node may be one that is not in `node_changes`, or not yet. `device` is the GPU of a
        # pod that takes a share of one, else NONE.
        self.bindings = Table("time", "pod", "node", "device")
        # A pod that is terminating still holds its requests.
        self.terminations = Table("time", "pod")
        self.endings = Table("time", "pod", "outcome")
        # A row holds until the pod's next row, binding or end. Its first cause is SCHEDULING.
        self.waits = Table("time", "pod", "cause", "message")
        # `started` is when the victim began to run, which may be before time 0.
        self.preemptions = Table("time", "preemptor", "victim", "node", "started")
        self.evictors: Codes[str] = Codes()  # Each is a tier, or a cause such as a drain.
        self.evictions = Table("time", "pod", "evictor")
        # A row of a controller's replicas holds until the workload's next row.
        self.replicas = Table("time", "workload", "ready", "desired")
        # This is how long a trace's row waited in the real cluster.
        self.recorded_waits = Table("pod", "wait")
        self.device_lists: Codes[str] = Codes()  # Each names DRA devices, with commas between.
        self.pod_devices = Table("pod", "devices")
        # These GPUs come through DRA, in thousandths. `shared` is the claim's code, or NONE if
        # the claim is the pod's own. A node has the most that its slices ever had.
        self.shared_claims: Codes[str] = Codes()
        self.claimed_gpus = Table("pod", "shared", "amount")
        self.node_gpus: dict[int, int] = {}
        # This counts each workload's pods that were there at time 0, and stopped being ready then.
        self.ready_lost_at_start: Counter[str] = Counter()

        self.jobs: list[JobEntry] = []
        self.job_pods = Table("pod", "job")
        self.open_ended: set[int] = set()  # Nothing says how long these bound pods work.
        self.replacements = Table("pod", "old")  # A pod without a controller was made again.
        # A pod works from its binding on, until a row gives it another Activity. If that stops
        # its work, `by` is the pod that went missing, and `disrupted` says that the work is lost.
        self.activities = Table("time", "pod", "activity", "by", "disrupted")

        # A row holds until the series' next row. `wanted` is above 0 while something waits.
        self.series: Codes[Series] = Codes()
        self.gauges = Table("time", "series", "used", "capacity", "wanted")
        # Delays are the waits of claims, gangs and the like. One that gave up ends at NEVER.
        self.subjects: Codes[str] = Codes()
        self.delay_names: list[str] = []
        self.delays = Table("subject", "start", "end", "gave_up")

        self.members: Codes[str] = Codes()
        self.member_changes: list[MemberChange] = []
        self.placements: Codes[tuple[str, str]] = Codes()  # Each is a tier and a name.
        # A member has this many replicas or copies of a placement, until the pair's next row.
        self.shares = Table("time", "placement", "member", "units")
        # A placement's skew is measured over these members, or over all if it has no row yet.
        self.member_sets: Codes[tuple[str, ...]] = Codes()
        self.eligibility = Table("time", "placement", "members")
        self.displacements = Table("time", "preemptor", "victim", "units")  # Placements preempt.
        # A replica was given to a member with nodes.
        self.handovers = Table("time", "pod", "member")

        # A tier appends its own kinds of record here, under their type.
        self.records: defaultdict[type, list[Any]] = defaultdict(list)

        # These are told of each wait of this cluster's pods, with its cause and message.
        self.on_wait: list[Callable[[Pod, Cause, str], None]] = []
        self._replicas_by_cluster: dict[tuple[int, str | None], tuple[int, int]] = {}
        self._latest_jobs: dict[tuple[str | None, str, str], JobEntry] = {}
        self._last_gauges: dict[Series, tuple[int, int, int]] = {}
        self.warnings = RunWarnings()
        self.warn = self.warnings.add
        self._reset_shape_caches()

    def pack(self) -> None:
        """Pack every table, since rows in a list take five times the memory."""
        for each in vars(self).values():
            if type(each) is Table:
                each.pack()

    def add_pod(self, pod: Pod, submitted: int) -> int:
        """Enter a pod, and return its number."""
        self.pods.add((self.shape_codes[pod.shape], submitted, pod.initial))
        self.pod_names.append(pod.name)
        return len(self.pod_names) - 1

    def add_job(
        self, time: int, namespace: str, name: str, kind: str = "", on_hub: bool = False
    ) -> int:
        """Enter a job before its pods, and return its number. See `JobEntry` for the terms."""
        entry = JobEntry(self.cluster, kind, namespace, name, time, len(self.pod_names), on_hub)
        self.jobs.append(entry)
        if kind == "Job":
            self._latest_jobs[None if on_hub else self.cluster, namespace, name] = entry
        return len(self.jobs) - 1

    def fail_job(self, namespace: str, name: str) -> None:
        """Record that the latest Job of this name has failed."""
        for entry in self._entries_of(namespace, name):
            entry.failed = True

    def mark_stand_in(self, namespace: str, name: str) -> None:
        """Record that the latest Job of this name stands in for all the runs of its CronJob."""
        for entry in self._entries_of(namespace, name):
            entry.stand_in = True

    def _entries_of(self, namespace: str, name: str) -> list[JobEntry]:
        """Return the entry of the latest Job of this name, and that of a hub's original."""
        found = (self._latest_jobs.get((each, namespace, name)) for each in (self.cluster, None))
        return [entry for entry in found if entry]

    def set_queue(self, pod: Pod, queue: str) -> None:
        """Record the queue of a new pod that does not name it itself."""
        self.pods.set(pod.uid, "shape", self._queued_shape_codes[pod.shape, queue])

    def qualified(self, name: str) -> str:
        """Prefix a name with this cluster's, so that no other cluster has it."""
        return qualified(self.cluster, name)

    def take_over(self, time: int, pod: Pod, row: int) -> None:
        """Give the pod the row in which a hub's replica has waited for it to be made."""
        pod.uid, self.pod_names[row] = row, pod.name
        self.pods.set(row, "shape", self.shape_codes[pod.shape])
        self.wait(time, pod, SCHEDULING)

    def _reset_shape_caches(self) -> None:
        self.shape_codes = Memo(self._shape_code)
        self._traits_codes = Memo(self._traits_code)
        self._queued_shape_codes = Memo(self._queued_shape_code)

    def _queued_shape_code(self, key: tuple[Shape, str]) -> int:
        return self._shape_code(*key)

    def _shape_code(self, shape: Shape, queue: str = "") -> int:
        """Enter a shape. Only its numbers are kept, since in some traces no two pods are alike."""
        code = len(self.shapes)
        alike = shape.resized_from or shape
        self.shapes.add((self._traits_code(alike, queue) if queue else self._traits_codes[alike],))
        for resource, amount in {**shape.requests, "pods": 1}.items():
            if amount:
                self.requests.add((code, self.resources[resource], amount))
        return code

    def _traits_code(self, shape: Shape, queue: str = "") -> int:
        spec, template = shape.spec, shape.template
        in_volcano = shape.labels.get(_VOLCANO_JOB_QUEUE) or template.annotations.get(
            _VOLCANO_POD_QUEUE, ""
        )
        traits = Traits(
            shape.namespace,
            shape.workload,
            shape.priority,
            shape.labels,
            shape.own_node_selector,
            spec.tolerations,
            spec.topology_spread_constraints,
            self.cluster,
            shape.labels.get(QUEUE) or queue or in_volcano,
            owner_of(template),
            is_job_alone(template),
            tuple([claim.resource_claim_template_name for claim in spec.resource_claims]),
        )
        return self.traits[traits]

    def wait(self, time: int, pod: Pod, cause: Cause, message: str = "") -> None:
        """Record that the pod waits for this cause from now on."""
        self.waits.add((time, pod.uid, self.causes[cause], self.messages[message]))
        for watcher in self.on_wait:
            watcher(pod, cause, message)

    def evict(self, time: int, pod: Pod, evictor: str) -> None:
        """Record who is about to evict the pod, unless it has no node or is leaving already."""
        if pod.node and not (pod.terminating or pod.gone):
            self.evictions.add((time, pod.uid, self.evictors[evictor]))

    def report(self, time: int, workload: str, ready: int, desired: int) -> None:
        """Record this cluster's replicas of a workload. The row has the sum over all clusters."""
        code, reports = self.workloads[workload], self._replicas_by_cluster
        own, whole = reports.get((code, self.cluster), (0, 0)), reports.get((code, None), (0, 0))
        reports[code, self.cluster] = (ready, desired)
        reports[code, None] = whole = (whole[0] + ready - own[0], whole[1] + desired - own[1])
        self.replicas.add((time, code, *whole))

    def gauge(self, time: int, series: Series, used: int, capacity: int, wanted: int) -> None:
        """Record a series' values, unless they are the same as before."""
        if self._last_gauges.get(series) != (reading := (used, capacity, wanted)):
            self._last_gauges[series] = reading
            self.gauges.add((time, self.series[series], *reading))

    def delay(self, subject: str, name: str, start: int, end: int, gave_up: bool = False) -> None:
        """Record the wait of a claim, gang or placement, which succeeded or gave up at `end`."""
        self.delay_names.append(name)
        self.delays.add(
            (self.subjects[subject], start, *((NEVER, end) if gave_up else (end, NEVER)))
        )

    @property
    def last_change(self) -> int:
        """The time of the last fact."""
        tables = (self.bindings, self.endings, self.waits, self.replicas, self.reshapes)
        times = [table.last("time") for table in (*tables, self.shares)]
        times.append(self.pods.last("submitted"))
        return max(*times, self.node_changes[-1].time if self.node_changes else 0)


class MemberLedger(Ledger):
    """A member cluster's view of the one ledger, whose tables it shares.

    The nodes, gauges and delays that it records carry the member's name.
    """

    def __init__(self, whole: Ledger, cluster: str) -> None:
        vars(self).update(vars(whole))
        self.cluster = cluster
        self.on_wait = []
        self.node_names = _Qualified(whole.node_names, cluster)
        self._reset_shape_caches()

    def gauge(self, time: int, series: Series, used: int, capacity: int, wanted: int) -> None:
        own = Series(series.dimension, self.qualified(series.key), series.resource)
        super().gauge(time, own, used, capacity, wanted)

    def delay(self, subject: str, name: str, start: int, end: int, gave_up: bool = False) -> None:
        super().delay(subject, self.qualified(name), start, end, gave_up)


class _Qualified(Codes[str]):
    def __init__(self, whole: Codes[str], cluster: str) -> None:
        self._whole, self._cluster = whole, cluster

    def __missing__(self, name: str) -> int:
        code = self[name] = self._whole[qualified(self._cluster, name)]
        return code


class Pending(NamedTuple):
    """A pod that is still waiting when the run ends, as the scheduler sees it then."""

    unplaceable: bool  # It would fit no node even if all were empty.
    message: str
    cause: Cause | None = None  # This takes the place of the last cause for which it waited.


class Run(NamedTuple):
    """A ledger, together with what only the end of the run can tell."""

    ledger: Ledger
    seed: int
    window: tuple[int, int]
    end: int
    pending: dict[int, Pending]  # The keys are the pods' numbers.
    requirements: tuple[str, ...] = ()  # Each is a text such as `latency.p99 <= 60`.
    settled: bool = False  # Nothing more can happen, so whatever waits would wait for ever.
    open_waits: tuple[OpenWait, ...] = ()
    warnings: tuple[str, ...] = ()  # These hold only at this moment, unlike the ledger's.
    releases: Mapping[str, str] = {}  # This has each cluster's release of Kubernetes.
