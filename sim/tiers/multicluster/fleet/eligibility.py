"""Until when a member may be picked."""

from __future__ import annotations

from typing import NamedTuple

from sim.objects.values.duration import MINUTE, NEVER
from sim.tiers.multicluster.fleet.kinds import AgentStatus, MemberCluster

_PATIENCE = 5 * MINUTE
_CUT_OFF = "cluster is not connected to the fleet: "


class Standing(NamedTuple):
    until: int  # the last time at which it is eligible
    reason: str = ""  # why it is not, after that


def agent_of(member: MemberCluster) -> AgentStatus | None:
    return next((a for a in member.status.agent_status if a.type == "MemberAgent"), None)


def standing(member: MemberCluster, applied: int, date: int) -> Standing:
    """`applied` is the time at which the member was written, and `date` the date of that time."""
    if member.leaving:
        return Standing(-1, "cluster has left the fleet")
    if not member.status.agent_status:
        return Standing(NEVER)
    agent = agent_of(member)
    if agent is None:
        return Standing(-1, _CUT_OFF + "member agent not online yet")
    ends = [Standing(NEVER)]
    if (heartbeat := agent.last_received_heartbeat) is not None:
        left = heartbeat + _PATIENCE - date
        # A dump shows one heartbeat of many: an agent that was alive then stays alive.
        if left < 0 or not member.metadata.dumped:
            ends.append(Standing(applied + left, _CUT_OFF + "no recent heartbeat signals"))
    joined, healthy = agent.condition("Joined"), agent.condition("Healthy")
    if not joined or joined.status != "True":
        ends.append(Standing(-1, _CUT_OFF + "member agent not joined yet"))
    elif not healthy:
        ends.append(Standing(-1, _CUT_OFF + "health condition from member agent is not available"))
    elif healthy.status != "True":
        since = date if healthy.last_transition_time is None else healthy.last_transition_time
        until = applied + since + _PATIENCE - date
        ends.append(Standing(until, _CUT_OFF + "unhealthy for a prolonged period of time"))
    first = min(ends, key=lambda each: max(each.until, -1))
    return first._replace(until=max(first.until, -1))
