"""What KEDA does itself: it polls the triggers, and moves a workload to and from zero."""

from __future__ import annotations

from typing import NamedTuple

from sim.objects.values.cron import Schedule
from sim.objects.values.duration import NEVER, SECOND
from sim.tiers.hpa.kinds import ScaledObjectSpec


class CronTrigger(NamedTuple):
    """A trigger that asks for `replicas` from each `start` until the next `end`."""

    start: Schedule
    end: Schedule
    replicas: int


class Activation(NamedTuple):
    """The part of a ScaledObject that its HPA knows nothing of."""

    spec: ScaledObjectSpec
    crons: tuple[CronTrigger, ...]

    @property
    def interval(self) -> int:
        return self.spec.polling_interval * SECOND

    @property
    def may_idle(self) -> bool:
        """Whether the workload goes to zero while no trigger is active."""
        spec = self.spec
        allowed = spec.idle_replica_count == 0 or not spec.min_replica_count
        return allowed and not all(each.is_resource for each in spec.triggers)

    def scheduled(self, date: int) -> tuple[int, int]:
        """Return the most replicas that an active `cron` asks for, and when that may change."""
        replicas, change = 0, NEVER
        for cron in self.crons:
            start, end = cron.start.after(date), cron.end.after(date)
            change = min(change, start, end)
            if end < start:
                replicas = max(replicas, cron.replicas, 1)
        return replicas, change


class Poller:
    """The memory of one ScaledObject's polls. Those that are slept through repeat the last one."""

    def __init__(self, created: int) -> None:
        self._created = created
        self._was_active = False
        self._last_active: int | None = None

    def poll(
        self, now: int, activation: Activation, active: bool, current: int, least: int
    ) -> tuple[int, int]:
        """Return the replicas after a poll, and when another could change them by time alone."""
        spec = activation.spec
        if self._was_active:
            self._last_active = now - activation.interval
        self._was_active = active
        if active or not activation.may_idle:
            return current or least, NEVER
        if self._last_active is None:
            idle_from = self._created + spec.initial_cooldown_period * SECOND
        else:
            idle_from = self._last_active + spec.cooldown_period * SECOND + 1
        return (current, idle_from) if current and now < idle_from else (0, NEVER)
