"""The pods that have failed are rows of a table, which the kernels of `retries` work on."""

from __future__ import annotations

import struct
from functools import lru_cache

import numpy as np

from sim.cluster.state import Cluster, padded
from sim.engine.causes import Cause
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import HOUR, NEVER
from sim.scheduler.queue import columns as col
from sim.scheduler.queue.equivalence import Equivalence, EquivalenceClass
from sim.scheduler.queue.hint_index import QueueingHintIndex
from sim.scheduler.queue.retries import FLUSH_AGE, add_failed, retry_until
from sim.util.arrays import Ints

NO_NEW_POD = (0, 0, 0, NEVER)
# So many stuck pods can keep a real scheduler from lower ones for ever. Here a run must end, so
# when nothing has happened for this long, their retries stop taking time.
_STARVING_AFTER = HOUR


@lru_cache(4096)
def as_integers(sort_key: tuple[float, ...]) -> tuple[int, ...]:
    """Return three integers that sort as the key's numbers do."""
    bits = struct.unpack("3q", struct.pack("3d", *sort_key))
    return tuple([each if each >= 0 else -(each & (2**63 - 1)) for each in bits])


class FailedPods:
    """This class holds the pods that are unschedulable or have been woken, and the retry loop.

    A pod whose attempt has been made since the cluster's last change would fail again. While
    that holds for all of them, no timer is set, and `retry` catches up when something happens.
    """

    def __init__(self, cluster: Cluster) -> None:
        self.equivalence = Equivalence(cluster)
        self.hints = QueueingHintIndex(cluster, self.equivalence)
        self.class_of: dict[Pod, EquivalenceClass] = {}  # This keeps a pod during its real retry.
        self.cause_of: dict[Pod, Cause] = {}
        self.busy_until = 0  # The scheduler's current attempt ends at this time.
        self.due = NEVER  # Unless an event comes, there is no pod to retry before this time.
        self.changes = 0
        self.untried = 0  # So many pods have had no attempt since the last change.
        self.quiet_since = 0
        self._slot_of: dict[Pod, int] = {}
        self._pod_in: dict[int, Pod] = {}
        self._header: Ints = np.zeros(col.HEADER_CELLS, np.int64)
        self._header[col.LAST_PUSHED : col.POOL_START] = self._header[col.FREE_SLOT] = col.NONE
        self._pods: Ints = np.zeros((0, col.POD_COLUMNS), np.int64)
        self._heaps: Ints = np.zeros((3, 0), np.int64)
        self._pool: Ints = np.zeros(0, np.int64)

    def set_backoffs(self, first: int, longest: int) -> None:
        self._header[col.FIRST_BACKOFF], self._header[col.LONGEST_BACKOFF] = first, longest

    def count(self) -> int:
        """Return how many attempts have failed so far, whether they were run or accounted for."""
        return int(self._header[col.LAST_SEQUENCE])

    def in_order(self) -> list[Pod]:
        """Return the pods in the order of their last failures."""
        return sorted(self._slot_of, key=lambda pod: self._pods[self._slot_of[pod], col.SEQUENCE])

    def note_change(self, now: int) -> None:
        self.changes += 1
        self.untried, self.quiet_since = len(self._slot_of), now

    def add(
        self,
        pod: Pod,
        pod_class: EquivalenceClass,
        sort_key: tuple[float, ...],
        refusers: int,
        time: int,
        nominated_row: int,
    ) -> None:
        """Take a pod whose attempt fails at this time. No refusers stand for an error."""
        is_retry = pod in self.class_of
        if not is_retry:
            self.class_of[pod] = pod_class
            pod_class.pods += 1
        while True:
            slot = add_failed(
                self._header, self._pods, self._heaps, self._pool, pod_class.index,
                as_integers(sort_key), is_retry, refusers, time, self.changes, nominated_row,
                pod.created if pod.initial else col.NONE,
            )  # fmt: skip
            if slot != col.NONE:
                break
            size = 2 * len(self._pods) + 64
            self._pods, self._heaps = padded(self._pods, size), padded(self._heaps, 3, size)
            self._pool = padded(self._pool, 2 * size)
        self._slot_of[pod], self._pod_in[slot] = slot, pod
        self.due = min(self.due, time + FLUSH_AGE if refusers else time)

    def remove(self, pod: Pod) -> None:
        """Forget a pod that has a class. Its slot is freed when a kernel next comes across it."""
        if (slot := self._slot_of.pop(pod, None)) is not None:
            del self._pod_in[slot]
            self._pods[slot, col.CLASS] = col.NONE
            self.untried -= self._pods.item(slot, col.TRIED_AFTER) != self.changes
        pod_class = self.class_of.pop(pod)
        self.cause_of.pop(pod, None)
        if not self.class_of:
            self.hints.events, self.hints.node_changes = 0, []
        pod_class.pods -= 1
        if not pod_class.pods:
            self.equivalence.drop(pod_class)
            if not pod_class.group.classes:
                self.hints.discard(pod_class.group)

    def must_try(self, pod: Pod, nominated_row: int) -> None:
        """Make the pod's next retry a real one, and set the row that it is nominated to."""
        if (slot := self._slot_of.get(pod)) is not None:
            self._pods[slot, col.MUST_TRY] = True
            self._pods[slot, col.NOMINATED_ROW] = nominated_row

    def retry(self, now: int, limit: int, new_pod: tuple[int, ...] = NO_NEW_POD) -> Pod | int:
        """Run `retry_until`. Return the pod that needs a real attempt now, or the other answers."""
        hints, equivalence = self.hints, self.equivalence
        if hints.node_changes:
            hints.judge_node_changes()
        slot, self.busy_until, self.due, self.untried = retry_until(
            self._header, self._pods, self._heaps, self._pool,
            equivalence.classes, equivalence.groups.cells, equivalence.open_rows,
            *equivalence.node_tables(), hints.events, self.changes, self.untried, new_pod,
            now, self.busy_until, limit, self.quiet_since + _STARVING_AFTER,
        )  # fmt: skip
        hints.events = 0
        if slot < 0:
            return slot
        pod = self._pod_in.pop(slot)
        del self._slot_of[pod]
        return pod
