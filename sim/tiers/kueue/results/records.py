"""What the ledger keeps of Kueue's jobs and quotas. It is also part of the saved format."""

from __future__ import annotations

import msgspec

from sim.objects.values.duration import NEVER

# The gauges of these dimensions have keys `ClusterQueue/flavor`, and the nominal quota as capacity.
QUOTA, LENT = "quota", "quota lent"
# This gauge has the weighted share in millionths, by ClusterQueue and root cohort.
FAIR_SHARE = "fair share"


class JobRecord(msgspec.Struct, array_like=True, gc=False):
    """The history of one Workload, which is filled in as things happen.

    Times are in nanoseconds, and are NEVER for what has not happened.
    """

    name: str  # It has the form `Kind/namespace/name`.
    queue: str
    pods: int
    submitted: int
    labels: dict[str, str]  # These are the labels that `labelKeysToCopy` copied.
    initial: bool = False  # An initial job held quota from the start, so its wait is unknown.
    priority: int = 0
    cluster_queue: str = ""
    flavors: tuple[str, ...] = ()  # These are the flavors of its last admission.
    admitted: int = NEVER  # This is the time of its first admission.
    running: int = NEVER  # All its pods were first ready at this time.
    starting: int = NEVER  # That came this long after the admission before it.
    ended: int = NEVER
    finished: bool = False
    evictions: int = 0
    timeouts: int = 0  # These are the evictions by waitForPodsReady.
    work_lost: int = 0  # This is summed over its pods.
    reason: str = ""  # This says why it still waits, if it does.


class JobRecords(msgspec.Struct, frozen=True):
    """The jobs that Kueue manages, as a result keeps them."""

    rows: list[JobRecord] = []
