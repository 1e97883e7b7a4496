"""The ledger's rows for the replicas of a hub's workload, which wait before any pod exists."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping

import numpy as np

from sim.engine.api.store import Store
from sim.engine.causes import Cause, CauseCode
from sim.engine.ledger import DELETED, NONE
from sim.engine.limits import MAX_PODS, check_count
from sim.engine.rows import UNKNOWN
from sim.tiers.multicluster.hub.member import Member
from sim.tiers.multicluster.hub.objects import HubObject
from sim.util.arrays import Ints

_NO_ROWS = np.zeros(0, np.int64)
_NOT_YET_MADE = Cause("controllers", "not yet made in its cluster", CauseCode.CONTROLLER)


class ReplicaRows:
    """This keeps a row in the ledger's table of pods for each replica of one workload.

    A row waits until the replica is given to a member. In a member with nodes, a pod then takes
    the row over. In any other member, the row counts as bound at once.
    """

    def __init__(self, store: Store, summary_node: Callable[[str], int]) -> None:
        self._summary_node = summary_node
        self._clock, self._ledger = store.clock, store.ledger
        self._waiting = _NO_ROWS
        # Each column holds a running replica's row in the ledger, its node and its start time.
        self._running = np.zeros((3, 0), np.int64)
        self._recorded_cause: tuple[Cause, str] | None = None
        self._workload = ""
        self.latest = NONE  # This is the row of the newest replica.
        # These apply only to the first rows that are made, since later ones are replacements.
        self.initial, self.recorded_wait = False, UNKNOWN

    @property
    def waiting(self) -> list[int]:
        """These are the rows that no member has been given."""
        return list(map(int, self._waiting))

    def keep_waiting(self, count: int, subject: HubObject) -> None:
        """Add or end waiting rows until there are exactly `count`."""
        ledger, now, more = self._ledger, self._clock.now, count - len(self._waiting)
        self._workload = subject.shapes[0][0].workload
        if more < 0:
            self._write_endings(self._waiting[count:], DELETED)
            self._waiting = self._waiting[:count]
        elif more:
            if self.latest == NONE and subject.completions is not None:
                _, kind, namespace, name = subject.key
                ledger.add_job(now, namespace, name, kind, on_hub=True)
            where = f"{subject.source}: {subject.key}"
            check_count(len(ledger.pod_names) + more, MAX_PODS, "replicas in all copies", where)
            rows = np.arange(more) + len(ledger.pod_names)
            ledger.pods.add_columns(self._shapes(subject, more), now, self.initial)
            if self.recorded_wait != UNKNOWN:
                ledger.recorded_waits.add_columns(rows, self.recorded_wait)
            self.initial, self.recorded_wait = False, UNKNOWN
            ledger.pod_names += [subject.key.name] * more
            self._waiting, self.latest = np.concatenate([self._waiting, rows]), int(rows[-1])
            self._recorded_cause = None

    def reshape_waiting(self, subject: HubObject) -> None:
        """Give the waiting rows the shapes of a new version of the workload."""
        shapes = self._shapes(subject, len(self._waiting)).tolist()
        for row, shape in zip(self.waiting, shapes, strict=True):
            self._ledger.pods.set(row, "shape", shape)

    def report(self) -> None:
        """Record the workload's availability, apart from the members with nodes.

        Those members report their own replicas.
        """
        ready = self._running.shape[1]
        self._ledger.report(self._clock.now, self._workload, ready, ready + len(self._waiting))

    def record_wait(self, cause: Cause, message: str) -> None:
        """Record why the waiting rows wait, unless that is already recorded."""
        if self._recorded_cause != (cause, message):
            self._recorded_cause = (cause, message)
            self._write_waits(self._waiting, cause, message)

    def hand_over(self, member: Member, count: int) -> None:
        """Pass waiting rows to a member with nodes, whose next pods of the workload take them."""
        assert member.store is not None
        rows, now = self._take(count), self._clock.now
        self._ledger.handovers.add_columns(now, rows, member.number)
        self._write_waits(rows, _NOT_YET_MADE)
        member.store.expected.setdefault(self._workload, deque()).extend(rows.tolist())

    def remove_pod_keeping_wait(self, member: Member, count: int) -> None:
        """End up to `count` rows that were handed to the member and have no pod yet."""
        assert member.store is not None
        if rows := member.store.expected.get(self._workload):
            self._write_endings(
                np.array([rows.pop() for _ in range(min(count, len(rows)))]), DELETED
            )
            if not rows:
                del member.store.expected[self._workload]

    def start(self, counts: Mapping[str, int]) -> None:
        """Bind this many waiting rows in each of these members without nodes."""
        if counts:
            nodes = np.array(self._nodes(counts)).repeat(list(counts.values()))
            rows, now = self._take(len(nodes)), self._clock.now
            self._ledger.bindings.add_columns(now, rows, nodes, NONE)
            started = (rows, nodes, np.full(len(rows), now))
            self._running = np.concatenate([self._running, started], axis=1)

    def end(self, counts: Mapping[str, int], outcome: str, preemptor: int = NONE) -> None:
        """End this many replicas in each of these members without nodes, the newest first."""
        if not counts:
            return
        order = np.argsort(self._running[1], kind="stable")
        stops = np.searchsorted(self._running[1][order], self._nodes(counts), side="right")
        ended = np.concatenate(
            [
                order[stop - n : stop]
                for stop, n in zip(stops.tolist(), counts.values(), strict=True)
            ]
        )
        rows, nodes, since = self._running[:, ended]
        self._running = np.delete(self._running, ended, axis=1)
        self._write_endings(rows, outcome)
        if preemptor != NONE:
            self._ledger.preemptions.add_columns(self._clock.now, preemptor, rows, nodes, since)

    def _shapes(self, subject: HubObject, count: int) -> Ints:
        """Return the shape codes for `count` replicas, going round the workload's shapes."""
        codes = [self._ledger.shape_codes[shape] for shape, _ in subject.shapes]
        if len(codes) == 1:
            return np.full(count, codes[0])
        shapes = np.array(codes).repeat([max(1, size) for _, size in subject.shapes])
        return shapes.take(np.arange(count), mode="wrap")

    def _nodes(self, members: Mapping[str, int]) -> list[int]:
        return list(map(self._summary_node, members))

    def _take(self, count: int) -> Ints:
        taken, self._waiting = self._waiting[:count], self._waiting[count:]
        return taken

    def _write_waits(self, rows: Ints, cause: Cause, message: str = "") -> None:
        ledger, now = self._ledger, self._clock.now
        ledger.waits.add_columns(now, rows, ledger.causes[cause], ledger.messages[message])

    def _write_endings(self, rows: Ints, outcome: str) -> None:
        self._ledger.endings.add_columns(self._clock.now, rows, self._ledger.outcomes[outcome])
