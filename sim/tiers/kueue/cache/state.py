"""The state of workloads and ClusterQueues during a run. The two refer to each other."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from sim.objects.kinds.frameworks import FrameworkJob
from sim.objects.pods.pod import AdmissionRequest, Pod, PodSet
from sim.objects.pods.shape import Shape
from sim.objects.values.quantity import PODS
from sim.tiers.kueue.api.kinds import ClusterQueueSpec, CohortSpec, FlavorSpec
from sim.tiers.kueue.api.pending_reasons import Obstacle, PendingReason
from sim.tiers.kueue.api.topology_request import TopologyRequest, TopologyRequests
from sim.tiers.kueue.cache.needs import flavor_mismatch, least_needs, topology_mismatch
from sim.tiers.kueue.cache.quota import FlavorResource, QuotaNode
from sim.tiers.kueue.queue.equivalence import EquivalenceClasses, EquivalenceKey, Order
from sim.tiers.kueue.queue.pending import PendingWorkloads
from sim.tiers.kueue.results.records import JobRecord
from sim.tiers.kueue.topology.domains import Path
from sim.tiers.kueue.topology.places import WorkloadPlaces
from sim.tiers.kueue.topology.room import Room

Flavors = list[dict[str, str]]  # For each pod set, this maps a resource to its flavor.
VICTIM_RANK = attrgetter("victim_rank")


class Requests(NamedTuple):
    """What a job's pods ask of one ClusterQueue. Jobs with the same pod sets share one."""

    per_pod: Sequence[Mapping[str, int]]  # One pod of each set is charged this.
    topology: TopologyRequests
    groups: Sequence[Sequence[int]]  # The pod sets of each take the same flavors.
    unreadable: Obstacle | None  # Kueue cannot work the requests out.
    is_partial: bool  # It may be admitted with fewer pods.
    derived: dict[Hashable, Any]  # What follows from the above is kept here, by what it is for.


