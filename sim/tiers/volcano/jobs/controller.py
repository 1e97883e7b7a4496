"""Volcano's Job controller, which follows `controllers/job/`."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from sim.engine.api.store import Store
from sim.engine.clock import CONTROLLER
from sim.engine.ledger import DELETED, FINISHED
from sim.objects.decoding import Labels
from sim.objects.errors import InputError, Stuck
from sim.objects.kinds.operators.gangs import ROLE
from sim.objects.meta import ObjectMeta, OwnerReference
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.pods.templates import run_time_of
from sim.objects.validation.unmodelled import NO_RUN_TIME
from sim.objects.values.duration import NEVER, SECOND
from sim.objects.values.selectors import LabelSelector
from sim.tiers.volcano.cache import Cache
from sim.tiers.volcano.groups import Phase, PodGroupInfo
from sim.tiers.volcano.jobs.kind import Action, Event, Job
from sim.tiers.volcano.kinds import PodGroup, PodGroupSpec
from sim.tiers.volcano.owner_groups import requests_of
from sim.tiers.volcano.topology.kinds import SubGroupPolicy

_PARTITION = "volcano.sh/partition-id"
_MAX_RETRY = 3


class _Replica(NamedTuple):
    """One pod that a Job wants."""

    role: str
    partition: int
    shape: Shape
    run_time: int


class _JobState:
    """The state of one Job. Each of its pods' names is uncreated, live, succeeded or failed."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.group_key = f"{job.namespace}/{job.group_name}"
        self.pod_group: PodGroup | None = None
        self.wanted: dict[str, _Replica] = {}
        self.uncreated: dict[str, Pod] = {}
        self.live: dict[str, Pod] = {}
        self.succeeded: dict[str, Pod | None] = {}  # A dump has only a count of these pods.
        self.failed: set[str] = set()
        self.deleted: set[Pod] = set()  # The controller deleted these itself, which is no event.
        self.retries = job.status.retry_count
        self.restarts = 0  # An action that was due before the Job's last restart is dropped.
        self.restarting = False  # It has no PodGroup until its earlier pods have gone.
        self.first_sync = True

    @property
    def has_dependencies(self) -> bool:
        return any(task.depends_on.name for task in self.job.spec.tasks)


class _DueAction(NamedTuple):
    state: _JobState
    action: Action
    event: Event
    name: str  # This pod caused the event. It is empty if none did.
    restarts: int
    delayed: bool


