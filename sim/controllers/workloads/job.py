"""The Job controller, whose pods run to completion and are replaced after a delay if lost.

It follows Kubernetes' `pkg/controller/job/job_controller.go`.
"""

from __future__ import annotations

import dataclasses
import heapq
from collections.abc import Callable

from sim.controllers.workloads.controller import Controller, with_labels
from sim.controllers.workloads.owners import Owners
from sim.engine.api.admission_hook import RECALLED, Answer
from sim.engine.api.job_sets import pod_set_of
from sim.engine.ledger import DELETED, EVICTED, FINISHED, PREEMPTED
from sim.objects.kinds.workloads import Job, JobSpec
from sim.objects.meta import ALL_AT_ONCE, QUEUE
from sim.objects.pods.pod import AdmissionRequest, Gang, Pod
from sim.objects.pods.templates import run_time_of
from sim.objects.validation.unmodelled import NO_RUN_TIME, job_warnings
from sim.objects.values.duration import MINUTE, NEVER, SECOND
from sim.util.backoff import backoff

_INDEX = "batch.kubernetes.io/job-completion-index"
_COMPLETIONS_EQUAL_PARALLELISM = "kueue.x-k8s.io/job-completions-equal-parallelism"
_FIRST_DELAY, _LONGEST_DELAY = 10 * SECOND, 10 * MINUTE


