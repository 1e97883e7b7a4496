"""What the hub knows of its members: what was applied, and what their last heartbeats said."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from sim.engine.clock import CONTROLLER
from sim.objects.values.duration import SECOND
from sim.tiers.multicluster.fleet.agent import Agent, Report
from sim.tiers.multicluster.fleet.columns import Members
from sim.tiers.multicluster.fleet.eligibility import Standing, agent_of, standing
from sim.tiers.multicluster.fleet.kinds import MemberCluster
from sim.tiers.multicluster.hub.hub import Hub
from sim.tiers.multicluster.hub.member import Member


@dataclass
class _Entry:
    given: MemberCluster
    applied: int
    joined: int  # heartbeats count from here
    seen: MemberCluster  # `given`, with the last report
    report: Report | None = None
    beat_due: bool = False


class MemberCache:
    def __init__(self, hub: Hub, wake: Callable[[bool], None]) -> None:
        """`wake` is told of a change that may help a placement, or with True of a departure."""
        self._hub, self._clock, self._wake = hub, hub.store.clock, wake
        self._entries: dict[str, _Entry] = {}
        self._agents: dict[str, Agent] = {}
        self._members: Members | None = None
        self._dump_date = 0  # a dump was taken no earlier than its latest heartbeat
        hub.store.watch([MemberCluster], self._applied)
        hub.on_member.append(self._stirred)

    def members(self) -> Members:
        if self._members is None:
            entries = [self._entries[name] for name in sorted(self._entries, reverse=True)]
            self._members = Members([e.seen for e in entries], [*map(self._standing, entries)])
        return self._members

    def _standing(self, entry: _Entry) -> Standing:
        date = self._clock.origin + entry.applied
        if entry.given.metadata.dumped:
            date = max(date, self._dump_date)
        return standing(entry.given, entry.applied, date)

    def _applied(self, old: MemberCluster | None, new: MemberCluster | None) -> None:
        self._members, now = None, self._clock.now
        if new is None:
            assert old
            del self._entries[old.name]
            self._hub.member(old.name).leave()
            self._wake(True)
            return
        if new.metadata.dumped and (agent := agent_of(new)):
            self._dump_date = max(self._dump_date, agent.last_received_heartbeat or 0)
        before = self._entries.get(new.name)
        joined, report = (before.joined, before.report) if before else (now, None)
        entry = self._entries[new.name] = _Entry(new, now, joined, _with(new, report), report)
        usage = new.status.resource_usage
        allocatable, free = usage.allocatable.counted(), usage.available.counted()
        used = {name: max(0, n - free.get(name, n)) for name, n in allocatable.items()}
        self._hub.member(new.name).describe(new.labels, allocatable, used)
        if not before:
            self._clock.at(now, CONTROLLER, self._beat, new.name)
        was = before.seen if before else MemberCluster(metadata=new.metadata)
        was_eligible = before and self._standing(before).until >= now
        became_eligible = not was_eligible and self._standing(entry).until >= now
        if new.leaving or became_eligible or _may_help(was, entry.seen):
            self._wake(new.leaving)

    def _stirred(self, member: Member) -> None:
        """Heartbeats that would say nothing new are left out."""
        entry = self._entries.get(member.name)
        if entry and not entry.beat_due:
            entry.beat_due = True
            now, period = self._clock.now, entry.given.spec.heartbeat_period_seconds * SECOND
            self._clock.at(
                now + period - (now - entry.joined) % period, CONTROLLER, self._beat, member.name
            )

    def _beat(self, name: str) -> None:
        entry, store = self._entries.get(name), self._hub.member(name).store
        if entry is None or store is None:
            return
        entry.beat_due = False
        if name not in self._agents:
            self._agents[name] = Agent(store)
        if (report := self._agents[name].report()) != entry.report:
            entry.report, entry.seen, self._members = report, _with(entry.given, report), None
            self._wake(False)


def _with(member: MemberCluster, report: Report | None) -> MemberCluster:
    if report is None:
        return member
    # A count of a size that is gone must not linger from the manifest.
    kept = {
        name: value
        for name, value in member.status.properties.items()
        if not (name.startswith("kubernetes.azure.com/vm-sizes/") and name.endswith("/count"))
    }
    status = replace(
        member.status, properties=kept | report.properties, resource_usage=report.usage
    )
    return replace(member, status=status)


def _may_help(old: MemberCluster, new: MemberCluster) -> bool:
    was, now = old.status, new.status
    return (
        old.labels != new.labels
        or not set(old.spec.taints) <= set(new.spec.taints)
        or was.properties != now.properties
        or was.resource_usage != now.resource_usage
        or was.namespaces != now.namespaces
    )