class JobController:
    """This gives each Job a PodGroup at once, and pods only after that has been enqueued."""

    def __init__(self, store: Store, cache: Cache) -> None:
        self._store = store
        self._cache = cache
        self.states: dict[str, _JobState] = {}
        self._of_group: dict[str, _JobState] = {}
        self._of_pod: dict[Pod, _JobState] = {}
        self._due: dict[_JobState, None] = {}
        store.watch([Job], self._changed)
        self._removal_watch = store.watch_pods(
            removed=self._removed, withdrawn=self._removed, start=False
        )
        self._readiness_watch = store.watch_pods(readiness=self._readiness, start=False)

    def uncreated(self, group: PodGroupInfo) -> list[Pod]:
        """List the pods that the group's Job has yet to create, if it has a Job."""
        state = self._of_group.get(group.key)
        return list(state.uncreated.values()) if state else []

    def waits_for_tasks(self, group: PodGroupInfo) -> bool:
        """Return whether the group's Job holds pods back for the sake of `dependsOn`."""
        state = self._of_group.get(group.key)
        return bool(state and state.live and state.uncreated and state.has_dependencies)

    def group_enqueued(self, group: PodGroupInfo) -> None:
        """Have the group's Job, if it has one, create its pods."""
        if state := self._of_group.get(group.key):
            self._request_sync(state)

    def group_broken(self, group: PodGroupInfo) -> None:
        """Tell the group's Job, if it has one, that some of its minimum run and some cannot."""
        if state := self._of_group.get(group.key):
            self._raise(state, "Unknown")

    def _changed(self, old: Job | None, new: Job | None) -> None:
        self._removal_watch.start()
        if new is None:
            assert old is not None
            self._end(self.states.pop(old.key))
            return
        state = self.states.setdefault(new.key, _JobState(new))
        state.job = new
        if new.over:
            self._end(state)
            return
        self._of_group[state.group_key] = state
        try:
            templates = new.pod_templates(self._store.templates)
            shapes = [self._store.admission.admit(template) for template in templates]
            state.wanted = dict(self._replicas(new, shapes))
        except InputError as error:
            self._store.ledger.warn(Stuck(f"Job {new.key} cannot make pods: {error}"))
            return
        self._warn(state)
        if state.has_dependencies:
            self._readiness_watch.start()
        state.pod_group = _pod_group(new, shapes)
        dumped = new.metadata.dumped and state.group_key in self._store.all(PodGroup)
        if not (dumped or state.restarting):
            self._store.put(state.pod_group)
        self._request_sync(state)

    def _replicas(self, job: Job, shapes: list[Shape]) -> Iterator[tuple[str, _Replica]]:
        job_run_time = run_time_of(job.metadata.annotations, job.key)
        for (role, task), shape in zip(job.spec.roles.items(), shapes, strict=True):
            template, own = shape.template, shape
            for index in range(task.replicas):
                partition = task.partition_of(index)
                if task.partition_policy and own.labels.get(_PARTITION) != str(partition):
                    labels = Labels(template.labels | {_PARTITION: str(partition)})
                    own = self._store.admission.admit(dataclasses.replace(template, labels=labels))
                run_time = template.run_time_or(job_run_time)
                yield f"{job.name}-{role}-{index}", _Replica(role, partition, own, run_time)

    def _warn(self, state: _JobState) -> None:
        spec, where, warn = state.job.spec, f"Job {state.job.key}", self._store.ledger.warn
        if all(replica.run_time == NEVER for replica in state.wanted.values()):
            warn(NO_RUN_TIME, where)
        at_first = sum(task.replicas for task in spec.tasks if not task.depends_on.name)
        if at_first < spec.minimum:
            warn(
                Stuck(
                    "minAvailable counts pods that dependsOn holds back, so it never starts: lower"
                    " it"
                ),
                where,
            )

    def _request_sync(self, state: _JobState) -> None:
        if not self._due:
            self._store.clock.at(self._store.clock.now, CONTROLLER, self._work)
        self._due[state] = None

    def _work(self, _: None) -> None:
        due, self._due = self._due, {}
        for state in due:
            if self._of_group.get(state.group_key) is state:
                self._sync(state)

    def _sync(self, state: _JobState) -> None:
        store = self._store
        if state.first_sync:
            self._adopt(state)
        if self._ends(state):
            return
        if state.restarting:
            if state.live:
                return
            assert state.pod_group is not None
            state.restarting = False
            store.put(state.pod_group)
        for name in [name for name in state.uncreated if name not in state.wanted]:
            store.withdraw(state.uncreated.pop(name))
        self._delete(state, [name for name in state.live if name not in state.wanted])
        known = (state.uncreated, state.live, state.succeeded, state.failed)
        for name, replica in state.wanted.items():
            if not any(name in names for names in known):
                state.uncreated[name] = Pod(name, replica.shape, replica.run_time)
                store.expect_pod(state.uncreated[name])
        if group := self._cache.named.get(state.group_key):
            if group.phase is not Phase.PENDING:
                self._create_pods(state)
            self._cache.mark_changed(group)

    def _ends(self, state: _JobState) -> bool:
        """End the Job if enough of its pods have succeeded or all have ended, and say so."""
        spec, succeeded = state.job.spec, len(state.succeeded)
        if spec.min_success is not None and succeeded >= max(1, spec.min_success):
            self._end(state, FINISHED)
            return True
        if not state.succeeded.keys() | state.failed >= state.wanted.keys():
            return False
        if state.wanted and succeeded < max(spec.minimum, spec.min_success or 0):
            self._fail(state, "too few of its pods succeeded")
        else:
            self._end(state)
        return True

    def _create_pods(self, state: _JobState) -> None:
        held_back = _held_back_roles(state) if state.has_dependencies else ()
        for name in list(state.uncreated):
            if state.wanted[name].role in held_back:
                continue
            if (other := self._store.pods.get(state.uncreated[name].key)) is None:
                pod = state.live[name] = state.uncreated.pop(name)
                self._of_pod[pod] = state
                self._store.create(pod)
                self._raise(state, "PodPending", name)
            else:  # A pod of an earlier Job of this name is still terminating.
                self._of_pod[other] = state

    def _adopt(self, state: _JobState) -> None:
        """Take over a dumped Job's live pods. Of those that succeeded a dump has only a count."""
        state.first_sync, job = False, state.job
        if not job.metadata.dumped:
            return
        for name, replica in state.wanted.items():
            if pod := self._store.pods.get(f"{job.namespace}/{name}"):
                state.live[name], self._of_pod[pod] = pod, state
                self._store.set_run_time(pod, min(replica.run_time, pod.run_time))
            elif len(state.succeeded) < job.status.succeeded:
                state.succeeded[name] = None

    def _readiness(self, pod: Pod) -> None:
        if (state := self._of_pod.get(pod)) and state.uncreated:
            self._request_sync(state)

    def _removed(self, pod: Pod) -> None:
        if not (self._of_pod and (state := self._of_pod.pop(pod, None))):
            return
        name = pod.name
        if state.live.pop(name, None) and pod not in state.deleted and name in state.wanted:
            deadline = pod.spec.active_deadline_seconds
            if pod.outcome == FINISHED:
                state.succeeded[name] = pod
                role = state.wanted[name].role
                if state.job.spec.policy_for("TaskCompleted", role) and _completed(state, role):
                    self._raise(state, "TaskCompleted", name)
            elif deadline is not None and pod.started + deadline * SECOND <= self._store.clock.now:
                state.failed.add(name)
                self._raise(state, "PodFailed", name)
            else:
                self._raise(state, "PodEvicted", name)
        state.deleted.discard(pod)
        self._request_sync(state)

    def _raise(self, state: _JobState, event: Event, name: str = "") -> None:
        """Plan the action of the policy that matches an event, if there is one."""
        role = state.wanted[name].role if name else ""
        if policy := state.job.spec.policy_for(event, role):
            due = _DueAction(
                state, policy.action, event, name, state.restarts, bool(policy.timeout)
            )
            clock = self._store.clock
            clock.at(clock.now + (policy.timeout or 0), CONTROLLER, self._act, due)

    def _act(self, due: _DueAction) -> None:
        state, action, event, name, restarts, delayed = due
        if self._of_group.get(state.group_key) is not state or restarts != state.restarts:
            return
        runs = name in state.succeeded or (name in state.live and state.live[name].ready)
        if delayed and runs and event != "TaskCompleted":
            return
        if action == "CompleteJob":
            self._end(state, FINISHED)
        elif action in ("AbortJob", "TerminateJob"):
            self._fail(state, f"its policy answered {event} with {action}")
        elif action != "ResumeJob":
            state.retries += 1
            if state.retries >= (state.job.spec.max_retry or _MAX_RETRY):
                self._fail(state, "its restarts reached maxRetry")
            else:
                self._restart(state, action, name)

    def _restart(self, state: _JobState, action: Action, cause: str) -> None:
        names = list(state.wanted)
        if action != "RestartJob":
            names = [name for name in names if _restarts_with(state, action, cause, name)]
        group = self._cache.named.get(state.group_key)
        for name in names:
            state.failed.discard(name)
            if (pod := state.succeeded.pop(name, None)) and group:
                group.forget_success(pod)
        self._delete(state, names)
        if action == "RestartJob":
            state.restarts, state.restarting = state.restarts + 1, True
            self._store.remove(PodGroup, state.group_key)
        self._request_sync(state)

    def _delete(self, state: _JobState, names: list[str], outcome: str = DELETED) -> None:
        for pod in [state.live[name] for name in names if name in state.live]:
            state.deleted.add(pod)
            pod.replaced = True
            self._store.terminate(pod, outcome if pod.node else DELETED)

    def _fail(self, state: _JobState, why: str) -> None:
        self._store.ledger.warn(Stuck(f"a Volcano Job failed: {why}"), f"Job {state.job.key}")
        self._store.ledger.fail_job(state.job.namespace, state.job.name)
        self._end(state)

    def _end(self, state: _JobState, outcome: str = DELETED) -> None:
        self._of_group.pop(state.group_key, None)
        for pod in state.uncreated.values():
            self._store.withdraw(pod)
        state.uncreated, state.wanted = {}, {}
        state.succeeded = dict.fromkeys(state.succeeded)
        self._delete(state, list(state.live), outcome)
        self._store.remove(PodGroup, state.group_key)