class Workload:
    """A job as Kueue sees it: what it asks for, where it waits, and what it was granted."""

    __slots__ = (
        "admission_number",
        "admission_request",
        "admitted_at",
        "cached_key",
        "counts",
        "created",
        "dumped",
        "flavors",
        "held_by",
        "lacks_priority_class",
        "live_counts",
        "live_pods",
        "local_queue",
        "namespace",
        "order",
        "pending_reason",
        "place_of",
        "places",
        "pod_sets",
        "pods_needed",
        "preempted",
        "priority",
        "queue",
        "queued",
        "ready_pods",
        "record",
        "requests",
        "short_of",
        "time_admitted",
        "timer_epoch",
        "timestamp",
        "usage",
        "vacant",
        "victim_rank",
        "wanted_counts",
    )

    def __init__(
        self, request: AdmissionRequest, record: JobRecord, created: tuple[int, int]
    ) -> None:
        self.admission_request, self.record = request, record
        self.namespace = request.meta.namespace or "default"
        self.dumped: FrameworkJob | None = None  # This is its Workload object in the input, if any.
        self.local_queue = ""  # This is the key of its LocalQueue, which need not exist.
        self.queue: ClusterQueueState | None = None
        self.priority = 0
        self.lacks_priority_class = False  # Its WorkloadPriorityClass does not exist.
        self.requests = Requests((), (), (), None, False, {})  # These are read as it joins a queue.

        # Each of these is a time and a sequence number. `timestamp` orders the workloads of one
        # priority, and an eviction by waitForPodsReady can move it.
        self.created = self.timestamp = created
        self.order: Order = ((), created)  # This is its place in the queue, set as it joins.
        self.queued = False  # It is among its ClusterQueue's pending workloads.
        self.held_by: Obstacle | None = None  # A backoff or deactivation keeps it from queueing.
        # Its waiting pods were last given this reason, with the resources that were short.
        self.pending_reason: PendingReason | None = None
        self.short_of = ""
        self.preempted: PendingReason | None = None  # This is its reason until it is readmitted.

        self.flavors: Flavors | None = None  # This is None while it is not admitted.
        self.counts: Sequence[int] = ()  # It was admitted with this many pods in each set.
        self.usage: dict[FlavorResource, int] = {}
        self.places: WorkloadPlaces = ()
        self.admitted_at = self.admission_number = 0
        # The highest is preempted first. `ClusterQueueState.account` sets it.
        self.victim_rank = (0, 0, 0)
        self.time_admitted = 0  # Its earlier admissions lasted this long in all.

        # Each live pod has the index of its pod set, and the shape that it had without flavors.
        self.live_pods: dict[Pod, tuple[int, Shape]] = {}
        self.live_counts: defaultdict[int, int] = defaultdict(int)  # The keys are pod sets.
        # For each pod set with places, this has those without a pod. The last is given out first.
        self.vacant: dict[int, list[Path]] = {}
        self.place_of: dict[Pod, Path] = {}
        self.ready_pods: set[Pod] = set()
        self.pods_needed = 0  # This many must be ready. Each pod that succeeds lowers it.
        self.timer_epoch = 0  # Changing this cancels the waitForPodsReady timer.
        self.read_pod_sets()

    @property
    def admitted(self) -> bool:
        return self.flavors is not None

    @property
    def active(self) -> bool:
        """Whether the Workload may be admitted, which its `spec.active` can forbid."""
        return not self.dumped or self.dumped.spec.get("active") is not False

    def read_pod_sets(self) -> None:
        """Take the pod sets and their counts from the admission request."""
        self.pod_sets = self.admission_request.pod_sets
        self.wanted_counts = [each.size for each in self.pod_sets]
        self.cached_key: EquivalenceKey | None = None

    def equivalence_key(self) -> EquivalenceKey:
        """Return a key such that workloads with equal keys get the same answer from a queue."""
        known, variant = self.requests.derived, (self.namespace, self.priority, *self.wanted_counts)
        key: EquivalenceKey = known.get(variant) or known.setdefault(
            variant, EquivalenceKey(self._what_queues_read())
        )
        return key

    def _what_queues_read(self) -> Hashable:
        sets = zip(self.pod_sets, self.wanted_counts, self.requests.per_pod, strict=True)
        placed: tuple[Hashable, ...] = ()
        if self.requests.topology:  # Room is counted by the pods' own requests, not by the charge.
            own = [tuple(each.shape.requests.items()) for each in self.pod_sets]
            placed = (*self.requests.topology, *own)
        return (
            self.namespace,
            self.priority,
            placed,
            *(
                (size, pod_set.least, *requests.items(), *_flavor_constraints(pod_set.shape))
                for pod_set, size, requests in sets
            ),
        )

    def family_key(self) -> Hashable:
        """Return a key that is equal for workloads that differ only in their pods' amounts.

        It is None unless there is one pod set, with a topology and a fixed count, and its pods
        are charged what they request.
        """
        if not self.requests.topology or len(self.pod_sets) > 1 or self.pod_sets[0].least:
            return None
        shape, charge = self.pod_sets[0].shape, self.requests.per_pod[0]
        if any(charge.get(name, 0) != n for name, n in shape.requests.items()):
            return None
        names = tuple((name, bool(n)) for name, n in charge.items())
        rules = *self.requests.topology, *_flavor_constraints(shape)
        return self.priority, *self.wanted_counts, names, rules

    def topology_request(self, pod_set: int) -> TopologyRequest | None:
        return self.requests.topology[pod_set] if self.requests.topology else None

    def remove_pod(self, pod: Pod) -> None:
        """Stop counting a live pod, and leave its place, if it has one, to its successor."""
        pod_set, _ = self.live_pods.pop(pod)
        self.live_counts[pod_set] -= 1
        self.ready_pods.discard(pod)
        if place := self.place_of.pop(pod, None):
            self.vacant[pod_set].append(place)

    def least_requests(self) -> list[tuple[Shape, dict[str, int]]]:
        """Return each pod set's shape, and what the fewest pods that it can start with ask for."""
        least = []
        for pod_set, size, requests in zip(
            self.pod_sets, self.wanted_counts, self.requests.per_pod, strict=True
        ):
            count = min(size, pod_set.least or size)
            asked = {name: n * count for name, n in requests.items()}
            least.append((pod_set.shape, asked | {PODS: count}))
        return least

    def usage_of(self, flavors: Flavors, counts: Sequence[int]) -> dict[FlavorResource, int]:
        """Return the quota that the workload would use with these flavors and counts of pods.

        Alike workloads get the same mapping, which nobody may change.
        """
        usage: dict[FlavorResource, int] = {}
        for chosen, requests, count in zip(flavors, self.requests.per_pod, counts, strict=True):
            for resource, flavor in chosen.items():
                amount = count if resource == PODS else count * requests.get(resource, 0)
                usage[flavor, resource] = usage.get((flavor, resource), 0) + amount
        shared: dict[Hashable, dict[FlavorResource, int]] = self.requests.derived
        return shared.setdefault(("usage", *usage.items()), usage)


