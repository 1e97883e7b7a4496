"""Groups and queues, with counts and sums that follow every change to their pods."""

from __future__ import annotations

import enum
from collections import defaultdict
from typing import Any

from sim.objects.meta import ObjectMeta
from sim.objects.pods.pod import Gang, Pod
from sim.objects.values.duration import NEVER
from sim.tiers.volcano.amounts import Amounts, request_of
from sim.tiers.volcano.kinds import ROLE, Queue

Age = tuple[int, int]  # a date, and then the order of coming


class Status(enum.IntEnum):
    PENDING = enum.auto()
    PLACED = enum.auto()  # allocated in a statement, bound or running
    PIPELINED = enum.auto()  # promised the room of pods that are leaving, for this session
    RELEASING = enum.auto()
    SUCCEEDED = enum.auto()


PENDING, PLACED, PIPELINED, RELEASING, SUCCEEDED = Status
EFFORTLESS = 0  # counted beside them: pending best-effort pods, which count towards a minimum
_CELLS = len(Status) + 1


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
        self.sums: dict[Any, Any] = {}  # see `running_sum`
        self.on_changed: list[dict[Group, None]] = []  # each is given the groups that change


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
        self.counts = [0] * _CELLS  # by status
        self.in_order: list[Pod] | None = None  # its pending pods, until one of them changes
        self._of_role: defaultdict[str, list[int]] = defaultdict(lambda: [0] * _CELLS)
        self._counted: dict[Pod, tuple[Amounts, str]] = {}

    def move(self, pod: Pod, status: Status | None) -> None:
        """None takes the pod out of the group. Of one that succeeded only a count stays."""
        self.in_order = None
        self._changed()
        before, was = self.status.pop(pod, None), self._counted.pop(pod, None)
        counted = (request_of(pod.shape), role_of(pod))
        if before is not status or was != counted:
            if before and was:
                self._count(before, *was, -1)
            if status:
                self._count(status, *counted, 1)
        if before:
            del self.pods[before][pod]
        if status and status is not SUCCEEDED:
            self.status[pod], self.pods[status][pod], self._counted[pod] = status, None, counted

    def join(self, queue: QueueState | None) -> None:
        for each, sign in ((self.queue, -1), (queue, 1)):
            if each:
                each.allocated.add(self.allocated, sign)
                each.pending.add(self.pending, sign)
        self._changed()
        if self.queue:
            del self.queue.groups[self]
        if queue:
            queue.groups[self] = None
        self.queue = queue
        self._changed()

    def enter(self, phase: Phase) -> None:
        if phase is not self.phase:
            self.phase = phase
            self._changed()

    @property
    def holds_its_minimum(self) -> bool:
        return self.phase is Phase.RUNNING and self.counts[PLACED] >= self.min_member

    @property
    def placed(self) -> int:
        return self.counts[PLACED] + self.counts[SUCCEEDED]

    def reaches_minimum(self, pipelined: bool = False) -> bool:
        for counts, least in self._minimums():
            more = counts[EFFORTLESS] + counts[PIPELINED] * pipelined
            if counts[PLACED] + counts[SUCCEEDED] + more < least:
                return False
        return True

    def lacks(self) -> str:
        """The pods that it is short of, whatever the nodes; empty if it has enough."""
        for at, (counts, least) in enumerate(self._minimums()):
            if (has := sum(counts) - counts[EFFORTLESS] - counts[RELEASING]) < least:
                kind = f" of {list(self.min_roles)[at - 1]}" if at else ""
                return f"it has {has} of the {least} pods{kind} that it needs"
        return ""

    def _changed(self) -> None:
        for groups in self.queue.on_changed if self.queue else ():
            groups[self] = None

    def _minimums(self) -> list[tuple[list[int], int]]:
        whole = [(self.counts, self.min_member)]
        if not self.min_roles:
            return whole
        return whole + [(self._of_role[role], least) for role, least in self.min_roles.items()]

    def _count(self, status: Status, request: Amounts, role: str, sign: int) -> None:
        for counts in (self.counts, self._of_role[role]):
            counts[status] += sign
            if status is PENDING and len(request) == 1:  # it asks for nothing but its slot
                counts[EFFORTLESS] += sign
        for holder in (self, self.queue) if self.queue else (self,):
            if status is PENDING:
                holder.pending.add(request, sign)
            elif status is PLACED or status is PIPELINED:
                holder.allocated.add(request, sign)


def role_of(pod: Pod) -> str:
    return pod.annotations.get(ROLE) or pod.shape.labels.get(ROLE, "")
