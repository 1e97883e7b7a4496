"""The pods of workloads: expected while they wait, created with their flavors, and evicted."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain

from msgspec.structs import replace

from sim.engine.api.admission_hook import RECALLED
from sim.engine.api.store import Store
from sim.engine.causes import SCHEDULING, Cause, CauseCode
from sim.engine.ledger import EVICTED, PREEMPTED
from sim.objects.decoding import Labels
from sim.objects.kinds.frameworks import KUEUE
from sim.objects.meta import QUEUE
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.tiers.kueue.api.kinds import ResourceFlavor
from sim.tiers.kueue.api.pending_reasons import PendingReason
from sim.tiers.kueue.cache.state import Workload
from sim.tiers.kueue.topology.places import NodeLabels, WorkloadPlaces
from sim.tiers.kueue.topology.room import Room

_TIER = "kueue"
_CACHE_SIZE = 8192


@cache
def cause_of(reason: PendingReason, short_of: str = "") -> Cause:
    """Return the cause that the ledger records for pods that wait for this reason."""
    return Cause(_TIER, f"{reason} ({short_of})" if short_of else reason.value, CauseCode.ADMISSION)


def waiting_pods(workload: Workload) -> Iterator[Pod]:
    """Iterate over the pods that wait for the workload's admission."""
    return chain.from_iterable(workload.admission_request.waiting.values())


