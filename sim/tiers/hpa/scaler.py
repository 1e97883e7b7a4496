"""Decides the replicas of one workload over time. It touches no store, so it can also forecast."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from sim.engine.traffic import Curve, product
from sim.objects.values.duration import NEVER, SECOND
from sim.tiers.hpa.behavior import SYNC_PERIOD, Damper
from sim.tiers.hpa.goals import Goal
from sim.tiers.hpa.keda import Poller
from sim.tiers.hpa.metrics import Metric, PodGroup, Target, proposal, request_of

_KEDA_HPA_DELAY = 5 * SECOND  # KEDA makes its HPA a moment after its first poll.
_ONE_REPLICA = Metric(("cron", ""), Target.AVERAGE, 1, None)


class Calendar(NamedTuple):
    """The date of time 0, and the times after which traffic and `cron` triggers stand still."""

    origin: int
    traffic_horizon: int
    cron_horizon: int


class Scaler:
    """The state of one HPA or ScaledObject.

    Call `act` at `due`, and `wake` whenever the workload or its pods change. In between, every sync
    and poll would come to the same result as the last, so none is made.
    """

    def __init__(
        self, goal: Goal, curves: Sequence[Curve] | None, calendar: Calendar, now: int
    ) -> None:
        """With None for `curves` there is no traffic, and the metrics ask for no change."""
        self.goal, self._curves, self._calendar = goal, curves, calendar
        self.wanted = 0  # The last sync recommended this many replicas, before any limit.
        self._damper, self._poller = Damper(goal.behavior), Poller(now)
        self._first_poll, self._first_sync = now, now + (_KEDA_HPA_DELAY if goal.activation else 0)
        self._poll_due, self._sync_due = now if goal.activation else NEVER, self._first_sync
        self._last_poll = self._last_sync = -1
        self._usages: dict[tuple[tuple[str, str], Target], float] = {}
        self._resting = 0  # The workload has this many replicas at a factor of 1.
        self._left_at: int | None = None  # The last `act` left this many replicas.
        self._factor, self._factor_until = 1.0, 0
        self._scheduled, self._scheduled_until = 0, 0

    @property
    def due(self) -> int:
        return min(self._poll_due, self._sync_due)

    def follow(self, goal: Goal, now: int) -> None:
        """Take a changed object. What its workload uses stays as it is."""
        self.goal, self._scheduled_until = goal, 0
        self._damper.configure(goal.behavior)
        self.wake(now)

    def wake(self, now: int) -> None:
        """Make the next sync and the next poll due."""
        self._sync_due = min(self._sync_due, self._sync_at(now))
        self._poll_due = min(self._poll_due, self._poll_at(now))

    def act(self, now: int, current: int, pods: Callable[[], list[PodGroup]]) -> int:
        """Make the poll or the sync that is due, and return the replicas that follow from it."""
        goal = self.goal
        if self._left_at is None or (self._curves is None and current != self._left_at):
            self._rest_at(now, current)
        change = self._look_at_the_time(now)
        if goal.paused or goal.pinned is not None:
            self._poll_due = self._sync_due = NEVER
            replicas = self.wanted = current if goal.pinned is None else goal.pinned
        elif self._poll_due <= now:
            self._last_poll = now
            replicas, idle_from = self._poll(now, current, pods())
            self._poll_due = self._poll_at(min(change, idle_from))
        else:
            self._last_sync = now
            replicas = self._sync(now, current, pods())
            held_back = replicas != min(max(self.wanted, goal.least), goal.most)
            expiry = self._damper.next_expiry(now) if held_back else NEVER
            self._sync_due = self._sync_at(min(change, expiry))
        if replicas != current:
            self.wake(now)
        self._left_at = replicas
        return replicas

    def forecast(self, replicas: int) -> Iterator[tuple[int, int]]:
        """Yield the time and the result of each change, if every pod were ready at once."""

        def pods() -> list[PodGroup]:
            return [PodGroup(None, replicas)]

        while (now := self.due) != NEVER:
            before, replicas = replicas, self.act(now, replicas, pods)
            if replicas != before:
                yield now, replicas

    def _rest_at(self, now: int, current: int) -> None:
        goal = self.goal
        idle = not current and (not goal.activation or goal.activation.may_idle)
        self._resting = self.wanted = 0 if idle else min(max(current, goal.least), goal.most)
        self._damper.restart(now, current)

    def _look_at_the_time(self, now: int) -> int:
        """Bring traffic and `cron` triggers up to date, and return when they next change."""
        origin, traffic_horizon, cron_horizon = self._calendar
        if now >= self._factor_until:
            self._factor, self._factor_until = product(self._curves or (), now, traffic_horizon)
        if now >= self._scheduled_until:
            self._scheduled_until = NEVER
            if activation := self.goal.activation:
                self._scheduled, date = activation.scheduled(origin + min(now, cron_horizon))
                if date != NEVER and date - origin <= cron_horizon:
                    self._scheduled_until = date - origin
        return min(self._factor_until, self._scheduled_until)

    def _poll(self, now: int, current: int, pods: list[PodGroup]) -> tuple[int, int]:
        goal = self.goal
        assert goal.activation is not None
        active = bool(self._scheduled) or any(
            self._resting if self._curves is None else self._usage(metric, pods)
            for metric in goal.metrics
            if not metric.is_of_pods
        )
        return self._poller.poll(now, goal.activation, active, current, goal.least)

    def _sync(self, now: int, current: int, pods: list[PodGroup]) -> int:
        goal, damper = self.goal, self._damper
        damper.begin_sync(now)
        if not current:
            self.wanted = 0
            return 0
        replicas = current
        # Usage is fixed at the first sync, even if that goes straight to a bound.
        recommendation = self._recommendation(current, pods)
        self.wanted = current if recommendation is None else recommendation
        if recommendation is not None and goal.least <= current <= goal.most:
            replicas = damper.damped(now, current, recommendation)
        replicas = min(max(replicas, goal.least), goal.most)
        if replicas != current:
            damper.changed(now, replicas - current)
        return replicas

    def _recommendation(self, current: int, pods: list[PodGroup]) -> int | None:
        """Return the largest proposal. If a metric cannot be read, it may not be a decrease."""
        goal, tolerance = self.goal, self._damper.tolerance
        proposals: list[int | None] = [
            self._resting
            if self._curves is None
            else proposal(metric, self._usage(metric, pods), pods, current, tolerance)
            for metric in goal.metrics
        ]
        if goal.activation and goal.activation.crons:
            replicas = [PodGroup(None, current)]
            proposals.append(proposal(_ONE_REPLICA, self._scheduled, replicas, current, tolerance))
        largest = max((each for each in proposals if each is not None), default=None)
        return None if None in proposals and (largest or 0) < current else largest

    def _usage(self, metric: Metric, pods: list[PodGroup]) -> float:
        """Return what all pods use together. The first reading fixes it for a factor of 1."""
        key = (metric.name, metric.kind)
        if key not in self._usages:
            each = 1
            if metric.kind is Target.UTILIZATION:
                each = request_of(pods[0].shape, metric.name) if pods else 0
                if not each:
                    return 0.0
            if metric.reading is None:
                self._usages[key] = metric.target * each * self._resting
            else:
                replicas = self.goal.measured_replicas or self._resting
                if metric.kind is not Target.AVERAGE:
                    replicas = max(1, replicas - _unready_in_dump(pods))
                self._usages[key] = metric.reading * each * replicas
        return self._usages[key] * self._factor

    def _sync_at(self, time: int) -> int:
        return _tick(self._first_sync, SYNC_PERIOD, max(time, self._last_sync + 1))

    def _poll_at(self, time: int) -> int:
        if not (activation := self.goal.activation):
            return NEVER
        return _tick(self._first_poll, activation.interval, max(time, self._last_poll + 1))


def _tick(first: int, period: int, time: int) -> int:
    """Return the first tick of a timer that is not before `time`."""
    return NEVER if time == NEVER else max(first, time + (first - time) % period)


def _unready_in_dump(pods: list[PodGroup]) -> int:
    """Count the pods that had no part in the averages of a dumped status."""
    return sum(each.unready for each in pods if each.shape and each.shape.template.dumped)
