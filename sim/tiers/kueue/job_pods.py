"""The pods of workloads: announced while they wait, made with their flavors, and evicted."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain

from msgspec.structs import replace

from sim.engine.api.admission_hook import RECALLED
from sim.engine.api.store import Store
from sim.engine.causes import SCHEDULING, Cause, CauseCode
from sim.engine.ledger import PREEMPTED
from sim.objects.decoding import Labels
from sim.objects.kinds.frameworks import KUEUE
from sim.objects.meta import QUEUE
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.tiers.kueue.kinds import ResourceFlavor
from sim.tiers.kueue.workload import Workload

TIER = "kueue"
_CACHE_SIZE = 8192


@cache
def _cause(text: str) -> Cause:
    return Cause(TIER, text, CauseCode.ADMISSION)


def waiting_pods(workload: Workload) -> Iterator[Pod]:
    return chain.from_iterable(workload.admission_request.waiting.values())


class JobPods:
    """A pod that is `gated` exists already, and is let go where another would be made."""

    def __init__(self, store: Store) -> None:
        self._store, self._ledger = store, store.ledger
        self._shapes: dict[tuple[Shape, str | tuple[str, ...]], Shape] = {}

    def forget_flavors(self) -> None:
        self._shapes.clear()

    def expect_pod(self, workload: Workload, pod: Pod, pod_set: int) -> None:
        name = workload.local_queue.partition("/")[2]
        if name and pod.shape.labels.get(QUEUE) != name:  # results group pods by this label
            self._reshape(pod, self._changed(pod.shape, name))
        if pod.uid < 0:
            self._store.expect_pod(pod)
        pod.admission_request = workload.admission_request
        workload.admission_request.waiting[pod_set].append(pod)
        if workload.cause:
            self._ledger.wait(self._store.clock.now, pod, _cause(workload.cause))

    def blame(self, workload: Workload, cause: str) -> None:
        if cause != workload.cause:
            workload.cause = cause
            for pod in waiting_pods(workload):
                self._ledger.wait(self._store.clock.now, pod, _cause(cause))

    def make(self, workload: Workload) -> list[Pod]:
        store, made = self._store, []
        for number, chosen in enumerate(workload.flavors or ()):
            waiting = workload.admission_request.waiting[number]
            while waiting and workload.made[number] < workload.counts[number]:
                made.append(pod := waiting.popleft())
                self.adopt(workload, pod, number)
                self._ledger.wait(store.clock.now, pod, SCHEDULING)
                shape = self.flavored(pod.shape, chosen)
                if pod.gated:
                    pod.gated = False
                    store.reshape(pod, shape)
                    continue
                self._reshape(pod, shape)
                if pod.key in store.pods:  # the pod that it replaces is still terminating
                    pod.name = store.free_name(pod.namespace, pod.name)
                    pod.key = f"{pod.namespace}/{pod.name}"
                    self._ledger.pod_names[pod.uid] = pod.name
                store.create(pod)
        return made

    def flavored(self, shape: Shape, chosen: dict[str, str]) -> Shape:
        return self._changed(shape, tuple(dict.fromkeys(chosen.values())))

    def at_its_freest(self, shape: Shape) -> Shape:
        """With what any flavor tolerates and no flavor's nodes, so it fits wherever one would."""
        spec = self._with_flavors(shape, tuple(self._store.all(ResourceFlavor))).spec
        return Shape(shape.template, replace(spec, node_selector=shape.spec.node_selector))

    def adopt(self, workload: Workload, pod: Pod, pod_set: int) -> None:
        pod.admission_request, workload.live[pod] = workload.admission_request, (pod_set, pod.shape)
        workload.made[pod_set] += 1

    def withdraw(self, workload: Workload, keep: Sequence[int]) -> list[Pod]:
        gone = []
        for number, waiting in workload.admission_request.waiting.items():
            while len(waiting) > (keep[number] if number < len(keep) else 0):
                gone.append(pod := waiting.pop())
                pod.admission_request = None
                if not pod.gated:
                    self._store.withdraw(pod)
        return gone

    def evict(self, workload: Workload, outcome: str, by: Workload | None, recall: bool) -> None:
        """With `recall`, a pod that has no node goes back to wait, and its latency runs on."""
        store, now = self._store, self._store.clock.now
        live, workload.live = workload.live, {}
        workload.made.clear()
        workload.up.clear()
        preemptor = by and next(waiting_pods(by), None)
        for pod, (number, shape) in live.items():
            resubmits, pod.resubmits = pod.resubmits, False
            pod.admission_request, pod.replaced = None, True
            if recall and not pod.node:
                again = Pod(pod.name, pod.shape, pod.run_time)
                again.uid, again.gang, again.annotations = pod.uid, pod.gang, pod.annotations
                again.initial, again.resubmits = pod.initial, resubmits
                store.recall(pod, RECALLED)
                self._reshape(again, shape)
                self.expect_pod(workload, again, number)
                continue
            store.terminate(pod, outcome)
            if pod.node:
                workload.record.work_lost += max(0, min(pod.leaves, pod.finishes) - pod.started)
                if preemptor and outcome == PREEMPTED:
                    node = self._ledger.node_names[pod.node]
                    self._ledger.preemptions.add((now, preemptor.uid, pod.uid, node, pod.started))

    def _reshape(self, pod: Pod, shape: Shape) -> None:
        """Of a pod that no scheduler has seen."""
        if shape is not pod.shape:
            pod.shape, ledger = shape, self._ledger
            if pod.uid >= 0:
                ledger.reshapes.add((self._store.clock.now, pod.uid, ledger.shape_codes[shape]))

    def _changed(self, shape: Shape, change: str | tuple[str, ...]) -> Shape:
        """With the label of this queue, or with what these flavors add."""
        found = self._shapes.get((shape, change))
        if found is None:
            if len(self._shapes) >= _CACHE_SIZE:
                self._shapes.clear()
            if isinstance(change, str):
                labels = Labels(shape.labels | {QUEUE: change})
                found = Shape(dataclasses.replace(shape.template, labels=labels), shape.spec)
            else:
                found = self._with_flavors(shape, change)
            self._shapes[shape, change] = found
        return found

    def _with_flavors(self, shape: Shape, names: tuple[str, ...]) -> Shape:
        spec, known = shape.spec, self._store.all(ResourceFlavor)
        selector, tolerations = dict(spec.node_selector), dict.fromkeys(spec.tolerations)
        for flavor in (known[name].spec for name in names if name in known):
            selector |= flavor.node_labels
            tolerations |= dict.fromkeys(flavor.tolerations)
        changed = replace(
            spec,
            node_selector=Labels(selector),
            tolerations=tuple(tolerations),
            scheduling_gates=tuple(g for g in spec.scheduling_gates if not is_gate(g.name)),
        )
        return shape if changed == spec else Shape(shape.template, changed)


def is_gate(name: str) -> bool:
    return name.startswith(f"{KUEUE}/")
