"""Finds the workloads that run the descheduler, and reads from them when it makes its passes."""

from __future__ import annotations

from typing import NamedTuple

from sim.objects.kinds.workloads import CronJob, Deployment, Job
from sim.objects.pods.flags import Program
from sim.objects.values.cron import Schedule
from sim.objects.values.duration import MINUTE, NEVER, SECOND, parse_duration

PROGRAM = Program("descheduler", ("descheduling-interval", "dry-run"))
RUNNING_KINDS = (CronJob, Deployment, Job)
# Without an interval the program ends after a pass, and a kubelet restarts it this often.
_LONGEST_BACKOFF = 5 * MINUTE


class Timing(NamedTuple):
    """When passes are made: at a CronJob's times, or else at once and after every `interval`."""

    interval: int = NEVER
    cron: tuple[str, str] | None = None  # This has a schedule and a time zone.

    def first_from(self, time: int, began: int, origin: int) -> int:
        """Return the first pass from `time` on, for a program that started at `began`."""
        if self.cron:
            date = Schedule(*self.cron).after(origin + time - 1)
            return NEVER if date == NEVER else date - origin
        return min(NEVER, time + (began - time) % self.interval)


HELM_DEFAULT = Timing(2 * MINUTE)


class Installation(NamedTuple):
    """A workload whose pods are the descheduler."""

    title: str
    namespace: str
    config_maps: tuple[str, ...]  # It mounts these. A snapshot does not say which.
    timing: Timing | None  # With None it evicts nothing.

    def mounts(self, namespace: str, name: str) -> bool:
        return namespace == self.namespace and name in (self.config_maps or (name,))


def installation_of(workload: CronJob | Deployment | Job) -> Installation | None:
    """Describe a workload if it runs the descheduler."""
    spec = workload.spec.job_template.spec if isinstance(workload, CronJob) else workload.spec
    pod = spec.template.spec
    flags = PROGRAM.flags_in(pod)
    if flags is None or (isinstance(workload, Job) and workload.metadata.controller):
        return None
    sources = (volume.get("configMap") for volume in pod.get("volumes") or () if volume)
    names = tuple(str(each.get("name")) for each in sources if isinstance(each, dict))
    idle = flags.get("dry-run", "false") not in ("false", "0")
    timing = None if idle else _timing(workload, _interval(flags.get("descheduling-interval", "")))
    title = f"{type(workload).__name__} {workload.key}"
    return Installation(title, workload.namespace, names, timing)


def _timing(workload: CronJob | Deployment | Job, interval: int) -> Timing | None:
    if isinstance(workload, Deployment):
        return Timing(interval or _LONGEST_BACKOFF) if workload.spec.replicas else None
    if workload.spec.suspend or (isinstance(workload, Job) and workload.status.finished):
        return None
    if interval or isinstance(workload, Job):
        return Timing(interval or NEVER)
    return Timing(cron=(workload.spec.schedule, workload.spec.time_zone))


def _interval(text: str) -> int:
    """Read the flag. One that is absent, or that names a variable, gives 0."""
    try:
        interval = parse_duration(text)
    except ValueError:
        return 0
    return interval and max(SECOND, interval)
