"""The scheduler's view of groups and queues, whose counts and sums follow every change of a pod.

It follows `scheduler/api/job_info.go`.
"""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from sim.objects.kinds.operators.gangs import ROLE
from sim.objects.meta import ObjectMeta
from sim.objects.pods.pod import Gang, Pod
from sim.objects.values.duration import NEVER
from sim.tiers.volcano.amounts import Amounts, request_of
from sim.tiers.volcano.kinds import Queue
from sim.tiers.volcano.topology.kinds import NetworkTopology, SubGroupPolicy

Age = tuple[int, int]  # This is a time of creation, and then the order of arrival.
# A sub-group is known by the index of its policy, and then the values of that policy's labels.
SubGroupKey = tuple[int, *tuple[str, ...]]
Owner = tuple[str, str]  # This is a kind and a key.
WHOLE: SubGroupKey = (-1,)  # This stands for the pods that are in no sub-group.


class Status(enum.IntEnum):
    """What the scheduler has done with a pod."""

    PENDING = enum.auto()
    PLACED = enum.auto()  # It is allocated in a statement, bound or running.
    PIPELINED = enum.auto()  # For this session, it is promised the room of leaving pods.
    RELEASING = enum.auto()
    SUCCEEDED = enum.auto()


PENDING, PLACED, PIPELINED, RELEASING, SUCCEEDED = Status
_REQUESTING = (PENDING, PLACED, PIPELINED)
# A list of counts by status has the pending best-effort pods here. They count towards a minimum.
BEST_EFFORT = 0
_COUNT_SLOTS = len(Status) + 1


class Phase(enum.StrEnum):
    """The phase in a PodGroup's status."""

    PENDING = "Pending"
    INQUEUE = "Inqueue"
    RUNNING = "Running"
    UNKNOWN = "Unknown"
    COMPLETED = "Completed"


class WaitReason(NamedTuple):
    """The reason for which a group's pending pods wait."""

    cause: str  # Results group waits by these few words.
    detail: str = ""
    by_queue: bool = False  # Its queue refuses, whatever the nodes.

    @property
    def text(self) -> str:
        return self.detail or self.cause


class Need(NamedTuple):
    """A group whose pods are all alike gets nowhere unless so many more can have a node."""

    pod: Pod
    copies: int


Term = Callable[["PodGroupInfo"], Amounts]


class _RunningSum:
    """A sum of one term for each group, with the groups whose terms may have changed."""

    def __init__(self, groups: dict[PodGroupInfo, None]) -> None:
        self.total = Amounts()
        self.terms: dict[PodGroupInfo, Amounts] = {}
        self.stale = dict(groups)


