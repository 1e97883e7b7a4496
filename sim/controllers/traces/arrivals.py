"""The pods of tables and generators, made when their rows arrive and again after an eviction."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain, repeat

from sim.controllers.kubelet import Kubelet
from sim.controllers.traces.row_shapes import RowShapes
from sim.controllers.workloads.pod_sets import PodSetJob, PodSetJobs, Role
from sim.engine.api.admission_hook import Answer
from sim.engine.api.store import Store
from sim.engine.clock import CONTROLLER, KUBELET
from sim.engine.ledger import DELETED, EVICTED, FINISHED, PREEMPTED
from sim.engine.rows import UNKNOWN, PodRows, RowOptions
from sim.objects.meta import ObjectMeta
from sim.objects.pods.pod import Gang, Pod, PodSet
from sim.objects.pods.shape import Shape
from sim.objects.values.duration import NEVER

_CHUNK = 4096


class _RowJob(PodSetJob):
    """The Job that a row stands for while Kueue queues it."""

    initial = False

    def pod_name(self, role: Role, index: int) -> str:
        return role.name_prefix if role.total == 1 else super().pod_name(role, index)

    def new_pod(self, role_index: int) -> Pod:
        pod = super().new_pod(role_index)
        pod.resubmits, pod.initial = True, self.initial
        return pod

    def is_final(self, pod: Pod) -> bool:
        return pod.outcome in (FINISHED, DELETED)


_DEFAULT_OPTIONS = RowOptions()
# A row is its arrival, name, shape key, run time and options.
_Row = tuple[int, str, bytes, int, RowOptions]


class RowArrivals:
    """The arrivals of one table, which it puts on the clock one after another.

    Only a chunk of the rows is held as Python values at a time.
    """

    def __init__(
        self,
        store: Store,
        rows: PodRows,
        on_arrival: Callable[[], None],
        place_ahead: Callable[[PodRows, RowShapes], int] = lambda rows, shapes: 0,
    ) -> None:
        """`place_ahead` may deal with the first rows in another way, and returns their number."""
        self._on_arrival, self._place_ahead = on_arrival, place_ahead
        self._store = store
        self._rows = rows
        self._jobs: PodSetJobs | None = None
        self._shapes = RowShapes(store, rows)
        for template in rows.templates:
            store.admission.admit(template)  # This refuses a missing class before the run begins.
        if len(rows):
            store.clock.at(rows.arrival.item(0), CONTROLLER, self._begin)

    def _begin(self, _: None) -> None:
        done = self._place_ahead(self._rows, self._shapes)
        self._values = chain.from_iterable(map(self._chunk, range(done, len(self._rows), _CHUNK)))
        row = next(self._values)
        if done:
            self._store.clock.at(row[0], CONTROLLER, self._arrive, row)
        else:
            self._arrive(row)

    def _chunk(self, start: int) -> Iterator[_Row]:
        rows, part = self._rows, slice(start, start + _CHUNK)
        columns = [getattr(rows, name)[part] for name in RowOptions._fields]
        return zip(
            rows.arrival[part].tolist(),
            rows.names[part].to_pylist(),
            self._shapes.keys(part),
            rows.run_time[part].tolist(),
            repeat(_DEFAULT_OPTIONS)
            if rows.is_plain[part].all()
            else map(RowOptions, *(column.tolist() for column in columns)),
            strict=False,
        )

    def _arrive(self, row: _Row | None) -> None:
        """Submit this row and all others that are due, and then wait for the next one."""
        store = self._store
        while row:
            _, name, shape_key, run_time, options = row
            shape = self._shapes.of(shape_key)
            if options is _DEFAULT_OPTIONS and not store.admission_hook.active:
                submit(store, Pod(name, shape, run_time))
            else:
                self._submit_job(name, shape, run_time, options)
            row = next(self._values, None)
            if row and row[0] > store.clock.now:
                break
        self._on_arrival()
        if row:
            store.clock.at(row[0], CONTROLLER, self._arrive, row)

    def _submit_job(self, name: str, shape: Shape, run_time: int, options: RowOptions) -> None:
        store, (deadline, initial, count, recorded_wait) = self._store, options
        all_at_once = count > 1 and self._rows.all_at_once
        gang = Gang(count, f"{shape.namespace}/{name}") if all_at_once else None
        if store.admission_hook.active and self._offer_to_queue(
            name, shape, run_time, options, gang
        ):
            return
        job = store.ledger.add_job(store.clock.now, shape.namespace, name) if count > 1 else None
        for index in range(count):
            pod = Pod(name if count == 1 else f"{name}-{index}", shape, run_time)
            pod.deadline, pod.initial, pod.gang = deadline, initial, gang
            submit(store, pod)
            if job is not None:
                store.ledger.job_pods.add((pod.uid, job))
            if recorded_wait != UNKNOWN:
                store.ledger.recorded_waits.add((pod.uid, recorded_wait))

    def _offer_to_queue(
        self, name: str, shape: Shape, run_time: int, options: RowOptions, gang: Gang | None
    ) -> bool:
        """Offer the row to Kueue as one Job, and return whether Kueue took it."""
        store, (deadline, initial, count, recorded_wait) = self._store, options
        self._jobs = self._jobs or PodSetJobs(store)
        job = _RowJob(self._jobs, [Role(PodSet("main", shape, count), name, run_time, count)], gang)
        meta = ObjectMeta(name, namespace=shape.namespace, labels=shape.labels)
        if job.submit("Job", meta, None) is not Answer.QUEUED or not job.admission_request:
            return False
        job.initial = initial
        job.sync()
        job.initial = False
        if recorded_wait != UNKNOWN:
            for pod in job.admission_request.waiting[0]:
                store.ledger.recorded_waits.add((pod.uid, recorded_wait))
        if deadline != NEVER:
            time = max(deadline, store.clock.now)
            store.clock.at(time, KUBELET, lambda _: job.end(DELETED, grace=False))
        return True


def submit(store: Store, pod: Pod) -> None:
    """Create a row's pod under a name that is free, and plan its deletion if it has a deadline."""
    if pod.key in store.pods:
        pod.name = store.free_name(pod.namespace, pod.name)
        pod.key = f"{pod.namespace}/{pod.name}"
    pod.resubmits = True
    store.create(pod)
    if pod.deadline != NEVER:
        time = max(pod.deadline, store.clock.now)
        store.clock.at(time, KUBELET, lambda due: store.remove_pod(due, DELETED), pod)


class Resubmitter:
    """A stand-in for the missing owner of a pod, which replaces the pod if it is disrupted."""

    def __init__(self, store: Store, kubelet: Kubelet, requeue: bool) -> None:
        self._store = store
        self._kubelet = kubelet
        self._requeue = requeue
        store.watch_pods(terminating=self._terminating, lost=self._removed)

    def _terminating(self, pod: Pod) -> None:
        if pod.node in self._kubelet.down:  # It will not be gone until the node is back.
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
                store.ledger.replacements.add((pod.uid, old.uid))
        elif old.gang:  # The rest of the gang could never finish.
            for pod in [pod for pod in store.pods.values() if pod.gang is old.gang]:
                store.terminate(pod, DELETED)
