"""Opportunistic batching gives a pod its node from the ranking that a like pod has just left.

It follows `pkg/scheduler/framework/runtime/batch.go`.
"""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from sim.objects.pods.shape import Shape
from sim.objects.values.duration import MILLISECOND
from sim.scheduler.cycle import Cycle
from sim.scheduler.framework.profile import RunningProfile, Step
from sim.util.arrays import Ints
from sim.util.jit import lean_kernel

_LONGEST_AGE = 500 * MILLISECOND
# The ranking has a column for each node, and these rows. FIXED is the part of the total that is
# not normalized, and from RAW on come the raw scores of the plugins that normalize theirs.
_ROW, _TOTAL, _FIXED, _RAW = range(4)


def signature(profile: RunningProfile, shape: Shape) -> Hashable | None:
    """Return what pods must share to be in one batch, or None if the pod can be in none."""
    parts: list[Hashable] = [profile, shape.template.gpu_share, shape.template.max_per_node]
    for handle in profile.signers:
        if (part := handle.hints.sign(shape)) is None:
            return None
        parts.append(part)
    return tuple(parts)


class Batch:
    """A `Batch` is the ranking of one full cycle, from which its winner has been taken."""

    def __init__(
        self, cycle: Cycle, signed: Hashable, rows: Ints, totals: Ints, now: int, rescores: bool
    ) -> None:
        """With `rescores`, the node that was chosen last competes again if it still has room."""
        self._signed, self._ends, self._rescores = signed, now + _LONGEST_AGE, rescores
        normalized = [step for step in cycle.plugins.scorers if rescores and step.handle.normalize]
        raw = {step: scores for step, scores, _ in cycle.raw_scores(rows, normalized)}
        self._normalized: list[Step] = list(raw)
        self._ranking: Ints = np.array([rows, totals, totals, *raw.values()])
        self._size = len(rows)
        if raw:
            self._ranking[_FIXED] -= self._normalized_totals(cycle)
        _heapify(self._ranking, self._size)
        self.chosen = self._pop()

    def choose(self, cycle: Cycle, signed: Hashable, now: int) -> int:
        """Return the row for the very next pod, or -1 if it needs a full cycle."""
        if not self._size or signed != self._signed or now > self._ends or cycle.nominated >= 0:
            return -1
        if cycle.plugins.cluster.position[self.chosen] < 0:
            return -1
        last = np.array([self.chosen])
        if cycle.candidates.holds(self.chosen) and len(cycle.filter(last, None, [])):
            if not self._rescores:
                return -1
            self._put_back(cycle, last)
        self.chosen = self._pop()
        return self.chosen if cycle.passes_on(self.chosen) else -1

    def _pop(self) -> int:
        self._size -= 1
        return _pop(self._ranking, self._size)

    def _put_back(self, cycle: Cycle, last: Ints) -> None:
        """Score the last node again, and normalize all anew. The others keep their raw scores."""
        entry = self._ranking[:, self._size]
        entry[_FIXED:] = 0
        handles = [step.handle for step in self._normalized]
        for step, scores, _ in cycle.raw_scores(last, cycle.plugins.scorers):
            if step.handle in handles:
                entry[_RAW + handles.index(step.handle)] = scores[0]
            elif not step.handle.normalize:
                entry[_FIXED] += scores[0] * step.handle.weight
        self._size += 1
        ranking = self._ranking[:, : self._size]
        ranking[_TOTAL] = ranking[_FIXED] + self._normalized_totals(cycle)
        _heapify(self._ranking, self._size)

    def _normalized_totals(self, cycle: Cycle) -> Ints | int:
        totals: Ints | int = 0
        for (handle, _), raw in zip(self._normalized, self._ranking[_RAW:], strict=True):
            assert handle.normalize is not None
            scores = handle.normalize(cycle.pod, raw[: self._size], cycle.states[handle.index])
            totals = totals + scores * handle.weight
        return totals


@lean_kernel
def _swap(ranking: Ints, one: int, other: int) -> None:
    for part in range(len(ranking)):
        ranking[part, one], ranking[part, other] = ranking[part, other], ranking[part, one]


@lean_kernel
def _sift_down(ranking: Ints, at: int, size: int) -> None:
    """Move an entry below its higher children. Of two equal ones, the left one rises."""
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and ranking[_TOTAL, child + 1] > ranking[_TOTAL, child]:
            child += 1
        if ranking[_TOTAL, child] <= ranking[_TOTAL, at]:
            break
        _swap(ranking, at, child)
        at = child


@lean_kernel
def _heapify(ranking: Ints, size: int) -> None:
    for at in range(size // 2 - 1, -1, -1):
        _sift_down(ranking, at, size)


@lean_kernel
def _pop(ranking: Ints, left: int) -> int:
    """Move the root to just behind the `left` entries that remain, and return its row."""
    _swap(ranking, 0, left)
    _sift_down(ranking, 0, left)
    return int(ranking[_ROW, left])
