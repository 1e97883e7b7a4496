"""Sets how much input is accepted. Each limit is listed in docs/limits.md."""

from __future__ import annotations

from sim.objects.errors import InputError
from sim.objects.kinds import workloads

MAX_FILE_BYTES = 2 * 2**30  # This also holds for a gzipped file or an archive once it is unpacked.
MAX_GZIP_RATIO = 500  # Real dumps pack 20 to 100 times, and one repeated byte 1,000 times.
MAX_ARCHIVE_FILES = 200_000
MAX_WORKBOOK_CELLS = 20_000_000
MAX_KUSTOMIZE_SECONDS = 120
MAX_DEPTH = 100
MAX_ALIASED_VALUES = 1_000_000
MAX_NODES = 100_000
MAX_REPLICAS = workloads.MAX_REPLICAS  # This also limits the pods of one job.
MAX_PODS = 20_000_000  # This counts the pods of all tables and generators in one run.
MAX_CRON_RUNS = 5_000_000  # This counts the scheduled runs of all CronJobs in one run.
MAX_FAILURES = 1_000_000  # This is the number expected from one randomFailures event.
MAX_LOAD = 10_000


def check_count(count: float, limit: int, what: str, where: object) -> None:
    """Raise InputError if there are more of `what` than the limit allows."""
    if count > limit:
        raise InputError(f"{where}: {count:,.0f} {what} is more than the limit of {limit:,}")
