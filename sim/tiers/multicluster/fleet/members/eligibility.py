"""Whether a member is connected and healthy, so that it may be picked.

It follows Fleet's `pkg/scheduler/clustereligibilitychecker/checker.go`.
"""

from __future__ import annotations

from typing import NamedTuple

from sim.objects.values.duration import MINUTE, NEVER
from sim.tiers.multicluster.fleet.api.kinds import AgentStatus, MemberCluster

_TIMEOUT = 5 * MINUTE
_NOT_CONNECTED = "cluster is not connected to the fleet: "


class Eligibility(NamedTuple):
    """A member is eligible up to and including the time `until`. After that, `reason` applies."""

    until: int  # This is -1 if the member is never eligible.
    reason: str = ""


def agent_of(member: MemberCluster) -> AgentStatus | None:
    """Return the status of the member agent, if the member has one."""
    return next((a for a in member.status.agent_status if a.type == "MemberAgent"), None)


def eligibility_of(member: MemberCluster, applied: int, date: int) -> Eligibility:
    """Work out until when a member is eligible.

    `applied` is the simulated time at which the member was applied. `date` is the calendar date
    of that moment, with which the timestamps in its status are compared.
    """
    if member.leaving:
        return Eligibility(-1, "cluster has left the fleet")
    if not member.status.agent_status:
        return Eligibility(NEVER)
    agent = agent_of(member)
    if agent is None:
        return Eligibility(-1, _NOT_CONNECTED + "member agent not online yet")
    ends = [Eligibility(NEVER)]
    if (heartbeat := agent.last_received_heartbeat) is not None:
        time_left = heartbeat + _TIMEOUT - date
        # A dump shows only the latest heartbeat, so an agent that was alive then stays alive.
        if time_left < 0 or not member.metadata.dumped:
            ends.append(
                Eligibility(applied + time_left, _NOT_CONNECTED + "no recent heartbeat signals")
            )
    joined, healthy = agent.condition("Joined"), agent.condition("Healthy")
    if not joined or joined.status != "True":
        ends.append(Eligibility(-1, _NOT_CONNECTED + "member agent not joined yet"))
    elif not healthy:
        ends.append(
            Eligibility(-1, _NOT_CONNECTED + "health condition from member agent is not available")
        )
    elif healthy.status != "True":
        since = date if healthy.last_transition_time is None else healthy.last_transition_time
        until = applied + since + _TIMEOUT - date
        ends.append(Eligibility(until, _NOT_CONNECTED + "unhealthy for a prolonged period of time"))
    earliest = min(ends, key=lambda end: max(end.until, -1))
    return earliest._replace(until=max(earliest.until, -1))
