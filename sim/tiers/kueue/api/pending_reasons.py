"""The reasons for which a workload is not admitted."""

from __future__ import annotations

from enum import StrEnum
from typing import NamedTuple


class PendingReason(StrEnum):
    """Why a workload's pods wait. The values are the causes that results group waits by."""

    NO_QUOTA = "waiting for quota"
    PARTLY_ADMITTED = "admitted in part"
    NO_WORKLOAD = "no Workload"
    DEACTIVATED = "deactivated"
    BACKING_OFF = "backing off"
    EVICTION_LOOP = "admit-and-evict loop"
    QUEUE_STOPPED = "queue is stopped"
    QUEUE_INACTIVE = "queue is inactive"
    NO_QUEUE = "no such queue"
    NO_PRIORITY_CLASS = "no such priority class"
    NAMESPACE_NOT_SELECTED = "namespace is not selected"


# These reasons point to a mistake in the input, so a run that ends with one gets a warning.
MISCONFIGURED = frozenset(
    {
        PendingReason.QUEUE_INACTIVE,
        PendingReason.NO_QUEUE,
        PendingReason.NO_PRIORITY_CLASS,
        PendingReason.NAMESPACE_NOT_SELECTED,
    }
)


class Obstacle(NamedTuple):
    """What keeps a workload out of its ClusterQueue, as a code and as a message for `explain`."""

    reason: PendingReason
    message: str
