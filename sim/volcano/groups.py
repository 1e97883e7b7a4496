"""Groups and queues, with counts and sums that follow every change to their pods."""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Iterator

from sim.objects.duration import NEVER
from sim.objects.meta import ObjectMeta
from sim.objects.pod import Gang, Pod
from sim.volcano.amounts import Amounts, best_effort, request_of
from sim.volcano.kinds import ROLE, Queue

Age = tuple[int, int]  # a date, and then the order of coming


class Status(enum.Enum):
    PENDING = enum.auto()
    PLACED = enum.auto()  # allocated in a statement, bound or running
    PIPELINED = enum.auto()  # promised the room of pods that are leaving, for this session
    RELEASING = enum.auto()
    SUCCEEDED = enum.auto()


PENDING, PLACED, PIPELINED, RELEASING, SUCCEEDED = Status


class Phase(enum.StrEnum):
    PENDING = "Pending"
    INQUEUE = "Inqueue"
    RUNNING = "Running"
    UNKNOWN = "Unknown"
    COMPLETED = "Completed"


class QueueState:
    def __init__(self, name: str) -> None:
        self.name = name
        self.object = Queue(metadata=ObjectMeta(name))
        self.exists = False
        self.age: Age = (-NEVER, 0)
        self.groups: dict[Group, None] = {}
        self.allocated, self.pending = Amounts(), Amounts()


class Group:
    """It has no `queue` while its PodGroup does not exist."""

    def __init__(self, key: str, age: Age, since: int, gang: Gang) -> None:
        self.key = self.title = key
        self.age = age
        self.since = since
        self.gang = gang
        self.queue: QueueState | None = None
        self.declared = False  # by a PodGroup; else its pods make it
        self.phase = Phase.PENDING
        self.min_member = 1
        self.min_roles: dict[str, int] = {}
        self.min_resources: Amounts | None = None
        self.priority = 0
        self.priority_class = ""
        self.started = False  # its minimum has been placed
        self.status: dict[Pod, Status] = {}
        self.pods: dict[Status, dict[Pod, None]] = {status: {} for status in Status}
        self.allocated, self.pending = Amounts(), Amounts()
        self._counts: Counter[tuple[Status, str | None]] = Counter()  # None: of any role
        self._effortless: Counter[str | None] = Counter()  # pending best-effort pods
        self._counted: dict[Pod, tuple[Amounts, str, bool]] = {}

    def move(self, pod: Pod, status: Status | None) -> None:
        """None takes the pod out of the group. Of one that succeeded only a count stays."""
        if before := self.status.pop(pod, None):
            del self.pods[before][pod]
            self._count(before, *self._counted.pop(pod), -1)
        if status:
            counted = request_of(pod.shape), role_of(pod), best_effort(pod.shape)
            self._count(status, *counted, 1)
            if status is not SUCCEEDED:
                self.status[pod], self.pods[status][pod], self._counted[pod] = status, None, counted

    def join(self, queue: QueueState | None) -> None:
        for each, sign in ((self.queue, -1), (queue, 1)):
            if each:
                each.allocated.add(self.allocated, sign)
                each.pending.add(self.pending, sign)
        if self.queue:
            del self.queue.groups[self]
        if queue:
            queue.groups[self] = None
        self.queue = queue

    def count(self, *statuses: Status, role: str | None = None) -> int:
        return sum([self._counts[status, role] for status in statuses])

    @property
    def placed(self) -> int:
        return self._counts[PLACED, None] + self._counts[SUCCEEDED, None]

    def effortless(self) -> int:
        """Its pending best-effort pods, which count towards its minimum."""
        return self._effortless[None]

    def reaches_minimum(self, *more: Status) -> bool:
        """With its placed pods, its pending best-effort ones, and those in these states."""
        return all(
            self.count(PLACED, SUCCEEDED, *more, role=role) + self._effortless[role] >= least
            for role, least in self.minimums()
        )

    def lacks(self) -> str:
        """The pods that it is short of, whatever the nodes; empty if it has enough."""
        for role, least in self.minimums():
            if (has := self.count(PENDING, PLACED, PIPELINED, SUCCEEDED, role=role)) < least:
                return f"it has {has} of the {least} pods{f' of {role}' * bool(role)} that it needs"
        return ""

    def minimums(self) -> Iterator[tuple[str | None, int]]:
        yield None, self.min_member
        yield from self.min_roles.items()

    def _count(self, status: Status, request: Amounts, role: str, idle: bool, sign: int) -> None:
        for each in (None, role):
            self._counts[status, each] += sign
            if idle and status is PENDING:
                self._effortless[each] += sign
        for holder in (self, self.queue) if self.queue else (self,):
            if status is PENDING:
                holder.pending.add(request, sign)
            elif status is PLACED or status is PIPELINED:
                holder.allocated.add(request, sign)


def role_of(pod: Pod) -> str:
    return pod.annotations.get(ROLE) or pod.shape.labels.get(ROLE, "")
