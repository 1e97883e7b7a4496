"""Job: pods that run to completion, and are replaced after a delay when they are disrupted."""

from __future__ import annotations

import dataclasses
import heapq
from collections.abc import Callable

from sim.controllers.workloads.owners import Controller, Owners, with_labels
from sim.engine.api.admission_hook import RECALLED, AdmissionRequest, Answer
from sim.engine.api.job_sets import pod_set_of
from sim.engine.ledger import DELETED, EVICTED, FINISHED, PREEMPTED
from sim.objects.kinds.workloads import Job, JobSpec
from sim.objects.meta import ALL_AT_ONCE, QUEUE
from sim.objects.pods.pod import Gang, Pod
from sim.objects.pods.templates import run_time_of
from sim.objects.validation.unmodelled import NO_RUN_TIME, job_warnings
from sim.objects.values.duration import MINUTE, NEVER, SECOND

_INDEX = "batch.kubernetes.io/job-completion-index"
_FOLLOWS = "kueue.x-k8s.io/job-completions-equal-parallelism"
_FIRST_DELAY, _LONGEST_DELAY = 10 * SECOND, 10 * MINUTE


class JobController(Controller[Job]):
    runs_to_completion = True

    def __init__(self, owners: Owners, workload: Job) -> None:
        super().__init__(owners, workload)
        status = workload.status
        self.finished, self._complete = status.finished, False
        self._succeeded, self._failed = status.succeeded, status.failed
        self._done_indexes = _indexes(status.completed_indexes)
        self._next_index = 0
        self._retry_indexes: list[int] = []
        self._counted: set[Pod] = set()  # terminating pods whose end is already accounted for
        self._failures_in_a_row = self._not_before = 0
        self._started: int | None = None
        if status.start_time is not None:
            self._started = status.start_time - self.store.clock.origin
        self._gang: Gang | None = None
        self._admission_request: AdmissionRequest | None = None
        self._news = True  # the object has changed since the gate last saw it
        self.on_end: Callable[[JobController], None] = lambda job: None  # finished or deleted

    def update(self, workload: Job) -> None:
        super().update(workload)
        labels = {"job-name": self.name, "batch.kubernetes.io/job-name": self.name}
        if queue := workload.metadata.labels.get(QUEUE):
            labels[QUEUE] = queue
        template = with_labels(self.read_template(workload), labels)
        parent = workload.metadata.controller
        if parent and parent.kind == "CronJob":
            template = dataclasses.replace(
                template, workload=f"cronjob/{self.namespace}/{parent.name}"
            )
        self._template, self._news = template, True
        self._run_time = template.run_time_or(
            run_time_of(workload.metadata.annotations, self.title)
        )

    def sync(self) -> None:
        if not self._adopted:
            self._adopt()
        if self._news and not self.finished:
            self._ask()
        spec: JobSpec = self.object.spec
        now, owned, admission_request, gate = (
            self.store.clock.now,
            self.pods,
            self._admission_request,
            self.store.admission_hook,
        )
        if admission_request.granted is None if admission_request else spec.suspend:
            self._started = None
        elif self._started is None:
            self._started = now
        if not self.finished:
            self._check_end(spec)
        if self.finished:
            self._release()
        admission_request = self._admission_request
        wanted = (
            0 if self.finished or (spec.suspend and not admission_request) else self._wanted(spec)
        )
        if len(owned.active) > wanted:
            least_done = sorted(owned.active, key=lambda pod: (pod.ready, -pod.started))
            for pod in least_done[: len(owned.active) - wanted]:
                self._stop(pod)
        missing = wanted - len(owned.active)
        if admission_request:
            for pod in gate.withdraw(admission_request, [missing]):
                heapq.heappush(self._retry_indexes, _index(pod))
            missing -= len(admission_request.waiting[0])
            gate.shrink(admission_request, 0, wanted)
        if self._waits_for_the_end(spec):
            missing -= len(owned.terminating)
        if missing > 0 and now < self._not_before:
            self.sync_at(self._not_before)
        elif missing > 0:
            self._create(missing, wanted)
        if admission_request and admission_request.granted:
            self._start_admitted(admission_request, min(wanted, admission_request.granted[0]))

    def _ask(self) -> None:
        """Offer the Job to Kueue, unless it has started without it."""
        self._news, meta, gate = False, self.object.metadata, self.store.admission_hook
        if not (gate.active or QUEUE in meta.labels) or not (
            shape := self.shape_of(self._template)
        ):
            return
        pod_sets = [pod_set_of(self.object, shape)]
        if admission_request := self._admission_request:
            admission_request.meta, admission_request.source, admission_request.pod_sets = (
                meta,
                self.object,
                pod_sets,
            )
            gate.update(admission_request)
        elif not self._made:
            admission_request = AdmissionRequest(
                "Job", meta, pod_sets, lambda: self.owners.enqueue(self), self.object
            )
            admission_request.running = dict.fromkeys(self.pods.active, 0)
            answer = gate.submit(admission_request)
            self._admission_request = admission_request if answer is Answer.QUEUED else None
            self.finished = answer is Answer.COVERED

    def _start_admitted(self, admission_request: AdmissionRequest, together: int) -> None:
        for pod in admission_request.waiting[0] if self._all_at_once else ():
            pod.gang = self._round(together)
        self.store.admission_hook.make(admission_request)

    def _release(self) -> None:
        if admission_request := self._admission_request:
            self._admission_request = None
            self.store.admission_hook.release(admission_request, finished=self._complete)

    def pod_changed(self, pod: Pod) -> None:
        super().pod_changed(pod)
        ended = pod.gone or (pod.terminating and not self._waits_for_the_end(self.object.spec))
        if ended and pod not in self._counted:
            self._counted.add(pod)
            self._count(pod)
        if pod.gone:
            self._counted.discard(pod)

    def delete(self) -> None:
        self.finished = True
        self._release()
        super().delete()
        self.on_end(self)

    @property
    def node_name(self) -> str | None:
        return self.object.spec.template.spec.get("nodeName")

    def _adopt(self) -> None:
        self._adopted = True
        if self.finished:
            return
        warn, where = self.store.ledger.warn, self._template.workload or self.title
        limited = (
            self.object.spec.active_deadline_seconds or self._template.spec.active_deadline_seconds
        )
        if self._run_time == NEVER and not limited:
            warn(NO_RUN_TIME, where)
        for text in job_warnings(self.object):
            warn(text, where)
        self._counted.update(self.pods.terminating)
        for pod in self.pods.active:
            self._done_indexes.add(_index(pod))
            if pod.run_time == NEVER:
                self.store.set_run_time(pod, self._run_time)

    def _completions(self, spec: JobSpec) -> int | None:
        granted = self._admission_request and self._admission_request.granted
        if granted and self.object.metadata.annotations.get(_FOLLOWS, "").lower() == "true":
            return granted[0]
        return 1 if spec.completions is None and spec.parallelism is None else spec.completions

    def _wanted(self, spec: JobSpec) -> int:
        parallelism = 1 if spec.parallelism is None else spec.parallelism
        completions = self._completions(spec)
        if completions is None:  # a work queue: once one pod succeeds, no more are made
            return min(parallelism, len(self.pods.active)) if self._succeeded else parallelism
        return max(0, min(parallelism, completions - self._succeeded))

    def _check_end(self, spec: JobSpec) -> None:
        completions = self._completions(spec)
        limit = 6 if spec.backoff_limit_per_index is None else 2**31
        if completions is None:
            self.finished = bool(self._succeeded and not self.pods.active)
        else:
            self.finished = self._succeeded >= completions
        if self.finished:
            self._complete = True
            self.on_end(self)
        elif self._failed > (limit if spec.backoff_limit is None else spec.backoff_limit):
            self._fail("its pods were disrupted more often than its backoffLimit allows")
        elif (
            spec.active_deadline_seconds is not None
            and self._started is not None
            and not self.owners.frozen
        ):
            deadline = self._started + spec.active_deadline_seconds * SECOND
            if self.store.clock.now >= deadline:
                self._fail("it ran past its activeDeadlineSeconds")
            else:
                self.sync_at(deadline)

    def _fail(self, why: str) -> None:
        self.finished = True
        self.store.ledger.give_up(f"a Job failed: {why}", self._template.workload or self.title)
        self.on_end(self)

    def _count(self, pod: Pod) -> None:
        if pod.outcome == FINISHED:
            self._succeeded += 1
            self._failures_in_a_row = self._not_before = 0
            return
        if pod.outcome != RECALLED:
            heapq.heappush(self._retry_indexes, _index(pod))
        if (
            self._admission_request and not pod.admission_request
        ):  # Kueue suspended the Job, which is no failure
            return
        action = self._action(pod)
        if action == "FailJob" and not self.finished:
            self._fail("its podFailurePolicy ends it when a pod is disrupted")
        self._failed += action != "Ignore"
        delay = min(_FIRST_DELAY << min(self._failures_in_a_row, 10), _LONGEST_DELAY)
        self._failures_in_a_row += 1
        self._not_before = self.store.clock.now + delay

    def _action(self, pod: Pod) -> str:
        policy = self.object.spec.pod_failure_policy
        for rule in policy.rules if policy and pod.outcome in (PREEMPTED, EVICTED) else ():
            if any(
                c.type == "DisruptionTarget" and c.status == "True" for c in rule.on_pod_conditions
            ):
                return str(rule.action)
        return "Count"

    def _stop(self, pod: Pod) -> None:
        """A pod that the controller itself takes away is no failure."""
        self._counted.add(pod)
        heapq.heappush(self._retry_indexes, _index(pod))
        self.store.terminate(pod, DELETED)

    @staticmethod
    def _waits_for_the_end(spec: JobSpec) -> bool:
        return spec.pod_replacement_policy == "Failed" or spec.pod_failure_policy is not None

    @property
    def _all_at_once(self) -> bool:
        return bool(self.object.metadata.annotations.get(ALL_AT_ONCE, "").lower() == "true")

    def _round(self, size: int) -> Gang:
        if self._gang is None or self._gang.complete:
            self._gang = Gang(size, self.object.key)
        elif not self.pods.active:  # it may be admitted with another number of pods this time
            self._gang.size = size
        return self._gang

    def _create(self, count: int, wanted: int) -> None:
        gang = self._round(wanted) if self._all_at_once and not self._admission_request else None
        for _ in range(count):
            template, name = self._template, ""
            if self.object.spec.completion_mode == "Indexed":
                index = self._free_index()
                template = with_labels(template, {_INDEX: str(index)})
                name = f"{self.name}-{index}-{self.suffix()}"
            if not (pod := self.new_pod(template, name, self._run_time)):
                return
            pod.gang = gang
            if self._admission_request:
                self.store.admission_hook.expect_pod(self._admission_request, pod, 0)
            else:
                self.store.create(pod)

    def _free_index(self) -> int:
        if self._retry_indexes:
            return heapq.heappop(self._retry_indexes)
        while self._next_index in self._done_indexes:
            self._next_index += 1
        self._next_index += 1
        return self._next_index - 1


def _index(pod: Pod) -> int:
    text = pod.labels.get(_INDEX) or pod.annotations.get(_INDEX, "")
    return int(text) if text.isdecimal() else 0


def _indexes(text: str) -> set[int]:
    """Read a list such as `1,3-5`."""
    spans = [part.split("-") for part in text.split(",") if part]
    return {index for span in spans for index in range(int(span[0]), int(span[-1]) + 1)}