class WorkloadPods:
    """The operations on a workload's pods.

    Most pods are only expected until their workload is admitted, and are created then. A `gated`
    pod exists already, so it is ungated instead.
    """

    def __init__(self, store: Store, room: Room) -> None:
        self._store, self._ledger, self._room = store, store.ledger, room
        self._tied: dict[tuple[Shape, NodeLabels], Shape] = {}
        self._shapes: dict[tuple[Shape, str | tuple[str, ...]], Shape] = {}

    def forget_flavors(self) -> None:
        """Drop the cached shapes, because the ResourceFlavors may have changed."""
        self._shapes.clear()

    def expect_pod(self, workload: Workload, pod: Pod, pod_set: int) -> None:
        """Add a pod to those that wait for the workload's admission, and start its wait."""
        name = workload.local_queue.partition("/")[2]
        if name and pod.shape.labels.get(QUEUE) != name:  # Results group pods by this label.
            self._reshape(pod, self._variant(pod.shape, name))
        if pod.uid < 0:
            self._store.expect_pod(pod)
        pod.admission_request = workload.admission_request
        workload.admission_request.waiting[pod_set].append(pod)
        if workload.pending_reason:
            cause = cause_of(workload.pending_reason, workload.short_of)
            self._ledger.wait(self._store.clock.now, pod, cause)

    def set_pending_reason(
        self, workload: Workload, reason: PendingReason, short_of: str = ""
    ) -> None:
        """Record why the workload's waiting pods wait from now on."""
        if reason != workload.pending_reason or short_of != workload.short_of:
            workload.pending_reason, workload.short_of = reason, short_of
            for pod in waiting_pods(workload):
                self._ledger.wait(self._store.clock.now, pod, cause_of(reason, short_of))

    def create_pods(self, workload: Workload, most: int | None) -> list[Pod]:
        """Create or ungate as many waiting pods as the admission allows, and return them."""
        store, made = self._store, list[Pod]()
        for index, chosen in enumerate(workload.flavors or ()):
            waiting = workload.admission_request.waiting[index]
            vacant = workload.vacant.get(index)
            while waiting and workload.live_counts[index] < workload.counts[index] and vacant != []:
                if len(made) == most:
                    return made
                made.append(pod := waiting.popleft())
                self.adopt(workload, pod, index)
                self._ledger.wait(store.clock.now, pod, SCHEDULING)
                shape = self.with_flavors(pod.shape, chosen)
                if vacant:
                    shape = self._give_place(workload, pod, index, shape)
                if pod.gated:
                    pod.gated = False
                    store.reshape(pod, shape)
                    continue
                self._reshape(pod, shape)
                if pod.key in store.pods:  # The pod that it replaces is still terminating.
                    pod.name = store.free_name(pod.namespace, pod.name)
                    pod.key = f"{pod.namespace}/{pod.name}"
                    self._ledger.pod_names[pod.uid] = pod.name
                store.create(pod)
        return made

    def set_places(self, workload: Workload, places: WorkloadPlaces) -> None:
        """Take or change the workload's places. A pod without a node follows a place that moved.

        Places are given out in the order of their paths, so pods of close ranks are neighbours.
        """
        workload.places = places
        vacant = {each.pod_set: each.counts.copy() for each in places}
        held, workload.place_of, moved = workload.place_of, {}, []
        for pod, place in held.items():
            if (left := vacant[workload.live_pods[pod][0]]).get(place):
                left[place] -= 1
                workload.place_of[pod] = place
            elif not pod.node:
                moved.append(pod)
        workload.vacant = {
            index: [place for place in reversed(left) for _ in range(left[place])]
            for index, left in vacant.items()
        }
        for pod in moved:
            index = workload.live_pods[pod][0]
            self._store.reshape(pod, self._give_place(workload, pod, index, pod.shape))

    def _give_place(self, workload: Workload, pod: Pod, pod_set: int, shape: Shape) -> Shape:
        """Give the pod a vacant place, and return the shape with a node selector for it."""
        place = workload.place_of[pod] = workload.vacant[pod_set].pop()
        self._room.note_placed(pod)
        places = next(each for each in workload.places if each.pod_set == pod_set)
        key = shape, places.node_selector(place)
        if (tied := self._tied.get(key)) is None:
            if len(self._tied) >= _CACHE_SIZE:
                self._tied.clear()
            selector = Labels(shape.spec.node_selector | dict(key[1]))
            tied = self._tied[key] = Shape(
                shape.template, replace(shape.spec, node_selector=selector)
            )
            tied.own_node_selector = shape.own_node_selector
        return tied

    def with_flavors(self, shape: Shape, chosen: dict[str, str]) -> Shape:
        """Return the shape with the node labels and tolerations of the chosen flavors."""
        return self._variant(shape, tuple(dict.fromkeys(chosen.values())))

    def with_any_flavor(self, shape: Shape) -> Shape:
        """Return a shape that fits wherever the pod would fit with some flavor.

        It has the tolerations of every flavor, and the node labels of none.
        """
        spec = self._add_flavors(shape, tuple(self._store.all(ResourceFlavor))).spec
        return Shape(shape.template, replace(spec, node_selector=shape.spec.node_selector))

    def adopt(self, workload: Workload, pod: Pod, pod_set: int) -> None:
        """Count a pod among the workload's live pods."""
        pod.admission_request, workload.live_pods[pod] = (
            workload.admission_request,
            (pod_set, pod.shape),
        )
        workload.live_counts[pod_set] += 1

    def withdraw(self, workload: Workload, keep: Sequence[int]) -> list[Pod]:
        """Drop the waiting pods beyond `keep[i]` in each pod set `i`, and return them."""
        gone = []
        for index, waiting in workload.admission_request.waiting.items():
            while len(waiting) > (keep[index] if index < len(keep) else 0):
                gone.append(pod := waiting.pop())
                pod.admission_request = None
                if not pod.gated:
                    self._store.withdraw(pod)
        return gone

    def evict(
        self, workload: Workload, outcome: str, by: Workload | None, keep_waiting: bool
    ) -> None:
        """Terminate the workload's live pods, and record the work that they lose.

        With `keep_waiting`, a pod that has no node goes back to waiting, and its latency keeps
        counting.
        """
        store, now = self._store, self._store.clock.now
        live, workload.live_pods = workload.live_pods, {}
        workload.live_counts.clear()
        workload.ready_pods.clear()
        workload.vacant, workload.place_of = {}, {}
        preemptor = by and next(waiting_pods(by), None)
        for pod, (index, shape) in live.items():
            resubmits, pod.resubmits = pod.resubmits, False
            pod.admission_request, pod.replaced = None, True
            if keep_waiting and not pod.node:
                successor = Pod(pod.name, pod.shape, pod.run_time)
                successor.uid, successor.gang, successor.annotations = (
                    pod.uid,
                    pod.gang,
                    pod.annotations,
                )
                successor.initial, successor.resubmits = pod.initial, resubmits
                store.remove_pod_keeping_wait(pod, RECALLED)
                self._reshape(successor, shape)
                self.expect_pod(workload, successor, index)
                continue
            if outcome == EVICTED:
                store.ledger.evict(now, pod, "Kueue")
            store.terminate(pod, outcome)
            if pod.node:
                workload.record.work_lost += max(0, min(pod.leaves, pod.finishes) - pod.started)
                if preemptor and outcome == PREEMPTED:
                    node = self._ledger.node_names[pod.node]
                    self._ledger.preemptions.add((now, preemptor.uid, pod.uid, node, pod.started))

    def _reshape(self, pod: Pod, shape: Shape) -> None:
        """Change the shape of a pod that no scheduler has seen, so no watcher needs to know."""
        if shape is not pod.shape:
            pod.shape, ledger = shape, self._ledger
            if pod.uid >= 0:
                ledger.reshapes.add((self._store.clock.now, pod.uid, ledger.shape_codes[shape]))

    def _variant(self, shape: Shape, change: str | tuple[str, ...]) -> Shape:
        """Return the shape with the label of the named queue, or with a tuple of flavors."""
        changed = self._shapes.get((shape, change))
        if changed is None:
            if len(self._shapes) >= _CACHE_SIZE:
                self._shapes.clear()
            if isinstance(change, str):
                labels = Labels(shape.labels | {QUEUE: change})
                changed = Shape(dataclasses.replace(shape.template, labels=labels), shape.spec)
            else:
                changed = self._add_flavors(shape, change)
            self._shapes[shape, change] = changed
        return changed

    def _add_flavors(self, shape: Shape, names: tuple[str, ...]) -> Shape:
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
    """Return whether a scheduling gate is one of Kueue's."""
    return name.startswith(f"{KUEUE}/")
