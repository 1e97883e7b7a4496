"""What the hub knows of its members, from their manifests and their latest heartbeats.

The changes that wake placements follow Fleet's `pkg/scheduler/watchers/membercluster/`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from sim.engine.clock import CONTROLLER
from sim.objects.values.duration import SECOND
from sim.tiers.multicluster.fleet.api.kinds import MemberCluster
from sim.tiers.multicluster.fleet.members.agent import MemberAgent, Report
from sim.tiers.multicluster.fleet.members.columns import Members
from sim.tiers.multicluster.fleet.members.eligibility import Eligibility, agent_of, eligibility_of
from sim.tiers.multicluster.hub.hub import Hub
from sim.tiers.multicluster.hub.member import Member


@dataclass
class _Entry:
    """An entry holds one member's manifest, the time when it was applied, and its latest report."""

    manifest: MemberCluster
    applied: int
    joined: int  # Heartbeat periods are counted from this time.
    seen: MemberCluster  # This is the manifest with the latest report merged in.
    report: Report | None = None
    heartbeat_due: bool = False


class MemberCache:
    """The cache keeps the members up to date, and hands out snapshots of them."""

    def __init__(self, hub: Hub, on_change: Callable[[bool], None]) -> None:
        """Call `on_change` after each change that may help a placement.

        Its argument is True if a member has left or is leaving.
        """
        self._hub, self._clock, self._on_change = hub, hub.store.clock, on_change
        self._entries: dict[str, _Entry] = {}
        self._agents: dict[str, MemberAgent] = {}
        self._members: Members | None = None
        self._dump_date = 0  # A dump is taken to date from the latest heartbeat in it.
        hub.store.watch([MemberCluster], self._member_cluster_changed)
        hub.on_member.append(self._request_heartbeat)

    def members(self) -> Members:
        """Return a snapshot of the members, which is reused until one of them changes."""
        if self._members is None:
            entries = [self._entries[name] for name in sorted(self._entries, reverse=True)]
            objects = [entry.seen for entry in entries]
            self._members = Members(objects, [*map(self._eligibility, entries)])
        return self._members

    def _eligibility(self, entry: _Entry) -> Eligibility:
        date = self._clock.origin + entry.applied
        if entry.manifest.metadata.dumped:
            date = max(date, self._dump_date)
        return eligibility_of(entry.manifest, entry.applied, date)

    def _member_cluster_changed(self, old: MemberCluster | None, new: MemberCluster | None) -> None:
        self._members, now = None, self._clock.now
        if new is None:
            assert old
            del self._entries[old.name]
            self._hub.member(old.name).leave()
            self._on_change(True)
            return
        if new.metadata.dumped and (agent := agent_of(new)):
            self._dump_date = max(self._dump_date, agent.last_received_heartbeat or 0)
        before = self._entries.get(new.name)
        joined, report = (before.joined, before.report) if before else (now, None)
        entry = self._entries[new.name] = _Entry(
            new, now, joined, _with_report(new, report), report
        )
        usage = new.status.resource_usage
        allocatable, free = usage.allocatable.counted(), usage.available.counted()
        used = {name: max(0, n - free.get(name, n)) for name, n in allocatable.items()}
        self._hub.member(new.name).describe(new.labels, allocatable, used)
        if not before:
            self._clock.at(now, CONTROLLER, self._heartbeat, new.name)
        was = before.seen if before else MemberCluster(metadata=new.metadata)
        was_eligible = before and self._eligibility(before).until >= now
        became_eligible = not was_eligible and self._eligibility(entry).until >= now
        if new.leaving or became_eligible or _may_help(was, entry.seen):
            self._on_change(new.leaving)

    def _request_heartbeat(self, member: Member) -> None:
        """Put the member's next heartbeat on the clock, because its nodes or pods changed.

        Heartbeats that could report nothing new are never simulated.
        """
        entry = self._entries.get(member.name)
        if entry and not entry.heartbeat_due:
            entry.heartbeat_due = True
            now, period = self._clock.now, entry.manifest.spec.heartbeat_period_seconds * SECOND
            self._clock.at(
                now + period - (now - entry.joined) % period,
                CONTROLLER,
                self._heartbeat,
                member.name,
            )

    def _heartbeat(self, name: str) -> None:
        entry, store = self._entries.get(name), self._hub.member(name).store
        if entry is None or store is None:
            return
        entry.heartbeat_due = False
        if name not in self._agents:
            self._agents[name] = MemberAgent(store)
        if (report := self._agents[name].report()) != entry.report:
            entry.report, entry.seen = report, _with_report(entry.manifest, report)
            self._members = None
            self._on_change(False)


def _with_report(member: MemberCluster, report: Report | None) -> MemberCluster:
    """Return the member with the properties and resource usage that its agent reported."""
    if report is None:
        return member
    # The manifest may count a VM size that the member no longer has.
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
    """Return whether the change to a member could let a placement pick it."""
    before, after = old.status, new.status
    return (
        old.labels != new.labels
        or not set(old.spec.taints) <= set(new.spec.taints)
        or before.properties != after.properties
        or before.resource_usage != after.resource_usage
        or before.namespaces != after.namespaces
    )
