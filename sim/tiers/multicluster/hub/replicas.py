"""The ledger's rows for a hub workload's replicas, which wait before any pod exists."""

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
_UNMADE = Cause("controllers", "not yet made in its cluster", CauseCode.CONTROLLER)


class Replicas:
    """In a member with nodes a pod takes a row over. In any other, the row counts as placed."""

    def __init__(self, store: Store, summary_node: Callable[[str], int]) -> None:
        self._summary_node = summary_node
        self._clock, self._ledger = store.clock, store.ledger
        self._waiting = _NO_ROWS
        self._running = np.zeros((3, 0), np.int64)  # rows, their nodes, and since when
        self._told: tuple[Cause, str] | None = None
        self._workload = ""
        self.latest = NONE
        # These hold for the first rows only: later ones are replacements.
        self.initial, self.recorded_wait = False, UNKNOWN

    @property
    def waiting(self) -> list[int]:
        return list(map(int, self._waiting))

    def keep_waiting(self, count: int, subject: HubObject) -> None:
        """Have this many rows that no member has."""
        ledger, now, more = self._ledger, self._clock.now, count - len(self._waiting)
        self._workload = subject.shapes[0][0].workload
        if more < 0:
            self._end(self._waiting[count:], DELETED)
            self._waiting = self._waiting[:count]
        elif more:
            where = f"{subject.source}: {subject.key}"
            check_count(len(ledger.pod_names) + more, MAX_PODS, "replicas in all copies", where)
            rows = np.arange(more) + len(ledger.pod_names)
            ledger.pods.add_columns(self._shapes(subject, more), now, self.initial)
            if self.recorded_wait != UNKNOWN:
                ledger.recorded_waits.add_columns(rows, self.recorded_wait)
            self.initial, self.recorded_wait = False, UNKNOWN
            ledger.pod_names += [subject.key.name] * more
            self._waiting, self.latest = np.concatenate([self._waiting, rows]), int(rows[-1])
            self._told = None

    def reshape_waiting(self, subject: HubObject) -> None:
        shapes = self._shapes(subject, len(self._waiting)).tolist()
        for row, shape in zip(self.waiting, shapes, strict=True):
            self._ledger.pods.set(row, "shape", shape)

    def report(self) -> None:
        """Members with nodes report their own replicas."""
        ready = self._running.shape[1]
        self._ledger.report(self._clock.now, self._workload, ready, ready + len(self._waiting))

    def tell(self, cause: Cause, message: str) -> None:
        if self._told != (cause, message):
            self._told = (cause, message)
            self._wait(self._waiting, cause, message)

    def hand_over(self, member: Member, count: int) -> None:
        assert member.store is not None
        rows, now = self._take(count), self._clock.now
        self._ledger.handovers.add_columns(now, rows, member.number)
        self._wait(rows, _UNMADE)
        member.store.expected.setdefault(self._workload, deque()).extend(rows.tolist())

    def recall(self, member: Member, count: int) -> None:
        """Withdraw up to this many that the member has made no pod for."""
        assert member.store is not None
        if rows := member.store.expected.get(self._workload):
            self._end(np.array([rows.pop() for _ in range(min(count, len(rows)))]), DELETED)
            if not rows:
                del member.store.expected[self._workload]

    def start(self, counts: Mapping[str, int]) -> None:
        if counts:
            nodes = np.array(self._nodes(counts)).repeat(list(counts.values()))
            rows, now = self._take(len(nodes)), self._clock.now
            self._ledger.bindings.add_columns(now, rows, nodes, NONE)
            started = (rows, nodes, np.full(len(rows), now))
            self._running = np.concatenate([self._running, started], axis=1)

    def end(self, counts: Mapping[str, int], outcome: str, preemptor: int = NONE) -> None:
        """End the latest to start in each of these members."""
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
        self._end(rows, outcome)
        if preemptor != NONE:
            self._ledger.preemptions.add_columns(self._clock.now, preemptor, rows, nodes, since)

    def _shapes(self, subject: HubObject, count: int) -> Ints:
        codes = [self._ledger.shape_codes[shape] for shape, _ in subject.shapes]
        shapes = np.array(codes).repeat([max(1, size) for _, size in subject.shapes])
        return shapes.take(np.arange(count), mode="wrap")

    def _nodes(self, members: Mapping[str, int]) -> list[int]:
        return list(map(self._summary_node, members))

    def _take(self, count: int) -> Ints:
        taken, self._waiting = self._waiting[:count], self._waiting[count:]
        return taken

    def _wait(self, rows: Ints, cause: Cause, message: str = "") -> None:
        ledger, now = self._ledger, self._clock.now
        ledger.waits.add_columns(now, rows, ledger.causes[cause], ledger.messages[message])

    def _end(self, rows: Ints, outcome: str) -> None:
        self._ledger.endings.add_columns(self._clock.now, rows, self._ledger.outcomes[outcome])