def _flavor_constraints(shape: Shape) -> tuple[Hashable, ...]:
    """Return the parts of a pod that decide which flavors suit it."""
    return shape.node_selector, shape.spec.tolerations


def sizes(pod_sets: Sequence[PodSet]) -> list[object]:
    """Return the part of a job's pod sets that, if it changes, makes Kueue replace the Workload."""
    return [(each.name, each.size, each.least, each.shape.requests) for each in pod_sets]


class ClusterQueueState(QuotaNode):
    """A ClusterQueue during a run: its quota, and its pending and admitted workloads."""

    def __init__(
        self, name: str, spec: ClusterQueueSpec, flavors: Mapping[str, FlavorSpec], room: Room
    ) -> None:
        super().__init__(name, spec)
        self.spec = spec
        self.tree = CohortTree(self, [self])  # `build_trees` replaces it for a queue in a cohort.
        self.strict = spec.queueing_strategy == "StrictFIFO"
        self.flavors, self.room = flavors, room
        groups = spec.resource_groups
        # The pending workloads' needs have a column for each of these.
        self.columns = [
            (flavor.name, resource)
            for group in groups
            for flavor in group.flavors
            for resource in group.covered_resources
        ]
        classes = EquivalenceClasses[Workload](
            [(len(group.flavors), len(group.covered_resources)) for group in groups],
            self._least_needs,
        )
        self.pending = PendingWorkloads(classes)
        self.admitted: dict[Workload, None] = {}
        self.by_priority: dict[int, defaultdict[FlavorResource, int]] = {}
        self.version = 0  # This grows whenever `admitted` changes.
        self._users: dict[tuple[FlavorResource, ...], list[Workload]] = {}
        # These flavors may serve each resource. The resources of one group share one tuple.
        self.flavors_of: dict[str, tuple[str, ...]] = {}
        for group in groups:
            names = tuple(flavor.name for flavor in group.flavors)
            self.flavors_of |= dict.fromkeys(group.covered_resources, names)
        with_topology = [flavor in room.levels for flavor, _ in self.nominal]
        self.has_topology = any(with_topology)
        self.implies_topology = self.has_topology and all(with_topology)
        self.lacks_room = False  # Since it was last retried, a head had quota but found no places.
        self.inactive_reason = next(self._missing_objects(), "")

    def _least_needs(self, workload: Workload) -> list[float] | None:
        known, key = workload.requests.derived, (least_needs, *workload.wanted_counts)
        if key not in known:
            known[key] = least_needs(workload.least_requests(), self.spec, self.flavors)
        needs: list[float] | None = known[key]
        return needs

    def _missing_objects(self) -> Iterator[str]:
        for name, _ in self.nominal:
            if name not in self.flavors:
                yield f"names a ResourceFlavor {name} that does not exist"
            elif (topology := self.flavors[name].topology_name) and name not in self.room.levels:
                yield f"has a flavor {name} whose Topology {topology} does not exist"

    def mismatch(self, flavor: str, workload: Workload, pod_set: int) -> str:
        """Say why a pod set cannot have one of the flavors, or return no text if it can."""
        shape = workload.pod_sets[pod_set].shape
        text = flavor_mismatch(self.flavors[flavor], shape)
        if text or not (self.has_topology or workload.requests.topology):
            return text
        levels = self.room.levels.get(flavor, ())
        if not (levels or any((flavor, name) in self.nominal for name in shape.requests)):
            return ""  # The flavor is for something that no node has, such as credits.
        return topology_mismatch(levels, workload.topology_request(pod_set))

    def users_of(self, frs: tuple[FlavorResource, ...]) -> list[Workload]:
        """Return the admitted workloads that use any of these, by rising `victim_rank`.

        The first victim is therefore the last: of the lowest priority, the latest admitted.
        """
        if (users := self._users.get(frs)) is None:
            users = [each for each in self.admitted if not each.usage.keys().isdisjoint(frs)]
            self._users[frs] = users = sorted(users, key=VICTIM_RANK)
        return users

    def held_below(self, priority: int, fr: FlavorResource) -> int:
        """Return how much of a flavor's resource the workloads of a lower priority use."""
        held = 0
        for theirs, usage in self.by_priority.items():
            if theirs < priority:
                held += usage[fr]
        return held

    def account(self, workload: Workload, sign: int) -> None:
        """Count an admitted workload's usage in, or out if `sign` is -1."""
        self.add(workload.usage, sign)
        self.version += 1
        if sign > 0:
            workload.victim_rank = (
                -workload.priority,
                workload.admitted_at,
                workload.admission_number,
            )
        for frs, users in self._users.items():
            if not workload.usage.keys().isdisjoint(frs):
                at = bisect_left(users, workload.victim_rank, key=VICTIM_RANK)
                users[at : at + (sign < 0)] = [workload] if sign > 0 else []
        if (usage := self.by_priority.get(workload.priority)) is None:
            usage = self.by_priority[workload.priority] = defaultdict(int)
        for fr, amount in workload.usage.items():
            usage[fr] += sign * amount
        if sign > 0:
            self.admitted[workload] = None
        else:
            del self.admitted[workload]
            if not any(usage.values()):
                del self.by_priority[workload.priority]


