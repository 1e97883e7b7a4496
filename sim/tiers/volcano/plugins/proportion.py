"""The proportion plugin."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.tiers.volcano.amounts import TOLERANCE, Amounts, request_of
from sim.tiers.volcano.groups import QueueInfo
from sim.tiers.volcano.holdings import Holder
from sim.tiers.volcano.plugins.queue_tree import exceeded
from sim.tiers.volcano.plugins.shares import Shares
from sim.util.jit import lean_kernel

Floats = NDArray[np.float64]
_MOST_ROUNDS = 1000  # The shares converge geometrically, and settle long before this.
# The kernel's table has these layers, with a row for each queue and a column for each resource.
_REQUEST, _GUARANTEE, _LIMIT, _DESERVED = range(4)


class Proportion(Shares):
    """This divides the cluster among the queues by weight, and holds each to its share."""

    def open(self) -> None:
        super().open()
        changed = False
        for row, queue in enumerate(self._queues):
            if self._versions[row] != queue.request_version:
                self._versions[row], changed = queue.request_version, True
                allocated, pending = queue.allocated, queue.pending
                self._table[_REQUEST, row] = [allocated[r] + pending[r] for r in self._names]
                self._weights[row] = queue.object.spec.weight if queue.groups else 0
        if changed:
            self._divide()

    def tree_changed(self) -> None:
        tree, total = self.tree, self.snapshot.total
        self._queues = queues = list(tree.limits)
        self._names = names = list(total | {r: 0 for g in tree.guarantees.values() for r in g})
        self._total = np.array([total[name] for name in names], np.float64)
        self._table = np.zeros((4, len(queues), len(names)))
        self._table[_GUARANTEE] = [[tree.guarantees[q][r] for r in names] for q in queues]
        self._table[_LIMIT] = [[tree.limits[q][r] for r in names] for q in queues]
        self._weights, self._versions = np.zeros(len(queues)), [-1] * len(queues)
        self._rows: list[list[float]] = [[] for _ in queues]
        # These hold for one version of a queue and what it has, and until its share changes.
        self._refusals: dict[QueueInfo, tuple[int, Amounts, dict[tuple[Shape, int], str]]] = {}

    def queue_order(self, queue: QueueInfo) -> tuple[int, float]:
        return -queue.object.spec.priority, queue.allocated.dominant_share(self.deserved[queue])

    def overused(self, queue: QueueInfo) -> bool:
        return self.deserved[queue].within(queue.allocated)

    def refuses_pod(self, queue: QueueInfo, pod: Pod, copies: int = 1) -> str:
        known = self._refusals.get(queue)
        if not (known and known[0] == queue.version and known[1] is queue.allocated):
            known = self._refusals[queue] = queue.version, queue.allocated, {}
        if (refusal := known[2].get(key := (pod.shape, copies))) is None:
            refusal = known[2][key] = self._refusal(queue, request_of(pod.shape), copies)
        return refusal

    refuses_claim = refuses_pod

    def _refusal(self, queue: QueueInfo, asked: Amounts, copies: int) -> str:
        if refusal := self.refuses_queue(queue):
            return refusal
        allocated = queue.allocated
        if not (short := exceeded(asked, allocated, self.deserved[queue], copies)):
            return ""
        # A share that the other queues' weights hold down is not the queue's own limit.
        at_limit = exceeded(asked, allocated, self.tree.limits[queue], copies) == short
        return f"queue {queue.name} is at its {'limit' if at_limit else 'share'} of {short}"

    def reclaimable(self, pod: Pod, candidates: list[Pod]) -> list[Pod]:
        left: dict[QueueInfo, Amounts] = {}
        offered = []
        for other in candidates:
            queue = self.group_of[other].queue
            assert queue is not None
            remaining = left.setdefault(queue, Amounts(queue.allocated))
            if not remaining.within(self.deserved[queue]):
                remaining.add(request_of(other.shape), -1)
                offered.append(other)
        return offered

    def may_offer(self, pod: Pod, holder: Holder) -> bool:
        return not holder.queue.allocated.within(self.deserved[holder.queue])

    def _divide(self) -> None:
        _divide(self._table, self._weights.copy(), self._total.copy(), self._total.copy())
        rows = self._table[_DESERVED].tolist()
        for queue, before, row in zip(self._queues, self._rows, rows, strict=True):
            if row != before:
                self.deserved[queue] = Amounts(zip(self._names, row, strict=True))
                self._refusals.pop(queue, None)
        self._rows = rows


@lean_kernel
def _divide(table: Floats, weights: Floats, remaining: Floats, grown: Floats) -> None:
    """Share out `remaining` in rounds, each of which passes on what satisfied queues left.

    A queue takes part while it has a weight. `grown` is scratch space.
    """
    queues, resources = table.shape[1:]
    for queue in range(queues):
        for r in range(resources):
            table[_DESERVED, queue, r] = 0
    for _ in range(_MOST_ROUNDS):
        all_weights = 0.0
        for queue in range(queues):
            all_weights += weights[queue]
        for r in range(resources):
            grown[r] = 0
        for queue in range(queues):
            if not weights[queue]:
                continue
            part, satisfied, same = weights[queue] / all_weights, True, True
            for r in range(resources):
                before, asked = table[_DESERVED, queue, r], table[_REQUEST, queue, r]
                after = min(before + remaining[r] * part, table[_LIMIT, queue, r], asked)
                after = table[_DESERVED, queue, r] = max(after, table[_GUARANTEE, queue, r])
                grown[r] += after - before
                satisfied &= asked < after + TOLERANCE
                same &= after == before
            if satisfied or same:
                weights[queue] = 0
        used_up, same = True, True
        for r in range(resources):
            left = max(0.0, remaining[r] - grown[r])
            used_up &= left < TOLERANCE
            same &= left == remaining[r]
            remaining[r] = left
        if used_up or same:
            break
