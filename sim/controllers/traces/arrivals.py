"""The pods of traces and generators: made when their rows arrive, and again if they are evicted."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain, repeat
from typing import Any, NamedTuple

from sim.controllers.kubelet import Kubelet
from sim.controllers.traces.row_shapes import RowShapes
from sim.controllers.workloads.pod_sets import PodSetJob, PodSetJobs, Role
from sim.engine.api.admission_hook import Answer, PodSet
from sim.engine.api.store import Store
from sim.engine.clock import CONTROLLER, KUBELET
from sim.engine.ledger import DELETED, EVICTED, FINISHED, PREEMPTED
from sim.engine.rows import UNKNOWN, PodRows
from sim.objects.meta import ObjectMeta
from sim.objects.pods.pod import Gang, Pod
from sim.objects.pods.shape import Shape
from sim.objects.values.duration import NEVER

_CHUNK = 4096


class _RowJob(PodSetJob):
    initial = False

    def name(self, role: Role, index: int) -> str:
        return role.stem if role.total == 1 else super().name(role, index)

    def new_pod(self, at: int) -> Pod:
        pod = super().new_pod(at)
        pod.resubmits, pod.initial = True, self.initial
        return pod

    def is_final(self, pod: Pod) -> bool:
        return pod.outcome in (FINISHED, DELETED)


class _Job(NamedTuple):
    """What most rows leave unsaid."""

    deadline: int = NEVER
    initial: bool = False
    pods: int = 1
    recorded_wait: int = UNKNOWN


_USUAL = _Job()
_Row = tuple[int, str, bytes, int, _Job]  # arrival, name, kind, run time


class Feed:
    """Only a chunk of the rows is held as Python values at a time."""

    def __init__(self, store: Store, rows: PodRows, on_arrival: Callable[[], None]) -> None:
        self._on_arrival = on_arrival
        self._store = store
        self._rows = rows
        self._jobs: PodSetJobs | None = None
        self._shapes = RowShapes(store, rows)
        self._values = chain.from_iterable(map(self._chunk, range(0, len(rows), _CHUNK)))
        for template in rows.templates:
            store.admission.admit(template)  # refuses a missing class before the run begins
        if first := next(self._values, None):
            store.clock.at(first[0], CONTROLLER, self._arrive, first)

    def _chunk(self, start: int) -> Iterator[_Row]:
        rows, part = self._rows, slice(start, start + _CHUNK)
        said = [getattr(rows, name)[part] for name in _Job._fields]
        usual = all((column == value).all() for column, value in zip(said, _USUAL, strict=True))
        return zip(
            rows.arrival[part].tolist(),
            rows.names[part].to_pylist(),
            self._shapes.kinds(part),
            rows.run_time[part].tolist(),
            repeat(_USUAL) if usual else map(_Job, *(column.tolist() for column in said)),
            strict=False,
        )

    def _arrive(self, row: Any) -> None:
        store = self._store
        while True:
            _, name, kind, run_time, job = row
            shape = self._shapes.of(kind)
            if job is _USUAL and not store.admission_hook.active:
                submit(store, Pod(name, shape, run_time))
            else:
                self._submit_job(name, shape, run_time, job)
            row = next(self._values, None)
            if row is None or row[0] > store.clock.now:
                break
        self._on_arrival()
        if row:
            store.clock.at(row[0], CONTROLLER, self._arrive, row)

    def _submit_job(self, name: str, shape: Shape, run_time: int, job: _Job) -> None:
        store, (deadline, initial, count, recorded_wait) = self._store, job
        together = count > 1 and self._rows.all_at_once
        gang = Gang(count, f"{shape.namespace}/{name}") if together else None
        if store.admission_hook.active and self._queued(name, shape, run_time, job, gang):
            return
        for index in range(count):
            pod = Pod(name if count == 1 else f"{name}-{index}", shape, run_time)
            pod.deadline, pod.initial, pod.gang = deadline, initial, gang
            submit(store, pod)
            if recorded_wait != UNKNOWN:
                store.ledger.recorded_waits.add((pod.uid, recorded_wait))

    def _queued(self, name: str, shape: Shape, run_time: int, row: _Job, gang: Gang | None) -> bool:
        """Offer the row to Kueue as one Job."""
        store, (deadline, initial, count, recorded_wait) = self._store, row
        self._jobs = self._jobs or PodSetJobs(store)
        job = _RowJob(self._jobs, [Role(PodSet("main", shape, count), name, run_time, count)], gang)
        meta = ObjectMeta(name, namespace=shape.namespace, labels=shape.labels)
        if job.submit("Job", meta, None) is not Answer.QUEUED or not job.admission_request:
            return False
        job.initial = initial
        job.sync()
        job.initial = False
        for pod in job.admission_request.waiting[0] if recorded_wait != UNKNOWN else ():
            store.ledger.recorded_waits.add((pod.uid, recorded_wait))
        if deadline != NEVER:
            time = max(deadline, store.clock.now)
            store.clock.at(time, KUBELET, lambda _: job.end(DELETED, grace=False))
        return True


def submit(store: Store, pod: Pod) -> None:
    if pod.key in store.pods:
        pod.name = store.free_name(pod.namespace, pod.name)
        pod.key = f"{pod.namespace}/{pod.name}"
    pod.resubmits = True
    store.create(pod)
    if pod.deadline != NEVER:
        time = max(pod.deadline, store.clock.now)
        store.clock.at(time, KUBELET, lambda due: store.remove_pod(due, DELETED), pod)


class Resubmitter:
    """Stands in for the owner of a pod that has none here."""

    def __init__(self, store: Store, kubelet: Kubelet, requeue: bool) -> None:
        self._store = store
        self._kubelet = kubelet
        self._requeue = requeue
        store.watch_pods(terminating=self._terminating, lost=self._removed)

    def _terminating(self, pod: Pod) -> None:
        if pod.node in self._kubelet.down:  # it will not be gone until the node is back
            self._removed(pod)

    def _removed(self, pod: Pod) -> None:
        if pod.resubmits and pod.outcome in (PREEMPTED, EVICTED) and not pod.admission_request:
            pod.resubmits = False
            self._store.clock.at(self._store.clock.now, CONTROLLER, self._replace, pod)

    def _replace(self, old: Pod) -> None:
        store = self._store
        if self._requeue or old.shape.template.owner:
            if old.deadline > store.clock.now:
                pod = Pod(old.name, old.shape, old.run_time)
                pod.deadline, pod.gang, pod.annotations = old.deadline, old.gang, old.annotations
                submit(store, pod)
        elif old.gang:  # the rest could never finish
            for pod in [pod for pod in store.pods.values() if pod.gang is old.gang]:
                store.terminate(pod, DELETED)
