"""A job that is some sets of pods: what an operator keeps running, and a queued table's row."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from sim.engine.api.admission_hook import RECALLED, Answer, PodSet, Ticket
from sim.engine.api.store import Store
from sim.engine.clock import CONTROLLER
from sim.engine.ledger import DELETED, FINISHED
from sim.objects.meta import KubeObject, ObjectMeta
from sim.objects.pods.pod import Gang, Pod
from sim.objects.values.duration import NEVER


class Role(NamedTuple):
    pod_set: PodSet
    stem: str  # its pods are named `<stem>-<index>`
    run_time: int
    total: int  # how many of its pods must succeed


class PodSetJobs:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.of_pod: dict[Pod, PodSetJob] = {}
        self._due: dict[PodSetJob, None] = {}
        self._watch = store.watch_pods(terminating=self._left, removed=self._left, start=False)

    def follow(self, pod: Pod, job: PodSetJob) -> None:
        self.of_pod[pod] = job
        self._watch.start()

    def poke(self, job: PodSetJob) -> None:
        if not self._due:
            self.store.clock.at(self.store.clock.now, CONTROLLER, self._work)
        self._due[job] = None

    def _work(self, _: Any) -> None:
        due, self._due = self._due, {}
        for job in due:
            job.sync()

    def _left(self, pod: Pod) -> None:
        if job := self.of_pod.pop(pod, None):
            job.pod_left(pod)


class PodSetJob:
    """It is done when all its pods that have a run time are. A disrupted pod is replaced."""

    frees_early = True
    suspended = False

    def __init__(self, jobs: PodSetJobs, roles: Sequence[Role], gang: Gang | None) -> None:
        self._jobs, self.store = jobs, jobs.store
        self.roles, self._gang = roles, gang
        self.ticket: Ticket | None = None
        self.over = False
        self.live: dict[Pod, int] = {}
        self._counts: defaultdict[int, int] = defaultdict(int)  # the live pods of each role
        self._done: defaultdict[int, int] = defaultdict(int)
        self._named: defaultdict[int, int] = defaultdict(int)
        self._spare_names: dict[int, list[str]] = {}

    def submit(self, kind: str, meta: ObjectMeta, source: KubeObject | None, **more: Any) -> Answer:
        ticket = Ticket(kind, meta, [role.pod_set for role in self.roles], self.poke, source)
        ticket.running = dict(self.live)
        vars(ticket).update(more)
        answer = self.store.gate.submit(ticket)
        self.ticket = ticket if answer is Answer.QUEUED else None
        self.over = answer is Answer.COVERED
        return answer

    def poke(self) -> None:
        self._jobs.poke(self)

    def take(self, pod: Pod, role: int) -> None:
        self.live[pod] = role
        self._jobs.follow(pod, self)
        self._counts[role] += 1

    def room(self, role: int) -> int:
        return self.roles[role].pod_set.size - self._counts[role]

    def pod_left(self, pod: Pod) -> None:
        role = self.live.pop(pod)
        self._counts[role] -= 1
        pod.replaced, pod.resubmits = True, False
        if self.is_final(pod):
            self._done[role] += 1
        elif pod.outcome != RECALLED:
            self._spare_names.setdefault(role, []).append(pod.name)
        self.poke()

    def is_final(self, pod: Pod) -> bool:
        timed = pod.spec.active_deadline_seconds is not None
        return pod.outcome == FINISHED or (timed and pod.outcome == DELETED)

    def sync(self) -> None:
        ticket, gate = self.ticket, self.store.gate
        if self.over or (ticket and not ticket.makes_pods):
            return
        if not self._done:
            wanted = [role.pod_set.size for role in self.roles]
        else:
            left = [
                (role.total - self._done.get(at, 0), role) for at, role in enumerate(self.roles)
            ]
            if max([n for n, role in left if role.run_time != NEVER] or [n for n, _ in left]) <= 0:
                self.end(FINISHED)
                return
            wanted = [max(0, min(n, role.pod_set.size)) for n, role in left]
        if self.suspended and not ticket:
            wanted = [0] * len(wanted)
        for at, count in enumerate(wanted):
            self._keep(at, count)
        if self._gang and not self._gang.complete:
            self._gang.size = sum(ticket.granted or wanted if ticket else wanted)
        if ticket and self.frees_early and self._done:
            for at, count in enumerate(wanted):
                gate.shrink(ticket, at, count)
        if ticket and ticket.granted:
            roles = {pod: at for at, pods in ticket.waiting.items() for pod in pods}
            for pod in gate.make(ticket):
                self.take(pod, roles[pod])

    def _keep(self, role: int, count: int) -> None:
        ticket, store = self.ticket, self.store
        missing = count - self._counts[role] - (len(ticket.waiting[role]) if ticket else 0)
        if missing < 0 and ticket:
            keep = [len(ticket.waiting[at]) for at in range(len(self.roles))]
            keep[role] = max(0, keep[role] + missing)
            store.gate.withdraw(ticket, keep)
        elif missing < 0:
            for pod in [pod for pod, at in self.live.items() if at == role][missing:]:
                store.terminate(pod, DELETED)
        for _ in range(missing):
            pod = self.new_pod(role)
            if ticket:
                store.gate.announce(ticket, pod, role)
            else:
                self.take(pod, role)
                store.create(pod)

    def new_pod(self, at: int) -> Pod:
        role, spare = self.roles[at], self._spare_names.get(at)
        name = spare.pop(0) if spare else self.name(role, self._named[at])
        self._named[at] += 1
        shape = role.pod_set.shape
        name = name if self.ticket else self.store.free_name(shape.namespace, name)
        pod = Pod(name, shape, role.run_time)
        pod.gang = self._gang
        return pod

    def name(self, role: Role, index: int) -> str:
        return f"{role.stem}-{index}"

    def end(self, outcome: str, grace: bool = True) -> None:
        if self.over:
            return
        self.over = True
        if self.ticket:
            self.store.gate.release(self.ticket, outcome == FINISHED)
        for pod in list(self.live):
            if outcome == FINISHED and pod.node:
                self.store.remove_pod(pod, FINISHED)
            else:
                (self.store.terminate if grace else self.store.remove_pod)(pod, DELETED)
