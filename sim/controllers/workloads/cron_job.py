"""The CronJob controller, which makes a Job at each time of a schedule.

It follows Kubernetes' `pkg/controller/cronjob/cronjob_controllerv2.go`.
"""

from __future__ import annotations

from sim.controllers.workloads.controller import Controller
from sim.controllers.workloads.job import JobController
from sim.controllers.workloads.owners import Owners
from sim.objects.errors import Remark, RunOnlyWarning
from sim.objects.kinds.workloads import CronJob, CronJobSpec, Job
from sim.objects.meta import RUN_TIME
from sim.objects.values.cron import Schedule
from sim.objects.values.duration import MINUTE, NEVER, SECOND

_SKIPPED = (
    "a CronJob skipped a run, since an earlier Job had not finished, so that work is missing:"
    " check its run time against its schedule"
)
_NO_RUN_TIME = RunOnlyWarning(
    "nothing tells how long this CronJob's Jobs run, so one of them is taken to run at all times;"
    f" give it the annotation {RUN_TIME}, or dump it with its status and its finished Jobs"
)


class CronJobController(Controller[CronJob]):
    """The controller of one CronJob. It deletes each of its Jobs once that has ended."""

    runs_to_completion = True

    def __init__(self, owners: Owners, workload: CronJob) -> None:
        super().__init__(owners, workload)
        self._running: dict[JobController, None] = {}
        self._ended: list[JobController] = []
        self._last_sync = self.store.clock.now
        self._unmet_run: int | None = None  # This is the latest run that has made no Job.

    def update(self, workload: CronJob) -> None:
        super().update(workload)
        self._schedule = Schedule(workload.spec.schedule, workload.spec.time_zone)
        self._next_run = self._run_after(self._last_sync)
        job = workload.job(self.name)
        template = self.read_template(workload)
        limited = job.spec.active_deadline_seconds or template.spec.active_deadline_seconds
        timed = template.run_time != NEVER or RUN_TIME in job.metadata.annotations
        # Jobs that never end would pile up, which they do not in the real cluster.
        self._endless_jobs = not (timed or limited)

    def adopt(self, job: JobController) -> None:
        """Become the parent of a Job."""
        self._running[job], job.on_end = None, self._job_ended
        if job.finished:
            self._job_ended(job)

    def delete(self) -> None:
        super().delete()
        self._remove([*self._running, *self._ended])

    def sync(self) -> None:
        spec = self.object.spec
        now = self._last_sync = self.store.clock.now
        if self._endless_jobs and self._running and not spec.suspend:
            self.store.ledger.warn(_NO_RUN_TIME, self.title)
            self._next_run, self._unmet_run = NEVER, None
        elif self._endless_jobs and self._next_run == NEVER:
            self._next_run = self._run_after(now)
        while self._next_run <= min(now, self.owners.horizon):
            if self._unmet_run is not None and self._running and not spec.suspend:
                self._give_up(_SKIPPED)
            self._unmet_run, self._next_run = self._next_run, self._run_after(self._next_run)
        ended, self._ended = self._ended, []
        self._remove(ended)
        if spec.suspend:
            return
        forbidden = self._running and spec.concurrency_policy == "Forbid"
        if self._unmet_run is not None and not forbidden:
            scheduled, self._unmet_run = self._unmet_run, None
            deadline = spec.starting_deadline_seconds
            if deadline is None or now - scheduled <= deadline * SECOND:
                self._start(spec, scheduled)
            elif ended:
                self._give_up(_SKIPPED)
        if self._next_run <= self.owners.horizon:
            self.sync_at(self._next_run)
        elif self._next_run != NEVER and self.owners.endless and not self.owners.cron_periods:
            text = Remark(
                "a CronJob never ends, so it stops with the last other input; set --until to go on"
            )
            self.store.ledger.warn(text, self.title)

    def _give_up(self, text: str) -> None:
        self.store.ledger.warnings.give_up(text, self.title)

    def _job_ended(self, job: JobController) -> None:
        if job in self._running:
            del self._running[job]
            self._ended.append(job)
            self.owners.enqueue(self)

    def _remove(self, jobs: list[JobController]) -> None:
        for job in jobs:
            if job.pods.controller is job:
                self.store.remove(Job, job.object.key)

    def _run_after(self, time: int) -> int:
        """Return the schedule's first time after `time`, both in the simulation's time."""
        origin = self.store.clock.origin
        due = self._schedule.after(origin + time)
        for start, end in self.owners.cron_periods:
            if due < origin + start:
                due = self._schedule.after(origin + time, origin + start)
            if due <= origin + end:
                break
        return NEVER if due == NEVER else due - origin

    def _start(self, spec: CronJobSpec, time: int) -> None:
        if self._endless_jobs:
            self.store.ledger.warn(_NO_RUN_TIME, self.title)
        if spec.concurrency_policy == "Replace" and self._running:
            self._give_up(
                "a CronJob replaced a Job that had not finished, so that work is lost: "
                "check its run time against its schedule"
            )
            self._remove(list(self._running))
        date = self.store.clock.origin + time
        name = f"{self.name}-{date // MINUTE}"
        if date % MINUTE:
            name += f"-{date // SECOND % 60}"
        self.store.put(self.object.job(name))
