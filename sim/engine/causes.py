"""Why a pod waits: a text for people, and a code for programs."""

from __future__ import annotations

from enum import StrEnum, auto
from typing import NamedTuple


class CauseCode(StrEnum):
    """The kind of a cause. Code branches on this, and never on a cause's text."""

    SCHEDULING = auto()  # The pod is in the active queue, in a cycle, or being bound.
    NEVER_REFUSED = auto()  # The run ended, or the pod did, before any tier refused it.
    REFUSED = auto()  # A scheduler tried the pod, and did not place it.
    PREEMPTING = auto()  # The pod has a nominated node, where victims are still leaving.
    NODE = auto()  # An autoscaler has ordered a node for the pod, and it is starting up.
    VOLUME = auto()  # The pod's volume can be reached only from nodes that are down or gone.
    HELD = auto()  # A PreEnqueue or Permit plugin holds the pod.
    NO_SCHEDULER = auto()  # No scheduler has the pod's schedulerName.
    ADMISSION = auto()  # The pod's job waits to be admitted.
    QUOTA = auto()  # A ResourceQuota keeps the pod from being made.
    PLACEMENT = auto()  # The pod's workload waits for a hub to choose clusters.
    CONTROLLER = auto()  # No controller has made the pod yet.


class Cause(NamedTuple):
    """Why a pod is waiting."""

    tier: str
    text: str  # These are a few words to group by, such as `Insufficient cpu`.
    code: CauseCode


SCHEDULING = Cause("scheduler", "scheduling", CauseCode.SCHEDULING)
PREEMPTING = Cause("scheduler", "waiting for victims to leave", CauseCode.PREEMPTING)
NEVER_REFUSED = Cause("scheduler", "still being scheduled", CauseCode.NEVER_REFUSED)
