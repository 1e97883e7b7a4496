"""Learns the run times of a dump's Jobs and CronJobs from the runs that it shows to be over."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from statistics import median_high
from typing import Any

from sim.inputs.documents.dumps import Key, key_of, owner_of
from sim.inputs.documents.manifests import cluster_of, is_core, metadata, namespace_of, section
from sim.inputs.documents.patches import patched
from sim.inputs.scenario.values import as_list
from sim.objects.decoding import Document
from sim.objects.errors import InputError
from sim.objects.kinds.workloads import CronJob, Job, JobSpec
from sim.objects.meta import RUN_TIME, qualified
from sim.objects.values.cron import Schedule
from sim.objects.values.duration import SECOND, Timestamp


def with_run_times(documents: list[Document]) -> list[Document]:
    """Annotate each Job and CronJob that states no run time with the one that the dump shows."""
    batch = [d for d in documents if d.kind in ("Job", "CronJob") and d.group == "batch"]
    if not any(each.data.get("status") or owner_of(each) for each in batch):
        return documents
    evidence, learned = _Evidence(documents), {}
    for document in batch:
        with contextlib.suppress(InputError):  # It is refused later, with the name of the field.
            evidence.add(document)
    for document, typed in evidence.unstated:
        if text := evidence.run_time(document, typed):
            patch = {"metadata": {"annotations": {RUN_TIME: text}}}
            learned[id(document)] = patched(document, patch)
    return [learned.get(id(each), each) for each in documents]


class _Evidence:
    """The lengths of past runs, in nanoseconds, by Job and by family of Jobs."""

    def __init__(self, documents: list[Document]) -> None:
        self.unstated: list[tuple[Document, Job | CronJob]] = []  # These need a run time.
        self._cron_jobs: dict[Key, CronJob] = {}
        self._of_pods: defaultdict[Key, list[int]] = defaultdict(list)
        self._of_jobs: defaultdict[Key, list[int]] = defaultdict(list)
        dates = [metadata(each.data).get("creationTimestamp") for each in documents]
        self._now = max(filter(None, map(_time, dates)), default=0)
        for pod in documents:
            if is_core(pod, "Pod") and (length := _pod_run(pod)) and (owner := owner_of(pod)):
                self._of_pods[owner].append(length)

    def add(self, document: Document) -> None:
        typed = (Job if document.kind == "Job" else CronJob).read(document)
        key, family = key_of(document), _family(document)
        if isinstance(typed, CronJob):
            self._cron_jobs[key] = typed
        else:
            status = typed.status
            if family != key:
                self._of_pods[family] += self._of_pods[key]
            if status.start_time is not None and status.completion_time is not None:
                rounds = _rounds(typed.spec, typed.spec.completions)
                self._of_jobs[family].append((status.completion_time - status.start_time) // rounds)
            if status.finished:
                return
        if not _stated(typed):
            self.unstated.append((document, typed))

    def run_time(self, document: Document, typed: Job | CronJob) -> str | None:
        """Take the best evidence. Pods come first, since a Job's dates include its pods' waits."""
        key, family = key_of(document), _family(document)
        cron_job = self._cron_jobs.get(family)
        if cron_job and (stated := _stated(cron_job)):
            return stated
        lengths = self._of_pods[key] or self._of_pods[family] or self._of_jobs[family]
        length = median_high(lengths) if lengths else None
        if length is None and cron_job:
            length = _last_run(cron_job)
        if length is None and isinstance(typed, Job):
            length = _pace(typed, self._now)
        # Dates have whole seconds, so a run of no length took under one.
        return None if length is None or length < 0 else f"{max(1, length // SECOND)}s"


def _family(document: Document) -> Key:
    """Identify the Jobs that are runs of one thing: by their owner, or by their `generateName`."""
    if document.kind == "Job":
        if (owner := owner_of(document)) and owner[0] == "CronJob":
            return owner
        if prefix := metadata(document.data).get("generateName"):
            name = qualified(cluster_of(document), str(prefix))
            return "generateName", namespace_of(document), name
    return key_of(document)


def _stated(typed: Job | CronJob) -> str | None:
    job = typed.job(typed.name) if isinstance(typed, CronJob) else typed
    return (job.metadata.annotations | job.spec.template.metadata.annotations).get(RUN_TIME)


def _rounds(spec: JobSpec, pods: int | None) -> int:
    """Count how many pods run one after another while a Job runs so many in all."""
    return -(-(pods or 1) // (spec.parallelism or 1))


def _time(value: Any) -> int | None:
    try:
        return Timestamp.parse(value) if value else None
    except ValueError:
        return None


def _pod_run(pod: Document) -> int | None:
    """Return for how long a pod that succeeded held its node."""
    status = section(pod.data, "status")
    if status.get("phase") != "Succeeded" or not (start := _time(status.get("startTime"))):
        return None
    states = [section(c, "state", "terminated") for c in as_list(status.get("containerStatuses"))]
    ends = [end for state in states if (end := _time(state.get("finishedAt")))]
    return max(SECOND, max(ends) - start) if ends else None


def _last_run(cron_job: CronJob) -> int | None:
    """Work out the last successful run from the status, which tells only when it ended."""
    spec, status = cron_job.spec, cron_job.status
    start: int | None = status.last_schedule_time
    if start is None or (end := status.last_successful_time) is None:
        return None
    schedule = Schedule(spec.schedule, spec.time_zone)
    if spec.suspend and end > schedule.after(start):  # Somebody may have run it by hand since.
        return None
    for _ in status.active:  # The latest runs are those that are not over.
        start = start and schedule.before(start)
    if start and start > end:  # The runs since have failed.
        start = schedule.before(end + 1)
    job = spec.job_template.spec
    return (end - start) // _rounds(job, job.completions) if start else None


def _pace(job: Job, now: int) -> int | None:
    """Work out a run time from how many of a running Job's pods have succeeded so far."""
    status = job.status
    if not status.succeeded or status.start_time is None or now <= status.start_time:
        return None
    return (now - status.start_time) // _rounds(job.spec, status.succeeded)