class CohortTree:
    """A root cohort with all the ClusterQueues below it, or a ClusterQueue that has no cohort."""

    def __init__(self, root: QuotaNode, queues: list[ClusterQueueState]) -> None:
        self.root, self.queues = root, queues
        self._borrowers: list[ClusterQueueState] = []
        self._as_of: object = None

    def borrowers(self) -> list[ClusterQueueState]:
        """Return the queues that use more than their quota."""
        # Any change of usage in the tree gives the root's excess a new identity.
        if (excess := self.root.excess()) is not self._as_of:
            self._as_of, self._borrowers = excess, [each for each in self.queues if each.excess()]
        return self._borrowers


def build_trees(queues: Mapping[str, ClusterQueueState], specs: Mapping[str, CohortSpec]) -> None:
    """Link new ClusterQueues to their cohorts, and work out the quota of every node."""
    cohorts: dict[str, QuotaNode] = {}
    for queue in queues.values():
        names, name = [], queue.spec.parent
        while name and name not in names:
            names.append(name)
            name = specs[name].parent if name in specs else ""
        if name:
            queue.inactive_reason = f"is in a cycle of cohorts, through {name}"
        else:
            _attach(queue, queue.spec.parent, cohorts, specs)
    for name, spec in specs.items():  # A cohort with no queues still has quota to lend.
        if name not in cohorts and _has_known_ancestor(spec.parent, cohorts, specs):
            _attach(cohorts.setdefault(name, QuotaNode(name, spec)), spec.parent, cohorts, specs)
    for root in [node for node in (*queues.values(), *cohorts.values()) if node.parent is None]:
        downwards = list(_breadth_first(root))
        for node in reversed(downwards):
            node.sum_children()
        for node in downwards:
            node.inherit_limits()
        tree = CohortTree(root, _queues_below(root))
        for queue in tree.queues:
            queue.tree = tree


def _has_known_ancestor(
    name: str, cohorts: dict[str, QuotaNode], specs: Mapping[str, CohortSpec]
) -> bool:
    for _ in specs:
        if name in cohorts or name not in specs:
            break
        name = specs[name].parent
    return name in cohorts


def _attach(
    node: QuotaNode, name: str, cohorts: dict[str, QuotaNode], specs: Mapping[str, CohortSpec]
) -> None:
    """Put the node under the named cohort, creating that and its ancestors as needed."""
    while name:
        known, spec = name in cohorts, specs.get(name, CohortSpec())
        if not known:
            cohorts[name] = QuotaNode(name, spec)
        parent = node.parent = cohorts[name]
        parent.children.append(node)
        node, name = parent, "" if known else spec.parent


def _breadth_first(root: QuotaNode) -> Iterator[QuotaNode]:
    nodes = [root]
    for node in nodes:
        nodes += node.children
        yield node


def _queues_below(root: QuotaNode) -> list[ClusterQueueState]:
    """List the ClusterQueues of a tree, depth first."""
    queues, stack = [], [root]
    while stack:
        node = stack.pop()
        if isinstance(node, ClusterQueueState):
            queues.append(node)
        stack += reversed(node.children)
    return queues
