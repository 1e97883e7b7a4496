"""A slow twin of the scheduling queue, which really makes every attempt."""

from contextlib import contextmanager
from dataclasses import dataclass
from functools import partialmethod
from unittest.mock import patch

from sim.engine.clock import CONTROLLER
from sim.scheduler.fastpath.fused import Fused
from sim.scheduler.framework.shape_plugins import ShapePlugins
from sim.scheduler.queue.scheduling_queue import SchedulingQueue

SECOND = 10**9


@dataclass
class Failed:
    failures: int = 0
    errors: int = 0
    timestamp: int = 0
    number: int = 0
    expiry: int = 0
    refusers: dict = None
    where: str = "unschedulable"


class LiteralQueue(SchedulingQueue):
    """Its flushes run for ever, so it suits only a Simulation that is stepped."""

    def __init__(self, cluster, has_work):
        super().__init__(cluster, has_work)
        self._events_in_flight = []
        self._clock.at(0, CONTROLLER, self._tick)

    def _tick(self, _):
        now = self._clock.now
        for info in self.class_of.values():
            flushed = now % (30 * SECOND) == 0 and now - info.timestamp > 300 * SECOND
            if info.where in ("backoff", "error") or (flushed and info.where == "unschedulable"):
                self._wake(info)
        self._clock.at(now + SECOND, CONTROLLER, self._tick)

    def _wake(self, info):
        if self._clock.now // SECOND > info.expiry:
            info.where = "active"
        elif info.where != "error":
            info.where = "backoff"
        if info.where != "error":
            self._has_work()

    def _wake_if(self, agrees, up_to=None):
        self._events_in_flight.append((agrees, up_to))
        self._wake_among(self.class_of, agrees, up_to)

    def _wake_among(self, pods, agrees, up_to):
        for pod, info in pods.items():
            low_enough = up_to is None or pod.priority <= up_to
            if info.where == "unschedulable" and low_enough:  # noqa: SIM102
                if any(agrees(pod, *refuser) for refuser in info.refusers.items()):
                    self._wake(info)

    def _in(self, where):
        return [(pod, info) for pod, info in self.class_of.items() if info.where == where]

    def next(self):
        key = self._sort_key
        active = [(key(p), p.created, 0, n, p) for p, n in self.sequence_numbers.items()]
        active += [(key(p), i.timestamp, 1, i.number, p) for p, i in self._in("active")]
        backoff = [(i.expiry, key(p), i.timestamp, i.number, p) for p, i in self._in("backoff")]
        self.active.clear()
        self._events_in_flight.clear()
        if not (active or backoff):
            return None
        pod = min(active or backoff)[-1]
        self.sequence_numbers.pop(pod, None)
        if pod in self.class_of:
            self.class_of[pod].where = "in flight"
        if self.sequence_numbers:
            self.active.append(None)
        return pod

    def add(self, pod):
        self.take_out(pod)
        self.sequence_numbers[pod] = self._next_sequence_number()

    def has_more(self):
        return bool(self._in("active") or self._in("backoff"))

    def take_out(self, pod):
        self.sequence_numbers.pop(pod, None)
        self.class_of.pop(pod, None)

    def add_failed(self, diagnosis, cause, cycle_time, ends):
        cycle = diagnosis.cycle
        info = self.class_of.setdefault(cycle.pod, Failed())
        info.refusers = {handle: cycle.states[handle.index] for handle in diagnosis.refusers}
        if info.refusers:
            info.failures, info.errors, info.where = info.failures + 1, 0, "unschedulable"
        else:
            info.errors, info.where = info.errors + 1, "error"
        count = info.errors or info.failures
        backoff = min(self._first_backoff * 2 ** (count - 1), self._longest_backoff)
        info.timestamp, info.expiry = ends, (ends + backoff) // SECOND
        info.number = self._next_sequence_number()
        for event in self._events_in_flight if info.failures > 1 else ():
            self._wake_among({cycle.pod: info}, *event)

    def pod_bound(self, shape, row):
        self._wake_if(
            lambda pod, handle, state: handle.reads >= 2 and handle.wakes(state, shape, True)
        )

    def pod_left(self, shape, row, up_to=None):
        self._wake_if(
            lambda pod, handle, state: handle.reads >= 1 and handle.wakes(state, shape, False),
            up_to,
        )

    def node_changed(self, old, new, row):
        def agrees(pod, handle, state):
            if handle.name != "NodeResourcesFit":
                return handle.hints.wakes_on_node(state, old, new)
            asked = {name: amount for name, amount in pod.shape.requests.items() if amount}
            now, before = new.allocatable if new else {}, old.allocatable if old else {}
            grew = any(now.get(name, 0) > before.get(name, 0) for name in [*asked, "pods"])
            return grew and all(now.get(name, 0) >= amount for name, amount in asked.items())

        self._wake_if(agrees)

    def handle_event(self, event):
        self._wake_if(
            lambda pod, handle, state: (
                event in handle.hints.watches and handle.hints.wakes_on_watches
            )
        )
        with patch.object(self, "class_of", {}):
            super().handle_event(event)

    def _do_nothing(self, *arguments):
        return None

    repeat_failure = check_nomination = catch_up = pod_counts_anew = _do_nothing


@contextmanager
def without_shortcuts():
    """Within the block, a scheduler has the literal queue, and no cached or fused answers."""
    with (
        patch("sim.scheduler.scheduler.SchedulingQueue", LiteralQueue),
        patch.object(ShapePlugins, "__init__", partialmethod(ShapePlugins.__init__, cached=False)),
        patch.object(ShapePlugins, "resized", lambda plugins, pod: None),
        patch.object(Fused, "of", lambda plugins, shape: None),
    ):
        yield
