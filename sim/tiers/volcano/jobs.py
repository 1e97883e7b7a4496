"""The Job controller: a PodGroup at once, and pods only after that has been let in."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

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
from sim.tiers.volcano.groups import Group, Phase
from sim.tiers.volcano.kinds import Job, PodGroup, PodGroupSpec


class _Run:
    """One Job. Each of its pods' names is unmade, live or done."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.group_key = f"{job.namespace}/{job.group_name}"
        self.unmade: dict[str, Pod] = {}
        self.live: dict[str, Pod] = {}
        self.done: set[str] = set()
        self.wanted: dict[str, tuple[Shape, int]] = {}  # with the run time
        self.new = True


class Jobs:
    def __init__(self, store: Store, cache: Cache) -> None:
        self._store = store
        self._cache = cache
        self.runs: dict[str, _Run] = {}
        self._of_group: dict[str, _Run] = {}
        self._of_pod: dict[Pod, _Run] = {}
        self._due: dict[_Run, None] = {}
        store.watch([Job], self._changed)
        self._removals = store.watch_pods(removed=self._removed, start=False)

    def unmade(self, group: Group) -> list[Pod]:
        run = self._of_group.get(group.key)
        return list(run.unmade.values()) if run else []

    def let_in(self, group: Group) -> None:
        if run := self._of_group.get(group.key):
            self._poke(run)

    def _changed(self, old: Job | None, new: Job | None) -> None:
        self._removals.start()
        if new is None:
            assert old is not None
            self._end(self.runs.pop(old.key))
            return
        run = self.runs.setdefault(new.key, _Run(new))
        run.job = new
        if new.over:
            self._end(run)
            return
        self._of_group[run.group_key] = run
        try:
            shapes = [
                self._store.admission.admit(t) for t in new.pod_templates(self._store.templates)
            ]
        except InputError as error:
            self._store.ledger.warn(f"Job {new.key} cannot make pods: {error}")
            return
        own = run_time_of(new.metadata.annotations, new.key)
        run.wanted = {
            f"{new.name}-{role}-{index}": (shape, shape.template.run_time_or(own))
            for (role, task), shape in zip(new.spec.roles.items(), shapes, strict=True)
            for index in range(task.replicas)
        }
        self._warn(run)
        if not (new.metadata.dumped and run.group_key in self._store.all(PodGroup)):
            self._store.put(_pod_group(new, shapes))
        self._poke(run)

    def _warn(self, run: _Run) -> None:
        spec, where, warn = run.job.spec, f"Job {run.job.key}", self._store.ledger.warn
        if all(run_time == NEVER for _, run_time in run.wanted.values()):
            warn(NO_RUN_TIME, where)
        unread = {
            "policies": spec.policies or any(task.policies for task in spec.tasks),
            "minSuccess": spec.min_success,
            "dependsOn": any(task.depends_on for task in spec.tasks),
            "partitionPolicy": any(task.partition_policy for task in spec.tasks),
            "networkTopology": spec.network_topology,
        }
        for field in filter(unread.get, unread):
            warn(f"a Volcano Job's {field} is not modelled", where)

    def _poke(self, run: _Run) -> None:
        if not self._due:
            self._store.clock.at(self._store.clock.now, CONTROLLER, self._work)
        self._due[run] = None

    def _work(self, _: Any) -> None:
        due, self._due = self._due, {}
        for run in due:
            if self._of_group.get(run.group_key) is run:
                self._sync(run)

    def _sync(self, run: _Run) -> None:
        store, group = self._store, self._cache.named.get(run.group_key)
        if run.new:
            self._adopt(run)
        if run.done >= run.wanted.keys():
            self._end(run)
            return
        for name in [name for name in run.unmade if name not in run.wanted]:
            store.withdraw(run.unmade.pop(name))
        for pod in [pod for name, pod in run.live.items() if name not in run.wanted]:
            store.terminate(pod, DELETED)
        for name, (shape, run_time) in run.wanted.items():
            if not (name in run.unmade or name in run.live or name in run.done):
                run.unmade[name] = Pod(name, shape, run_time)
                store.expect_pod(run.unmade[name])
        if group and group.phase is not Phase.PENDING:
            for name in list(run.unmade):
                if (other := store.pods.get(run.unmade[name].key)) is None:
                    pod = run.live[name] = run.unmade.pop(name)
                    self._of_pod[pod] = run
                    store.create(pod)
                else:  # of an earlier Job of this name, still terminating
                    self._of_pod[other] = run
        elif group:
            self._cache.touch(group)

    def _adopt(self, run: _Run) -> None:
        """A dump has a Job's live pods, and only a count of those that succeeded."""
        run.new, job = False, run.job
        if not job.metadata.dumped:
            return
        for name, (_, run_time) in run.wanted.items():
            if pod := self._store.pods.get(f"{job.namespace}/{name}"):
                run.live[name], self._of_pod[pod] = pod, run
                self._store.set_run_time(pod, min(run_time, pod.run_time))
            elif len(run.done) < job.status.succeeded:
                run.done.add(name)

    def _removed(self, pod: Pod) -> None:
        if self._of_pod and (run := self._of_pod.pop(pod, None)):
            if run.live.pop(pod.name, None) and pod.outcome == FINISHED:
                run.done.add(pod.name)
            self._poke(run)

    def _end(self, run: _Run) -> None:
        self._of_group.pop(run.group_key, None)
        for pod in run.unmade.values():
            self._store.withdraw(pod)
        run.unmade, run.wanted = {}, {}
        for pod in list(run.live.values()):
            self._store.terminate(pod, DELETED)
        self._store.remove(PodGroup, run.group_key)


def _pod_group(job: Job, shapes: list[Shape]) -> PodGroup:
    spec, least = job.spec, Amounts()
    for shape, pods in _minimum_pods(job, shapes):
        least.add(request_of(shape), pods)
    quantities = {name: int(amount) * 1000 // scale(name) for name, amount in least.items()}
    owner = OwnerReference("Job", job.name, controller=True)
    return PodGroup(
        metadata=ObjectMeta(job.group_name, namespace=job.namespace, owner_references=(owner,)),
        spec=PodGroupSpec(
            min_member=spec.minimum,
            min_task_member={role: task.minimum for role, task in spec.roles.items()},
            min_resources=ResourceList(quantities),
            queue=spec.queue,
            priority_class_name=spec.priority_class_name,
        ),
    )


def _minimum_pods(job: Job, shapes: list[Shape]) -> Iterator[tuple[Shape, int]]:
    """The pods whose requests stand for the Job at enqueue."""
    tasks = sorted(zip(shapes, job.spec.tasks, strict=True), key=lambda pair: -pair[0].priority)
    left = job.spec.minimum
    turns = [(shape, task.replicas) for shape, task in tasks]
    if left >= sum(task.minimum for _, task in tasks):
        turns = [(shape, task.minimum) for shape, task in tasks]
        turns += [(shape, task.replicas - task.minimum) for shape, task in tasks]
    for shape, most in turns:
        yield shape, min(most, left)
        left -= min(most, left)