def _completed(state: _JobState, role: str) -> bool:
    return all(name in state.succeeded for name, each in state.wanted.items() if each.role == role)


def _restarts_with(state: _JobState, action: Action, cause: str, name: str) -> bool:
    """Return whether a restart of the task, partition or pod of `cause` takes in another pod."""
    first, other = state.wanted.get(cause), state.wanted[name]
    if first is None or action == "RestartPod":
        return name == cause
    same_partition = action == "RestartTask" or first.partition == other.partition
    return first.role == other.role and same_partition


def _held_back_roles(state: _JobState) -> set[str]:
    """Return the tasks that depend on others of which too few pods are ready or have succeeded."""
    names = [*state.succeeded, *(name for name, pod in state.live.items() if pod.ready)]
    ready = Counter(state.wanted[name].role for name in names if name in state.wanted)
    tasks, held_back = state.job.spec.roles, set()
    for role, task in tasks.items():
        met = [ready[name] >= tasks[name].minimum for name in task.depends_on.name]
        if met and not (any(met) if task.depends_on.iteration == "any" else all(met)):
            held_back.add(role)
    return held_back


def _pod_group(job: Job, shapes: list[Shape]) -> PodGroup:
    spec, owner = job.spec, OwnerReference("Job", job.name, controller=True)
    return PodGroup(
        metadata=ObjectMeta(job.group_name, namespace=job.namespace, owner_references=(owner,)),
        spec=PodGroupSpec(
            min_member=spec.minimum,
            min_task_member={role: task.minimum for role, task in spec.roles.items()},
            min_resources=requests_of(_pods_in_turn(job, shapes), spec.minimum),
            queue=spec.queue,
            priority_class_name=spec.priority_class_name,
            network_topology=spec.network_topology,
            sub_group_policy=tuple(
                SubGroupPolicy(
                    role,
                    LabelSelector(match_labels=Labels({ROLE: role})),
                    (_PARTITION,),
                    parts.partition_size,
                    parts.min_partitions,
                    parts.network_topology,
                )
                for role, task in spec.roles.items()
                if (parts := task.partition_policy)
            ),
        ),
    )


def _pods_in_turn(job: Job, shapes: list[Shape]) -> list[tuple[Shape, int]]:
    """List the Job's pods by shape, in the order in which they count towards its minimum."""
    tasks = sorted(zip(shapes, job.spec.tasks, strict=True), key=lambda pair: -pair[0].priority)
    if job.spec.minimum < sum(task.minimum for _, task in tasks):
        return [(shape, task.replicas) for shape, task in tasks]
    beyond = [(shape, task.replicas - task.minimum) for shape, task in tasks]
    return [(shape, task.minimum) for shape, task in tasks] + beyond
