"""The facts that a result keeps of a run: plain columns, from which every metric is worked out.

Times are nanoseconds, with NEVER for what has not happened, and amounts are counted units. A
column that names something holds its index in the matching list of `Names`, or NONE. A `pod`,
`shape` or `version` column holds a row of `Pods`, `Shapes` or `Versions`.

The names of all these fields are also the saved format: see `sim.results.archive`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec
import numpy as np

from sim.engine.causes import CauseCode
from sim.objects.meta import qualified
from sim.objects.values.duration import NEVER
from sim.objects.values.quantity import is_extended
from sim.util.arrays import Floats, Ints, Mask

T = TypeVar("T")
TERMINATING = "terminating"  # This is the outcome of a pod that is still being deleted.
ALONE = -2  # This is the job of a pod that is a whole job on its own.


class About(msgspec.Struct, frozen=True):
    """What is known of the run as a whole."""

    seed: int
    window: tuple[int, int]
    end: int
    settled: bool  # Nothing more could happen, so a pod that is waiting would wait for ever.
    requirements: tuple[str, ...]
    warnings: tuple[str, ...]
    passed_over: dict[str, int]  # It counts the objects that scheduling does not read, by kind.
    given_up: tuple[str, ...] = ()  # These are the warnings about work that was dropped for good.
    # This has each cluster's release. Results that were saved without it are all of 1.34.
    releases: dict[str, str] = {}
    events: tuple[tuple[int, str], ...] = ()  # These are the scenario's, each as a time and a word.
    minor_warnings: int = 0  # So many of the last warnings are only assumptions or remarks.
    biases: tuple[str, ...] = ()  # These are the warnings about a set-up that tilts a comparison.


class Names(msgspec.Struct, frozen=True):
    """The texts for which the codes in the tables stand."""

    pods: list[str]
    nodes: list[str]
    pools: list[str]
    zones: list[str]
    resources: list[str]
    namespaces: list[str]
    workloads: list[str]
    queues: list[str]
    outcomes: list[str]
    causes: list[tuple[str, str]]  # Each is a tier and a text.
    messages: list[str]
    topology_keys: list[str]
    series: list[tuple[str, str, str]]  # Each is a gauge's dimension, key and resource.
    subjects: list[str]  # These are the kinds of thing in `Delays`, such as claims.
    delays: list[str]  # There is one for each row of `Delays`.
    members: list[str]
    member_keys: list[str]  # Skew across members is measured by these labels.
    placements: list[tuple[str, str]]  # Each is a tier and a name.
    cause_codes: list[CauseCode] = []  # There is one for each of `causes`.
    jobs: list[str] = []  # There is one for each row of `Jobs`.
    labels: list[dict[str, str]] = []
    devices: list[str] = []  # Each names DRA devices, with commas between.


class Shapes(NamedTuple):
    """A row for each shape, which is what the pods that are alike have in common."""

    namespace: Ints
    workload: Ints
    queue: Ints
    priority: Ints
    labels: Ints


class Requests(NamedTuple):
    """A row for each resource that each shape requests."""

    shape: Ints
    resource: Ints
    amount: Ints


class Pods(NamedTuple):
    """A row for each pod, in order of creation."""

    shape: Ints  # This is its last shape, if it had several.
    submitted: Ints
    initial: Mask  # The pod was there at the start of the run.
    bound: Ints
    node: Ints
    device: Ints  # This is the GPU of a pod that takes a share of one, or NONE.
    ended: Ints
    outcome: Ints
    recorded_wait: Ints  # This is how long it waited in the real cluster, or NONE.
    cluster: Ints
    given: Ints  # This is when it came to a member cluster with nodes.
    job: Ints  # This is a row of `Jobs`, ALONE or NONE.

    @property
    def placed(self) -> Mask:
        placed: Mask = self.bound != NEVER
        return placed


class Jobs(NamedTuple):
    """A row for each job, apart from those that are one pod. One without pods does not count."""

    submitted: Ints  # This is NEVER if only its first pod tells.
    failed: Mask
    timed: Mask  # This is False if it had pods on nodes, and none of them had a run time.
    stand_in: Mask  # It stands in for all the runs of a CronJob that has no run time.


class Activities(NamedTuple):
    """A row for each period in which a bound pod did one thing, in order of pod and then time.

    A pod without rows did useful work from its binding to its end.
    """

    pod: Ints
    start: Ints
    end: Ints
    activity: Ints  # This is a value of `Activity`.
    stopped_by: Ints  # The period ended because this pod left its gang, unless it is NONE.


class PodDevices(NamedTuple):
    """A row for each pod that was given DRA devices."""

    pod: Ints
    devices: Ints


class Unplaced(NamedTuple):
    """A row for each pod that was never placed, with the last cause for which it waited."""

    pod: Ints
    unplaceable: Mask
    cause: Ints
    message: Ints


class Versions(NamedTuple):
    """A row for each version of a node: a period in which it was there and did not change.

    The rows are in order of node and then time.
    """

    node: Ints
    start: Ints
    end: Ints
    pool: Ints
    zone: Ints
    price: Floats  # This is for an hour, and NaN if the node has no price.
    cordoned: Mask
    failed: Mask
    cluster: Ints
    labels: Ints  # Only a node's last version has them.


class Capacities(NamedTuple):
    """A row for each resource that each version of a node has as allocatable."""

    version: Ints
    resource: Ints
    amount: Ints


class Stints(NamedTuple):
    """A row for each stint: a period in which a pod held its requests on a node.

    A stint has one shape and one version of the node. So a pod has several if it is resized or
    relabelled, or if its node changes while it runs.
    """

    pod: Ints
    shape: Ints
    version: Ints
    start: Ints
    end: Ints


class Waits(NamedTuple):
    """A row for each time that a pod began to wait for a cause, in order of pod and then time."""

    time: Ints
    pod: Ints
    cause: Ints
    message: Ints


class Preemptions(NamedTuple):
    """A row for each victim of each preemption."""

    time: Ints
    preemptor: Ints
    victim: Ints
    node: Ints
    started: Ints  # This is when the victim began to run, which may be before time 0.


class Replicas(NamedTuple):
    """A workload's ready and desired replicas from each instant on, by workload and then time.

    One that loses replicas at time 0 starts with a row that lasts no time.
    """

    time: Ints
    workload: Ints
    ready: Ints
    desired: Ints


class Spreads(NamedTuple):
    """A row for each workload and topology key by which its skew is measured."""

    workload: Ints
    key: Ints
    max_skew: Ints  # This is the least among the workload's constraints, or NONE.
    several: Mask  # At some time, it counted two pods or more.


class Skews(NamedTuple):
    """The skew of each row of `Spreads` from each instant on, by spread and then time from 0."""

    spread: Ints
    time: Ints
    skew: Ints
    above: Mask  # The skew is above the maxSkew of a constraint.


class Gauges(NamedTuple):
    """The use and capacity of something other than a node, such as a device class or a queue.

    Each series starts at time 0, and has one row for an instant. Rows are in order of series and
    then time.
    """

    series: Ints
    time: Ints
    used: Ints
    capacity: Ints
    wanted: Ints  # This is above 0 while something waits for the capacity.


class Delays(NamedTuple):
    """A row for each wait of something other than a pod, such as a claim or a gang."""

    subject: Ints
    start: Ints
    end: Ints
    gave_up: Ints  # A wait that still goes on has NEVER here and as its `end`.


class Summaries(NamedTuple):
    """A row for each period in which a member without nodes reported one amount of a resource."""

    member: Ints
    start: Ints
    end: Ints
    resource: Ints
    allocatable: Ints
    used: Ints  # This is taken by work that the hub did not place.


class Shares(NamedTuple):
    """The replicas or whole copies of a placement that a member has from each instant on."""

    time: Ints
    placement: Ints
    member: Ints
    units: Ints


class Displacements(NamedTuple):
    """A row for each victim of each preemption among placements."""

    time: Ints
    preemptor: Ints
    victim: Ints
    units: Ints


class ClusterSkews(NamedTuple):
    """A placement's skew across members from each instant on, by placement, key and time."""

    placement: Ints
    key: Ints
    time: Ints
    skew: Ints  # This is NONE while nothing is placed.


