"""Volcano's Job controller, which follows `controllers/job/job_controller_actions.go`."""

from __future__ import annotations

from collections.abc import Iterator

from sim.engine.api.store import Store
from sim.engine.clock import CONTROLLER
from sim.engine.ledger import DELETED, FINISHED
from sim.objects.errors import InputError
from sim.objects.meta import ObjectMeta, OwnerReference
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.pods.templates import run_time_of
from sim.objects.validation.unmodelled import NO_RUN_TIME
from sim.objects.values.duration import NEVER
from sim.objects.values.quantity import ResourceList, scale
from sim.tiers.volcano.amounts import Amounts, request_of
from sim.tiers.volcano.cache import Cache
from sim.tiers.volcano.groups import Phase, PodGroupInfo
from sim.tiers.volcano.kinds import Job, PodGroup, PodGroupSpec


class _JobState:
    """The state of one Job. Each of its pods' names is uncreated, live or done."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.group_key = f"{job.namespace}/{job.group_name}"
        self.uncreated: dict[str, Pod] = {}
        self.live: dict[str, Pod] = {}
        self.done: set[str] = set()
        self.wanted: dict[str, tuple[Shape, int]] = {}  # Each name has a shape and a run time.
        self.first_sync = True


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

    def uncreated(self, group: PodGroupInfo) -> list[Pod]:
        """List the pods that the group's Job has yet to create, if it has a Job."""
        state = self._of_group.get(group.key)
        return list(state.uncreated.values()) if state else []

    def group_enqueued(self, group: PodGroupInfo) -> None:
        """Have the group's Job, if it has one, create its pods."""
        if state := self._of_group.get(group.key):
            self._request_sync(state)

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
            shapes = [
                self._store.admission.admit(t) for t in new.pod_templates(self._store.templates)
            ]
        except InputError as error:
            self._store.ledger.warn(f"Job {new.key} cannot make pods: {error}")
            return
        job_run_time = run_time_of(new.metadata.annotations, new.key)
        state.wanted = {
            f"{new.name}-{role}-{index}": (shape, shape.template.run_time_or(job_run_time))
            for (role, task), shape in zip(new.spec.roles.items(), shapes, strict=True)
            for index in range(task.replicas)
        }
        self._warn(state)
        if not (new.metadata.dumped and state.group_key in self._store.all(PodGroup)):
            self._store.put(_pod_group(new, shapes))
        self._request_sync(state)

    def _warn(self, state: _JobState) -> None:
        spec, where, warn = state.job.spec, f"Job {state.job.key}", self._store.ledger.warn
        if all(run_time == NEVER for _, run_time in state.wanted.values()):
            warn(NO_RUN_TIME, where)
        unmodelled = {
            "policies": spec.policies or any(task.policies for task in spec.tasks),
            "minSuccess": spec.min_success,
            "dependsOn": any(task.depends_on for task in spec.tasks),
            "partitionPolicy": any(task.partition_policy for task in spec.tasks),
        }
        for field in filter(unmodelled.get, unmodelled):
            warn(f"a Volcano Job's {field} is not modelled", where)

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
        store, group = self._store, self._cache.named.get(state.group_key)
        if state.first_sync:
            self._adopt(state)
        if state.done >= state.wanted.keys():
            self._end(state)
            return
        for name in [name for name in state.uncreated if name not in state.wanted]:
            store.withdraw(state.uncreated.pop(name))
        for pod in [pod for name, pod in state.live.items() if name not in state.wanted]:
            store.terminate(pod, DELETED)
        for name, (shape, run_time) in state.wanted.items():
            if not (name in state.uncreated or name in state.live or name in state.done):
                state.uncreated[name] = Pod(name, shape, run_time)
                store.expect_pod(state.uncreated[name])
        if group and group.phase is not Phase.PENDING:
            for name in list(state.uncreated):
                if (other := store.pods.get(state.uncreated[name].key)) is None:
                    pod = state.live[name] = state.uncreated.pop(name)
                    self._of_pod[pod] = state
                    store.create(pod)
                else:  # A pod of an earlier Job of this name is still terminating.
                    self._of_pod[other] = state
        elif group:
            self._cache.mark_changed(group)

    def _adopt(self, state: _JobState) -> None:
        """Take over a dumped Job's live pods. Of those that succeeded a dump has only a count."""
        state.first_sync, job = False, state.job
        if not job.metadata.dumped:
            return
        for name, (_, run_time) in state.wanted.items():
            if pod := self._store.pods.get(f"{job.namespace}/{name}"):
                state.live[name], self._of_pod[pod] = pod, state
                self._store.set_run_time(pod, min(run_time, pod.run_time))
            elif len(state.done) < job.status.succeeded:
                state.done.add(name)

    def _removed(self, pod: Pod) -> None:
        if self._of_pod and (state := self._of_pod.pop(pod, None)):
            if state.live.pop(pod.name, None) and pod.outcome == FINISHED:
                state.done.add(pod.name)
            self._request_sync(state)

    def _end(self, state: _JobState) -> None:
        self._of_group.pop(state.group_key, None)
        for pod in state.uncreated.values():
            self._store.withdraw(pod)
        state.uncreated, state.wanted = {}, {}
        for pod in list(state.live.values()):
            self._store.terminate(pod, DELETED)
        self._store.remove(PodGroup, state.group_key)


def _pod_group(job: Job, shapes: list[Shape]) -> PodGroup:
    spec, min_resources = job.spec, Amounts()
    for shape, pods in _minimum_pods(job, shapes):
        min_resources.add(request_of(shape), pods)
    quantities = {name: int(amount) * 1000 // scale(name) for name, amount in min_resources.items()}
    owner = OwnerReference("Job", job.name, controller=True)
    return PodGroup(
        metadata=ObjectMeta(job.group_name, namespace=job.namespace, owner_references=(owner,)),
        spec=PodGroupSpec(
            min_member=spec.minimum,
            min_task_member={role: task.minimum for role, task in spec.roles.items()},
            min_resources=ResourceList(quantities),
            queue=spec.queue,
            priority_class_name=spec.priority_class_name,
            network_topology=spec.network_topology,
        ),
    )


def _minimum_pods(job: Job, shapes: list[Shape]) -> Iterator[tuple[Shape, int]]:
    """List the shapes and numbers of the pods whose requests stand for the Job at enqueue."""
    tasks = sorted(zip(shapes, job.spec.tasks, strict=True), key=lambda pair: -pair[0].priority)
    left = job.spec.minimum
    steps = [(shape, task.replicas) for shape, task in tasks]
    if left >= sum(task.minimum for _, task in tasks):
        steps = [(shape, task.minimum) for shape, task in tasks]
        steps += [(shape, task.replicas - task.minimum) for shape, task in tasks]
    for shape, most in steps:
        yield shape, min(most, left)
        left -= min(most, left)