class JobController(Controller[Job]):
    """The controller of one Job. If Kueue queues the Job, its pods wait for admission."""

    runs_to_completion = True

    def __init__(self, owners: Owners, workload: Job) -> None:
        super().__init__(owners, workload)
        status = workload.status
        self.finished, self._complete = status.finished, False
        self._succeeded, self._failed = status.succeeded, status.failed
        self._taken_indexes = _indexes(status.completed_indexes)
        self._missing = 0  # The last sync left this many pods to be created.
        self._next_index = 0
        self._retry_indexes: list[int] = []
        self._counted: set[Pod] = set()  # The ends of these terminating pods are counted.
        self._failures_in_a_row = self._backoff_until = 0
        self._started: int | None = None
        if status.start_time is not None:
            self._started = status.start_time - self.store.clock.origin
        self._stands_in = False  # It stands in for all the runs of a CronJob with no run time.
        self._gang: Gang | None = None
        self._admission_request: AdmissionRequest | None = None
        self._object_changed = True  # The admission hook has yet to see the object.
        # This is called when the Job finishes or is deleted.
        self.on_end: Callable[[JobController], None] = lambda job: None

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
        self._template, self._object_changed = template, True
        self._run_time = template.run_time_or(
            run_time_of(workload.metadata.annotations, self.title)
        )

    def sync(self) -> None:
        if not self._adopted:
            self._first_sync()
        if self._object_changed and not self.finished:
            self._request_admission()
        spec, request = self.object.spec, self._admission_request
        suspended = request.granted is None if request else spec.suspend
        if suspended:
            self._started = None
        elif self._started is None:
            self._started = self.store.clock.now
        if not self.finished:
            self._check_end(spec)
        if self.finished:
            self._release()
            self._keep_pods(spec, 0)
        elif spec.suspend and not request:
            self._keep_pods(spec, 0)
        else:
            self._keep_pods(spec, self._wanted(spec))

    def _keep_pods(self, spec: JobSpec, wanted: int) -> None:
        """Stop or create pods until `wanted` are active or are waiting for admission."""
        active, request, hook = self.pods.active, self._admission_request, self.store.admission_hook
        if len(active) > wanted:
            refused = self.store.refused
            least_done = sorted(active, key=lambda p: (p not in refused, p.ready, -p.started))
            for pod in least_done[: len(active) - wanted]:
                self._stop(pod)
        missing = wanted - len(active)
        if request:
            for pod in hook.withdraw(request, [missing]):
                heapq.heappush(self._retry_indexes, _index(pod))
            missing -= len(request.waiting[0])
            hook.shrink(request, 0, wanted)
        if self._waits_for_terminating(spec):
            missing -= len(self.pods.terminating)
        if missing > 0 and self.store.clock.now < self._backoff_until:
            self.sync_at(self._backoff_until)
        elif missing > 0:
            self._add_pods(missing, wanted)
        if request and request.granted:
            self._start_admitted(request, min(wanted, request.granted[0]))

    def _request_admission(self) -> None:
        """Offer the Job to Kueue, or tell Kueue of a change, unless it has started without it."""
        self._object_changed = False
        meta, hook = self.object.metadata, self.store.admission_hook
        if not (hook.active or QUEUE in meta.labels):
            return
        if not (shape := self.shape_of(self._template)):
            return
        pod_sets = [pod_set_of(self.object, shape)]
        if request := self._admission_request:
            request.meta, request.source, request.pod_sets = meta, self.object, pod_sets
            hook.update(request)
        elif not self._names_generated:
            request = AdmissionRequest(
                "Job", meta, pod_sets, lambda: self.owners.enqueue(self), self.object
            )
            request.running = dict.fromkeys(self.pods.active, 0)
            answer = hook.submit(request)
            self._admission_request = request if answer is Answer.QUEUED else None
            self.finished = answer is Answer.COVERED

    def _start_admitted(self, request: AdmissionRequest, gang_size: int) -> None:
        if self._all_at_once:
            for pod in request.waiting[0]:
                pod.gang = self._current_gang(gang_size)
        if request.waiting[0]:
            self.owners.slow_start.add(self)

    def _release(self) -> None:
        if request := self._admission_request:
            self._admission_request = None
            self.store.admission_hook.release(request, finished=self._complete)

    def pod_changed(self, pod: Pod) -> None:
        super().pod_changed(pod)
        ended = pod.gone or (pod.terminating and not self._waits_for_terminating(self.object.spec))
        if ended and pod not in self._counted:
            self._counted.add(pod)
            self._count_ending(pod)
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

    def _first_sync(self) -> None:
        """Warn of what is not modelled, and take over the pods that a dump has of the Job."""
        self._adopted = True
        if self.finished:
            return
        warn, where = self.store.ledger.warn, self._template.workload or self.title
        limited = (
            self.object.spec.active_deadline_seconds or self._template.spec.active_deadline_seconds
        )
        parent = self.object.metadata.controller  # A CronJob gives a warning of its own.
        of_cron_job = parent and self.owners.find("CronJob", self.namespace, parent.name)
        endless = self._run_time == NEVER and not limited
        if endless and of_cron_job:
            self._stands_in = True
            self.store.ledger.mark_stand_in(self.namespace, self.name)
        elif endless:
            warn(NO_RUN_TIME, where)
        for text in job_warnings(self.object):
            warn(text, where)
        self._counted.update(self.pods.terminating)
        for pod in self.pods.active:
            self._taken_indexes.add(_index(pod))
            if pod.run_time == NEVER:
                self.store.set_run_time(pod, self._run_time)

    def _completions(self, spec: JobSpec) -> int | None:
        """Return how many pods must succeed, or None for a work queue."""
        granted = self._admission_request and self._admission_request.granted
        if (
            granted
            and self.object.metadata.annotations.get(_COMPLETIONS_EQUAL_PARALLELISM, "").lower()
            == "true"
        ):
            return granted[0]
        return 1 if spec.completions is None and spec.parallelism is None else spec.completions

    def _wanted(self, spec: JobSpec) -> int:
        """Return how many pods should be active now."""
        parallelism = 1 if spec.parallelism is None else spec.parallelism
        completions = self._completions(spec)
        if completions is None:  # In a work queue, no more pods are made once one has succeeded.
            return min(parallelism, len(self.pods.active)) if self._succeeded else parallelism
        return max(0, min(parallelism, completions - self._succeeded))

    def _check_end(self, spec: JobSpec) -> None:
        """Finish the Job if it has succeeded or failed, or else plan a sync at its deadline."""
        completions = self._completions(spec)
        if completions is None:
            self.finished = bool(self._succeeded and not self.pods.active)
        else:
            self.finished = self._succeeded >= completions
        if self.finished:
            self._complete = True
            self.on_end(self)
        elif self._failed > _backoff_limit(spec):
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
        if not self._stands_in:  # No real Job lives through all that a stand-in does.
            self.store.ledger.fail_job(self.namespace, self.name)
            self.store.ledger.warnings.give_up(
                f"a Job failed: {why}", self._template.workload or self.title
            )
        self.on_end(self)

    def _count_ending(self, pod: Pod) -> None:
        """Count a pod that has ended as a success or as a failure."""
        if pod.outcome == FINISHED:
            self._succeeded += 1
            self._failures_in_a_row = self._backoff_until = 0
            return
        if pod.outcome != RECALLED:
            heapq.heappush(self._retry_indexes, _index(pod))
        if self._admission_request and not pod.admission_request:
            return  # Kueue suspended the Job, which is no failure.
        action = self._failure_action(pod)
        if action == "FailJob" and not self.finished:
            self._fail("its podFailurePolicy ends it when a pod is disrupted")
        if action != "Ignore":
            self._failed += 1
        delay = backoff(_FIRST_DELAY, self._failures_in_a_row, _LONGEST_DELAY)
        self._failures_in_a_row += 1
        self._backoff_until = self.store.clock.now + delay

    def _failure_action(self, pod: Pod) -> str:
        """Return what the `podFailurePolicy` says to do about a pod that was lost."""
        policy = self.object.spec.pod_failure_policy
        if policy and pod.outcome in (PREEMPTED, EVICTED):
            for rule in policy.rules:
                conditions = rule.on_pod_conditions
                if any(c.type == "DisruptionTarget" and c.status == "True" for c in conditions):
                    return rule.action
        return "Count"

    def _stop(self, pod: Pod) -> None:
        """Delete a pod that the Job no longer wants, without counting it as a failure."""
        self._counted.add(pod)
        heapq.heappush(self._retry_indexes, _index(pod))
        self.store.terminate(pod, DELETED)

    @staticmethod
    def _waits_for_terminating(spec: JobSpec) -> bool:
        """Return whether a lost pod is replaced only once it is gone."""
        return spec.pod_replacement_policy == "Failed" or spec.pod_failure_policy is not None

    @property
    def _all_at_once(self) -> bool:
        return self.object.metadata.annotations.get(ALL_AT_ONCE, "").lower() == "true"

    def _current_gang(self, size: int) -> Gang:
        """Return the gang for new pods, starting a new one if the last has completed."""
        if self._gang is None or self._gang.complete:
            self._gang = Gang(size, self.object.key)
        elif not self.pods.active:  # It may be admitted with another number of pods this time.
            self._gang.size = size
        return self._gang

    def _add_pods(self, count: int, wanted: int) -> None:
        """Have pods created, or have them wait for admission if Kueue queues the Job."""
        if request := self._admission_request:
            for _ in range(count):
                if not (pod := self._next_pod()):
                    return
                self.store.admission_hook.expect_pod(request, pod, 0)
            return
        if self._all_at_once:
            self._current_gang(wanted)
        self._missing = count
        self.owners.slow_start.add(self)

    def create_next(self) -> bool:
        if request := self._admission_request:
            return bool(self.store.admission_hook.create_pods(request, most=1))
        if self.finished or not self._missing or not (pod := self._next_pod()):
            return False
        self._missing -= 1
        pod.gang = self._gang if self._all_at_once else None
        self.store.create(pod)
        return True

    def _next_pod(self) -> Pod | None:
        """Build the Job's next pod. Return None if admission refuses it."""
        if self.object.spec.completion_mode != "Indexed":
            return self.new_pod(self._template, "", self._run_time)
        index = self._free_index()
        template = with_labels(self._template, {_INDEX: str(index)})
        pod = self.new_pod(template, f"{self.name}-{index}-{self.suffix()}", self._run_time)
        if pod is None:
            heapq.heappush(self._retry_indexes, index)
        return pod

    def _free_index(self) -> int:
        if self._retry_indexes:
            return heapq.heappop(self._retry_indexes)
        while self._next_index in self._taken_indexes:
            self._next_index += 1
        self._next_index += 1
        return self._next_index - 1


def _backoff_limit(spec: JobSpec) -> int:
    """Return the Job's `backoffLimit`, or Kubernetes' default for it."""
    if spec.backoff_limit is not None:
        return spec.backoff_limit
    return 6 if spec.backoff_limit_per_index is None else 2**31


def _index(pod: Pod) -> int:
    text = pod.labels.get(_INDEX) or pod.annotations.get(_INDEX, "")
    return int(text) if text.isdecimal() else 0


def _indexes(text: str) -> set[int]:
    """Read a list such as `1,3-5`."""
    spans = [part.split("-") for part in text.split(",") if part]
    return {index for span in spans for index in range(int(span[0]), int(span[-1]) + 1)}
