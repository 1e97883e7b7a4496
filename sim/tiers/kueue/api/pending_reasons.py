"""The reasons for which a workload is not admitted."""

from __future__ import annotations

from enum import StrEnum
from typing import NamedTuple


class PendingReason(StrEnum):
    """Why a workload's pods wait. The values are the causes that results group waits by."""

    NO_QUOTA = "waiting for quota"  # This lasts only until the scheduler has run.
    OWN_QUOTA = "waiting for quota: its own"
    COHORT_QUOTA = "waiting for quota: the cohort's"
    BOTH_QUOTAS = "waiting for quota: its own and the cohort's"
    RECLAIMED = "waiting for quota: reclaimed by another queue"
    PREEMPTED = "waiting for quota: preempted in its own queue"
    BEHIND = "waiting for quota: behind another job"
    NO_FLAVOR = "waiting for quota: no flavor suits its pods"
    NO_ROOM = "waiting for room in the topology"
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
    UNCOUNTABLE_CLAIM = "claim cannot be counted"
    INVALID_TOPOLOGY = "topology request is invalid"


# These reasons point to a mistake in the input, so a run that ends with one gets a warning.
MISCONFIGURED = frozenset(
    {
        PendingReason.QUEUE_INACTIVE,
        PendingReason.NO_QUEUE,
        PendingReason.NO_PRIORITY_CLASS,
        PendingReason.NAMESPACE_NOT_SELECTED,
        PendingReason.UNCOUNTABLE_CLAIM,
        PendingReason.INVALID_TOPOLOGY,
    }
)


class Obstacle(NamedTuple):
    """What keeps a workload out of its ClusterQueue, as a code and as a message for `explain`."""

    reason: PendingReason
    message: str