@dataclass(frozen=True, eq=False)
class Facts:
    """All the tables of one run, from which alone a result is worked out."""

    about: About
    names: Names
    shapes: Shapes
    requests: Requests
    pods: Pods
    jobs: Jobs
    activities: Activities
    pod_devices: PodDevices
    unplaced: Unplaced
    versions: Versions
    capacities: Capacities
    stints: Stints
    waits: Waits
    preemptions: Preemptions
    replicas: Replicas
    spreads: Spreads
    skews: Skews
    gauges: Gauges
    delays: Delays
    summaries: Summaries
    shares: Shares
    displacements: Displacements
    cluster_skews: ClusterSkews
    tier_tables: Mapping[type, Any]

    def table(self, kind: type[T]) -> T:
        """Return one of the tables that a tier's `Section` gathered."""
        table: T = self.tier_tables[kind]
        return table

    def is_stand_in(self, pods: Ints) -> Mask:
        """Mark those of these pods whose job only stands in for the runs of a CronJob."""
        of_job = np.append(self.jobs.stand_in, [False, False])  # These two serve ALONE and NONE.
        marked: Mask = of_job[self.pods.job[pods]] != 0
        return marked

    def requested(self, resource: str) -> Ints:
        """Return how much of a resource each shape requests."""
        return self._amounts_of(self.requests, resource, len(self.shapes.priority))

    def allocatable(self, resource: str) -> Ints:
        """Return how much of a resource each version of a node has as allocatable."""
        return self._amounts_of(self.capacities, resource, len(self.versions.node))

    def held(self, resource: str) -> Ints:
        """Return how much of a resource each stint takes of its node.

        That is none of an extended resource that the node lacks, since DRA then serves the
        request.
        """
        asked = self.requested(resource)[self.stints.shape]
        if is_extended(resource):
            asked[self.allocatable(resource)[self.stints.version] == 0] = 0
        return asked

    def pod_key(self, pod: int) -> str:
        """Return a pod's `namespace/name`, with its member cluster if it has one."""
        namespace = self.names.namespaces[self.shapes.namespace[self.pods.shape[pod]]]
        cluster = self.names.members[self.pods.cluster[pod]] if self.pods.cluster[pod] >= 0 else ""
        return qualified(cluster, f"{namespace}/{self.names.pods[pod]}")

    def groups(self, by: Literal["queue", "namespace", "priority"]) -> tuple[list[str], Ints]:
        """Return the names of the groups, and the group of each shape."""
        if by == "priority":
            values, codes = np.unique(self.shapes.priority, return_inverse=True)
            return [str(value) for value in values], codes
        if by == "queue":
            return self.names.queues, self.shapes.queue
        return self.names.namespaces, self.shapes.namespace

    def _amounts_of(self, table: Requests | Capacities, resource: str, size: int) -> Ints:
        """Return one resource's amount for each shape or version, which is the first column."""
        rows = table.resource == self.names.resources.index(resource)
        amounts = np.zeros(size, np.int64)
        amounts[table[0][rows]] = table.amount[rows]
        return amounts
