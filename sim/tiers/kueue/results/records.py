"""What the ledger keeps of a job that waited for quota. It is part of the saved format too."""

from __future__ import annotations

import msgspec

from sim.objects.values.duration import NEVER

# Dimensions of gauges, whose keys are `ClusterQueue/flavor`. The capacity is the nominal quota.
QUOTA, LENT = "quota", "quota lent"
FAIR_SHARE = "fair share"  # by ClusterQueue and root cohort: the weighted share, in millionths


class JobRecord(msgspec.Struct, array_like=True, gc=False):
    """Filled in as things happen. Times are nanoseconds, and NEVER for what has not happened."""

    name: str  # Kind/namespace/name
    queue: str
    pods: int
    submitted: int
    labels: dict[str, str]  # those that were copied
    initial: bool = False  # it held its quota from the start, so its wait is not known
    priority: int = 0
    cluster_queue: str = ""
    flavors: tuple[str, ...] = ()  # of its last admission
    admitted: int = NEVER  # for the first time
    running: int = NEVER  # when all its pods were first ready
    starting: int = NEVER  # how long that took from the admission before
    ended: int = NEVER
    finished: bool = False
    evictions: int = 0
    timeouts: int = 0  # the evictions by waitForPodsReady
    work_lost: int = 0  # summed over its pods
    reason: str = ""  # why it waits, if it does


class JobRecords(msgspec.Struct, frozen=True):
    """The jobs that Kueue manages, as a result keeps them."""

    rows: list[JobRecord] = []
