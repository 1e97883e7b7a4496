"""One pod's scheduling cycle, up to the choice of a node. Nothing here changes the cluster."""

from __future__ import annotations

from collections.abc import Iterator
from types import EllipsisType
from typing import Any

import numpy as np

from sim.cluster.nominations import Nominations
from sim.cluster.view import Nodes
from sim.cluster.what_if import WhatIf
from sim.objects.pods.pod import Pod
from sim.scheduler.framework.interface import ERROR, PASS, SKIP, UNSCHEDULABLE, Only, Refusal
from sim.scheduler.framework.profile import PluginHandle, Step
from sim.scheduler.framework.shape_plugins import CandidateNodes, Refused, ShapePlugins, narrowed
from sim.scheduler.framework.verdicts import add_times, first_with, passing
from sim.util.arrays import Ints

_NO_ROWS: Ints = np.zeros(0, np.int64)


class Cycle:
    __slots__ = (
        "_ahead",
        "_nominations",
        "filters",
        "narrowed_by",
        "nominated",
        "plan",
        "pod",
        "prefilter_refusal",
        "refused",
        "sieve",
        "states",
    )

    def __init__(self, plan: ShapePlugins, pod: Pod, nominations: Nominations) -> None:
        """Runs the PreFilter plugins."""
        self.plan = plan
        self.pod = pod
        self.states = plan.states
        self.filters = plan.filters
        self.sieve = plan.sieve
        self.narrowed_by = plan.narrowed_by
        self.refused: list[Refused] = []
        self.prefilter_refusal: tuple[PluginHandle, Refusal] | None = (
            None  # a PreFilter's refusal of the whole pod
        )
        self.nominated = nominations.row_of.get(pod, -1)  # the row that the pod is nominated to
        self._nominations = nominations
        self._ahead: WhatIf | EllipsisType | None = ... if nominations.row_of else None
        for member, pre_filter in plan.pre_filters:
            answer = pre_filter(pod, self.states[member.index])
            if answer is SKIP:
                self.filters = [step for step in self.filters if step.member is not member]
            elif answer is not None and not self._take(member, answer):
                break

    @property
    def ahead(self) -> WhatIf | None:
        """Adds the nominated pods that this one must leave room for."""
        if self._ahead is ...:
            self._ahead = self._nominations.ahead_of(self.pod)
        return self._ahead

    def _take(self, member: PluginHandle, answer: Any) -> bool:
        """Return whether the other PreFilter plugins are to run."""
        if isinstance(answer, Refusal):
            self.prefilter_refusal = (member, answer)
            return answer.code == UNSCHEDULABLE
        if isinstance(answer, Only):
            cluster, sieve = self.plan.cluster, self.sieve
            leading = [(r.member, r.state, _by_row(r, len(cluster.names))) for r in sieve.refused]
            self.sieve = CandidateNodes(cluster, narrowed(cluster, sieve.base, answer), leading)
            self.narrowed_by = [*self.narrowed_by, member.name]
        else:
            self.states = self.states.copy()
            self.states[member.index] = answer
        return True

    def filter(
        self,
        rows: Ints,
        what_if: WhatIf | None,
        refused: list[Refused],
        steps: list[Step] | None = None,
    ) -> Ints:
        """Return the rows that pass, and append the refusals. A row stops at its first."""
        pod, states, cluster = self.pod, self.states, self.plan.cluster
        for member, call in self.filters if steps is None else steps:
            if not len(rows):
                break
            state = states[member.index]
            verdicts = call(pod, Nodes(cluster, rows, what_if), state)
            if len(kept := passing(rows, verdicts)) < len(rows):
                refused.append(Refused(member, state, rows, verdicts))
                rows = kept
        return rows

    def feasible(self, rows: Ints, refused: list[Refused]) -> Ints:
        """A node must pass with the pods nominated to it, and without: they may never come."""
        if ahead := self.ahead:
            rows = self.filter(rows, ahead, refused)
        return self.filter(rows, None, refused)

    def passes_on(self, row: int) -> bool:
        if not self.sieve.holds(row):
            return False
        alone = self._nominations.on(row) in ([], [self.pod])
        rows = np.array([row])
        return len(self.filter(rows, None, []) if alone else self.feasible(rows, [])) == 1

    def search(self, cursor: int) -> tuple[Ints, int]:
        """Return the feasible rows that the sampling keeps, and how many nodes that took."""
        plan, sieve = self.plan, self.sieve
        size, total = len(sieve.base), len(sieve.rows)
        if not total:
            return _NO_ROWS, size
        wanted = plan.profile.nodes_to_find(size)
        place = cursor % size
        first = at = sieve.first_from(place)
        end, chunk = first + total, max(plan.chunk, wanted + 1)
        found = _NO_ROWS
        while at < end:
            more = self.feasible(sieve.ring[at : min(at + chunk, end)], self.refused)
            found = np.concatenate([found, more]) if len(found) else more
            at += chunk
            if len(found) > wanted:  # upstream finds one too many, and throws it away
                taken = (sieve.place_of(found.item(wanted)) - place) % size
                if self.refused:
                    plan.chunk = (at - first) * (wanted + 1) // len(found) * 9 // 8
                    self._pardon_beyond(place, taken)
                else:
                    plan.chunk = 0
                return found[:wanted], taken
            chunk *= 2
        plan.chunk = total
        return found, size

    def _pardon_beyond(self, place: int, taken: int) -> None:
        """Upstream never gets to those nodes, so an error there does not end the attempt."""
        sieve = self.sieve
        for member, _, rows, verdicts in self.refused:
            if member.errs and first_with(ERROR, verdicts):
                steps = np.array([sieve.place_of(row) - place for row in rows.tolist()])
                verdicts[steps % len(sieve.base) > taken] = PASS

    def scores(self, rows: Ints) -> Iterator[tuple[PluginHandle, Ints]]:
        """Each plugin's normalized scores times its weight, in an array of their own."""
        for member, scores in self._unweighted(rows, self.plan.scorers):
            yield member, scores * member.weight

    def add_scores(self, totals: Ints, rows: Ints, steps: list[Step]) -> Ints:
        for member, scores in self._unweighted(rows, steps):
            add_times(totals, scores, member.weight)
        return totals

    def _unweighted(self, rows: Ints, steps: list[Step]) -> Iterator[tuple[PluginHandle, Ints]]:
        pod, nodes = self.pod, Nodes(self.plan.cluster, rows)
        for member, score in steps:
            state = self.states[member.index]
            if member.pre_score and (answer := member.pre_score(pod, nodes, state)) is not None:
                if answer is SKIP:
                    continue
                state = answer
            scores = score(pod, nodes, state)
            if member.normalize:
                scores = member.normalize(pod, scores, state)
            yield member, scores


def _by_row(refused: Refused, size: int) -> Ints:
    verdicts = np.zeros(size, np.int64)
    verdicts[refused.rows] = refused.verdicts
    return verdicts