class QueueInfo:
    """A queue and the sums of its groups. It is kept even while its Queue does not exist."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.object = Queue(metadata=ObjectMeta(name))
        self.exists = False
        self.age: Age = (-NEVER, 0)
        self.groups: dict[PodGroupInfo, None] = {}
        self.allocated, self.pending = Amounts(), Amounts()
        self.request_version = 0  # This grows when its groups, or the sum of those two, change.
        self.version = 0  # This grows with any change to its groups.
        self.running_sums: dict[Term, _RunningSum] = {}

    def sum_over(self, term: Term) -> Amounts:
        """Add up `term` over the queue's groups, calling it only for those that have changed.

        The terms are whole numbers, so adding and subtracting them is exact.
        """
        sums = self.running_sums
        kept = sums.get(term) or sums.setdefault(term, _RunningSum(self.groups))
        for group in kept.stale:
            kept.total.add(kept.terms.pop(group, {}), -1)
            if group.queue is self:
                kept.terms[group] = term(group)
                kept.total.add(kept.terms[group])
        kept.stale.clear()
        return Amounts(kept.total)


class PodGroupInfo:
    """The pods that are scheduled together, which Volcano calls a JobInfo.

    It has no `queue` while the PodGroup that its pods name does not exist.
    """

    def __init__(self, key: str, age: Age, since: int, gang: Gang) -> None:
        self.key = self.title = key
        self.age = age
        self.since = since
        self.gang = gang
        self.job: int | None = None  # The ledger has the group's bare pods as this job.
        self.queue: QueueInfo | None = None
        self.declared = False  # It has a PodGroup object, and does not just stand for its pods.
        self.owner: Owner | None = None  # The pods of this owner join it without naming it.
        self.by_operator = False  # The owner's operator makes it, and not Volcano's controller.
        self.phase = Phase.PENDING
        self.min_member = 1
        self.min_roles: dict[str, int] = {}
        self.min_resources: Amounts | None = None
        self.priority = 0
        self.priority_class = ""
        self.topology: NetworkTopology | None = None
        self.sub_group_policies: tuple[SubGroupPolicy, ...] = ()
        self.hypernodes: dict[SubGroupKey, str] = {}  # These were chosen for the placed pods.
        self.started = False  # Its minimum has been placed at some time.
        self.reason: WaitReason | None = None  # Its pods wait for this since its last session.
        self.no_room: WaitReason | None = None  # This is the last reason that the nodes gave.
        self.status: dict[Pod, Status] = {}
        self.pods: dict[Status, dict[Pod, None]] = {status: {} for status in Status}
        self.allocated, self.pending = Amounts(), Amounts()
        self.counts = [0] * _COUNT_SLOTS  # The index is a Status, or BEST_EFFORT.
        self.sorted_pending: list[Pod] | None = None  # This caches `Session.pending`.
        self.need: Need | None = None  # It is worked out along with that.
        self._of_role: defaultdict[str, list[int]] = defaultdict(lambda: [0] * _COUNT_SLOTS)
        self._of_sub_group: dict[SubGroupKey, list[int]] = {}
        self._counted: dict[Pod, tuple[Amounts, str, SubGroupKey]] = {}

    def move(self, pod: Pod, status: Status | None) -> None:
        """Give a pod a status, or with None take it out. Of a succeeded pod only a count stays."""
        self.sorted_pending = None
        self._changed()
        before, counted_before = self.status.pop(pod, None), self._counted.pop(pod, None)
        counted = (request_of(pod.shape), role_of(pod), self.sub_group_of(pod))
        if before is not status or counted_before != counted:
            if before and counted_before:
                self._count(before, *counted_before, -1)
            if status:
                self._count(status, *counted, 1)
            same_sum = before in _REQUESTING and status in _REQUESTING
            if self.queue and not (same_sum and counted_before == counted):
                self.queue.request_version += 1
        if before:
            del self.pods[before][pod]
        if status and status is not SUCCEEDED:
            self.status[pod], self.pods[status][pod], self._counted[pod] = status, None, counted

    def forget_success(self, pod: Pod) -> None:
        """Stop counting a pod that succeeded, because it has been deleted."""
        self._count(SUCCEEDED, request_of(pod.shape), role_of(pod), self.sub_group_of(pod), -1)

    def join(self, queue: QueueInfo | None) -> None:
        """Move the group and its sums to another queue, or to none."""
        for affected, sign in ((self.queue, -1), (queue, 1)):
            if affected:
                affected.request_version += 1
                affected.allocated.add(self.allocated, sign)
                affected.pending.add(self.pending, sign)
        self._changed()
        if self.queue:
            del self.queue.groups[self]
        if queue:
            queue.groups[self] = None
        self.queue = queue
        self._changed()

    def split_by(self, policies: tuple[SubGroupPolicy, ...]) -> None:
        """Sort the pods into the sub-groups of these policies."""
        if policies != self.sub_group_policies:
            statuses = list(self.status.items())
            for pod, _ in statuses:
                self.move(pod, None)
            self.sub_group_policies, self._of_sub_group, self.hypernodes = policies, {}, {}
            for pod, status in statuses:
                self.move(pod, status)

    def sub_group_of(self, pod: Pod) -> SubGroupKey:
        for index, policy in enumerate(self.sub_group_policies):
            values = [pod.labels.get(key, "") for key in policy.match_label_keys]
            selector = policy.label_selector
            if values and all(values) and (selector is None or selector.matches(pod.labels)):
                return index, *values
        return WHOLE

    def policy_of(self, key: SubGroupKey) -> SubGroupPolicy | None:
        return None if key == WHOLE else self.sub_group_policies[key[0]]

    def sub_group_minimum(self, key: SubGroupKey) -> tuple[list[int], int]:
        """Return a sub-group's counts of pods by status, and how many it needs."""
        policy = self.policy_of(key)
        return self._of_sub_group[key], policy.sub_group_size if policy else 1

    @property
    def has_topology(self) -> bool:
        return bool(self.topology or any(p.network_topology for p in self.sub_group_policies))

    def set_phase(self, phase: Phase) -> None:
        if phase is not self.phase:
            self.phase = phase
            self._changed()

    @property
    def runs_with_minimum(self) -> bool:
        return self.phase is Phase.RUNNING and self.counts[PLACED] >= self.min_member

    @property
    def placed(self) -> int:
        """The number of pods that have a node or have succeeded."""
        return self.counts[PLACED] + self.counts[SUCCEEDED]

    def reaches_minimum(self, pipelined: bool = False) -> bool:
        """Return whether the group, its roles and enough sub-groups have their minimum placed."""
        for counts, least in self._minimums():
            if not reaches(counts, least, pipelined):
                return False
        return not (
            self.sub_group_policies
            and self._lacks_sub_groups(partial(reaches, pipelined=pipelined))
        )

    def describe_missing_pods(self) -> str:
        """Say which pods the group lacks for its minimum, placed or not. It is empty if none."""
        for index, (counts, least) in enumerate(self._minimums()):
            if (has := sum(counts) - counts[BEST_EFFORT] - counts[RELEASING]) < least:
                kind = f" of {list(self.min_roles)[index - 1]}" if index else ""
                return f"it has {has} of the {least} pods{kind} that it needs"
        return self._lacks_sub_groups(lambda counts, _: any(counts))

    def _lacks_sub_groups(self, counts_as_one: Callable[[list[int], int], bool]) -> str:
        """Say which policy has too few sub-groups that pass a test. It is empty if none."""
        for index, policy in enumerate(self.sub_group_policies):
            own = (counts for key, counts in self._of_sub_group.items() if key[0] == index)
            has = sum(counts_as_one(counts, policy.sub_group_size) for counts in own)
            if has < (least := policy.min_sub_groups):
                return f"it has {has} of the {least} sub-groups of {policy.name} that it needs"
        return ""

    def _changed(self) -> None:
        if self.queue:
            self.queue.version += 1
            for running_sum in self.queue.running_sums.values():
                running_sum.stale[self] = None

    def _minimums(self) -> list[tuple[list[int], int]]:
        """List the counts and the minimum of the whole group, and then of each role."""
        overall = [(self.counts, self.min_member)]
        if not self.min_roles:
            return overall
        return overall + [(self._of_role[role], least) for role, least in self.min_roles.items()]

    def _count(
        self, status: Status, request: Amounts, role: str, key: SubGroupKey, sign: int
    ) -> None:
        affected = [self.counts, self._of_role[role]]
        if self.sub_group_policies:
            affected.append(self._of_sub_group.setdefault(key, [0] * _COUNT_SLOTS))
        for counts in affected:
            counts[status] += sign
            if status is PENDING and len(request) == 1:  # It asks for nothing but its pod slot.
                counts[BEST_EFFORT] += sign
        holders = (self, self.queue) if self.queue else (self,)
        for holder in holders:
            if status is PENDING:
                holder.pending.add(request, sign)
            elif status is PLACED or status is PIPELINED:
                holder.allocated.add(request, sign)


def reaches(counts: list[int], least: int, pipelined: bool) -> bool:
    """Return whether counts of pods by status have a minimum placed, or also promised room."""
    extra = counts[BEST_EFFORT] + (counts[PIPELINED] if pipelined else 0)
    return counts[PLACED] + counts[SUCCEEDED] + extra >= least


def role_of(pod: Pod) -> str:
    """Return the name of the Job's task that the pod belongs to, or an empty one."""
    return pod.annotations.get(ROLE) or pod.shape.labels.get(ROLE, "")
