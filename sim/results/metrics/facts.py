"""What a result keeps of a run: plain columns, from which every metric is worked out.

Times are nanoseconds, NEVER for what has not happened, and amounts are counted units. A column
that names something holds its index in the matching list of `Names`, or NONE. These types are
also the saved format: see `archive`.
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
Grouping = Literal["queue", "namespace", "priority"]
TERMINATING = "terminating"  # the outcome of a pod that is being deleted, and has not ended


class About(msgspec.Struct, frozen=True):
    seed: int
    window: tuple[int, int]
    end: int
    settled: bool  # nothing more could happen, so a pod that is waiting would wait for ever
    requirements: tuple[str, ...]
    warnings: tuple[str, ...]
    passed_over: dict[str, int]
    given_up: tuple[str, ...] = ()  # as in the ledger


class Names(msgspec.Struct, frozen=True):
    pods: list[str]
    nodes: list[str]
    pools: list[str]
    zones: list[str]
    resources: list[str]
    namespaces: list[str]
    workloads: list[str]
    queues: list[str]
    outcomes: list[str]
    causes: list[tuple[str, str]]  # tier and cause
    messages: list[str]
    topology_keys: list[str]
    series: list[tuple[str, str, str]]  # dimension, key and resource
    subjects: list[str]
    delays: list[str]
    members: list[str]
    member_keys: list[str]  # the labels that skew across members is measured by
    placements: list[tuple[str, str]]  # tier and name
    cause_codes: list[CauseCode] = []  # There is one for each of `causes`.


class Shapes(NamedTuple):
    namespace: Ints
    workload: Ints
    queue: Ints
    priority: Ints


class Requests(NamedTuple):
    shape: Ints
    resource: Ints
    amount: Ints


class Pods(NamedTuple):
    shape: Ints  # its last
    submitted: Ints
    initial: Mask
    bound: Ints
    node: Ints
    device: Ints
    ended: Ints
    outcome: Ints
    recorded_wait: Ints
    cluster: Ints
    given: Ints  # when it came to a member with nodes

    @property
    def placed(self) -> Mask:
        return self.bound != NEVER


class Unplaced(NamedTuple):
    """The pods that were never placed, and the last reason for each."""

    pod: Ints
    unplaceable: Mask
    cause: Ints
    message: Ints


class Versions(NamedTuple):
    """The periods in which a node was there and did not change, by node and then time."""

    node: Ints
    start: Ints
    end: Ints
    pool: Ints
    zone: Ints
    price: Floats  # NaN: none
    cordoned: Mask
    failed: Mask
    cluster: Ints


class Capacities(NamedTuple):
    version: Ints
    resource: Ints
    amount: Ints


class Stints(NamedTuple):
    """The periods in which a pod of one shape held its requests on one version of a node."""

    pod: Ints
    shape: Ints
    version: Ints
    start: Ints
    end: Ints


class Waits(NamedTuple):
    """As in the ledger, but by pod and then time."""

    time: Ints
    pod: Ints
    cause: Ints
    message: Ints


class Preemptions(NamedTuple):
    time: Ints
    preemptor: Ints
    victim: Ints
    node: Ints
    started: Ints


class Replicas(NamedTuple):
    """By workload and then time, one row for each instant."""

    time: Ints
    workload: Ints
    ready: Ints
    desired: Ints


class Spreads(NamedTuple):
    """The series in `Skews`."""

    workload: Ints
    key: Ints
    max_skew: Ints  # the tightest of its constraints, or NONE
    several: Mask  # it counted two pods at once


class Skews(NamedTuple):
    """By spread and then time, from time 0."""

    spread: Ints
    time: Ints
    skew: Ints
    above: Mask  # a constraint's maxSkew


class Gauges(NamedTuple):
    """As in the ledger, but by series and then time, from time 0, one row for each instant."""

    series: Ints
    time: Ints
    used: Ints
    capacity: Ints
    wanted: Ints


class Delays(NamedTuple):
    """The waits of what is not a pod. Each row has a name of its own."""

    subject: Ints
    start: Ints
    end: Ints


class Summaries(NamedTuple):
    """The periods in which a member without nodes reported one amount of a resource."""

    member: Ints
    start: Ints
    end: Ints
    resource: Ints
    allocatable: Ints
    used: Ints  # by what the hub did not place


class Shares(NamedTuple):
    """As in the ledger."""

    time: Ints
    placement: Ints
    member: Ints
    units: Ints


class Displacements(NamedTuple):
    """Preemptions among placements."""

    time: Ints
    preemptor: Ints
    victim: Ints
    units: Ints


class ClusterSkews(NamedTuple):
    """By placement, key and time."""

    placement: Ints
    key: Ints
    time: Ints
    skew: Ints  # NONE while nothing is placed


@dataclass(frozen=True, eq=False)
class Facts:
    about: About
    names: Names
    shapes: Shapes
    requests: Requests
    pods: Pods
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

    def asked(self, resource: str) -> Ints:
        """What each shape requests."""
        return self._spread_out(self.requests, resource, len(self.shapes.priority))

    def offered(self, resource: str) -> Ints:
        """What each version of a node has as allocatable."""
        return self._spread_out(self.capacities, resource, len(self.versions.node))

    def held(self, resource: str) -> Ints:
        """What each stint takes of its node. One that lacks a device serves it through DRA."""
        asked = self.asked(resource)[self.stints.shape]
        if is_extended(resource):
            asked[self.offered(resource)[self.stints.version] == 0] = 0
        return asked

    def pod_key(self, pod: int) -> str:
        namespace = self.names.namespaces[self.shapes.namespace[self.pods.shape[pod]]]
        cluster = self.names.members[self.pods.cluster[pod]] if self.pods.cluster[pod] >= 0 else ""
        return qualified(cluster, f"{namespace}/{self.names.pods[pod]}")

    def groups(self, by: Grouping) -> tuple[list[str], Ints]:
        """The groups' names, and the group of each shape."""
        if by == "priority":
            values, codes = np.unique(self.shapes.priority, return_inverse=True)
            return [str(value) for value in values], codes
        if by == "queue":
            return self.names.queues, self.shapes.queue
        return self.names.namespaces, self.shapes.namespace

    def _spread_out(self, table: Requests | Capacities, resource: str, size: int) -> Ints:
        rows = table.resource == self.names.resources.index(resource)
        amounts = np.zeros(size, np.int64)
        amounts[table[0][rows]] = table.amount[rows]
        return amounts
