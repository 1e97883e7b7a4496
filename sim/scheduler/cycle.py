"""A scheduling cycle filters and scores the nodes for one pod. It never changes the cluster."""

from __future__ import annotations

from collections.abc import Iterator
from types import EllipsisType

import numpy as np

from sim.cluster.nominations import Nominations
from sim.cluster.view import Nodes
from sim.cluster.what_if import WhatIf
from sim.objects.pods.pod import Pod
from sim.scheduler.framework.interface import ERROR, PASS, SKIP, UNSCHEDULABLE, Only, Refusal
from sim.scheduler.framework.profile import PluginHandle, Step
from sim.scheduler.framework.shape_plugins import CandidateNodes, Refused, ShapePlugins, narrowed
from sim.scheduler.framework.verdicts import add_multiple, first_with, passing
from sim.util.arrays import Ints

_NO_ROWS: Ints = np.zeros(0, np.int64)


class Cycle:
    """A `Cycle` is one attempt at one pod, from PreFilter to the scores.

    It holds the plugins' states for this attempt, and collects in `refused` the verdicts from
    which a `Diagnosis` is made if no node passes.
    """

    __slots__ = (
        "_nominated_pods",
        "_nominations",
        "candidates",
        "filters",
        "narrowed_by",
        "nominated",
        "plugins",
        "pod",
        "prefilter_refusal",
        "refused",
        "states",
    )

    def __init__(self, plugins: ShapePlugins, pod: Pod, nominations: Nominations) -> None:
        """Start the cycle by running the PreFilter plugins."""
        self.plugins = plugins
        self.pod = pod
        self.states = plugins.states
        self.filters = plugins.filters
        self.candidates = plugins.candidates
        self.narrowed_by = plugins.narrowed_by
        self.refused: list[Refused] = []
        self.prefilter_refusal: tuple[PluginHandle, Refusal] | None = None
        # This is the row that the pod is nominated to, or -1.
        self.nominated = nominations.row_of.get(pod, -1)
        self._nominations = nominations
        self._nominated_pods: WhatIf | EllipsisType | None = ... if nominations.row_of else None
        for handle, pre_filter in plugins.pre_filters:
            answer = pre_filter(pod, self.states[handle.index])
            if answer is SKIP:
                self.filters = [step for step in self.filters if step.handle is not handle]
            elif answer is not None and not self._take_pre_filter_answer(handle, answer):
                break

    @property
    def nominated_pods(self) -> WhatIf | None:
        """A what-if that adds the nominated pods which this pod must leave room for, if any."""
        if self._nominated_pods is ...:
            self._nominated_pods = self._nominations.pods_ahead_of(self.pod)
        return self._nominated_pods

    def _take_pre_filter_answer(self, handle: PluginHandle, answer: object) -> bool:
        """Apply a refusal, a list of nodes or a new state. Return whether PreFilter goes on."""
        if isinstance(answer, Refusal):
            self.prefilter_refusal = (handle, answer)
            return answer.code == UNSCHEDULABLE
        if isinstance(answer, Only):
            cluster, candidates = self.plugins.cluster, self.candidates
            leading = [
                (entry.handle, entry.state, _by_row(entry, len(cluster.names)))
                for entry in candidates.refused
            ]
            self.candidates = CandidateNodes(
                cluster, narrowed(cluster, candidates.base, answer), leading
            )
            self.narrowed_by = [*self.narrowed_by, handle.name]
        else:
            self.states = self.states.copy()
            self.states[handle.index] = answer
        return True

    def filter(
        self,
        rows: Ints,
        what_if: WhatIf | None,
        refused: list[Refused],
        steps: list[Step] | None = None,
    ) -> Ints:
        """Return the rows that pass, and add to `refused`. A refused row meets no later filter."""
        pod, states, cluster = self.pod, self.states, self.plugins.cluster
        if steps is None:
            steps = self.filters
        for handle, call in steps:
            if not len(rows):
                break
            state = states[handle.index]
            verdicts = call(pod, Nodes(cluster, rows, what_if), state)
            if len(kept := passing(rows, verdicts)) < len(rows):
                refused.append(Refused(handle, state, rows, verdicts))
                rows = kept
        return rows

    def feasible(self, rows: Ints, refused: list[Refused]) -> Ints:
        """Return the rows that pass both with and without their nominated pods.

        Both are needed because a nominated pod may never come.
        """
        if nominated_pods := self.nominated_pods:
            rows = self.filter(rows, nominated_pods, refused)
        return self.filter(rows, None, refused)

    def passes_on(self, row: int) -> bool:
        """Return whether the pod passes every filter on one node."""
        if not self.candidates.holds(row):
            return False
        rows = np.array([row])
        if self._nominations.on(row) in ([], [self.pod]):
            return len(self.filter(rows, None, [])) == 1
        return len(self.feasible(rows, [])) == 1

    def search(self, cursor: int) -> tuple[Ints, int]:
        """Search from the cursor until enough nodes are feasible.

        Return their rows, and the number of nodes by which the cursor is to advance.
        """
        plugins, candidates = self.plugins, self.candidates
        size, total = len(candidates.base), len(candidates.rows)
        if not total:
            return _NO_ROWS, size
        wanted = plugins.profile.nodes_to_find(size)
        place = cursor % size
        first = at = candidates.first_from(place)
        end, chunk = first + total, max(plugins.chunk, wanted + 1)
        feasible = _NO_ROWS
        while at < end:
            more = self.feasible(candidates.ring[at : min(at + chunk, end)], self.refused)
            feasible = np.concatenate([feasible, more]) if len(feasible) else more
            at += chunk
            if len(feasible) > wanted:  # Upstream finds one node too many, and throws it away.
                searched = (candidates.place_of(feasible.item(wanted)) - place) % size
                if self.refused:
                    plugins.chunk = (at - first) * (wanted + 1) // len(feasible) * 9 // 8
                    self._ignore_unsampled_errors(place, searched)
                else:
                    plugins.chunk = 0
                return feasible[:wanted], searched
            chunk *= 2
        plugins.chunk = total
        return feasible, size

    def _ignore_unsampled_errors(self, place: int, searched: int) -> None:
        """Clear errors on nodes beyond the sample, which upstream would never have reached."""
        candidates = self.candidates
        for handle, _, rows, verdicts in self.refused:
            if handle.may_err and first_with(ERROR, verdicts):
                steps = np.array([candidates.place_of(row) - place for row in rows.tolist()])
                verdicts[steps % len(candidates.base) > searched] = PASS

    def scores(self, rows: Ints) -> Iterator[tuple[PluginHandle, Ints]]:
        """Yield each plugin's normalized scores times its weight, in a new array."""
        for handle, scores in self._unweighted(rows, self.plugins.scorers):
            yield handle, scores * handle.weight

    def add_scores(self, totals: Ints, rows: Ints, steps: list[Step]) -> Ints:
        """Add these plugins' weighted scores to `totals` in place, and return it."""
        for handle, scores in self._unweighted(rows, steps):
            add_multiple(totals, scores, handle.weight)
        return totals

    def _unweighted(self, rows: Ints, steps: list[Step]) -> Iterator[tuple[PluginHandle, Ints]]:
        for (handle, _), scores, state in self.raw_scores(rows, steps):
            yield handle, handle.normalize(self.pod, scores, state) if handle.normalize else scores

    def raw_scores(self, rows: Ints, steps: list[Step]) -> Iterator[tuple[Step, Ints, object]]:
        """Yield the steps that do not skip the pod, with their scores and their states."""
        pod, nodes = self.pod, Nodes(self.plugins.cluster, rows)
        for step in steps:
            handle, score = step
            state = self.states[handle.index]
            if handle.pre_score and (answer := handle.pre_score(pod, nodes, state)) is not None:
                if answer is SKIP:
                    continue
                state = answer
            yield step, score(pod, nodes, state), state


def _by_row(refused: Refused, size: int) -> Ints:
    verdicts = np.zeros(size, np.int64)
    verdicts[refused.rows] = refused.verdicts
    return verdicts
