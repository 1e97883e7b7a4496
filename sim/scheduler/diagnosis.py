"""A diagnosis says why no node passed, and what the PostFilter plugins make of that."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property

import numpy as np

from sim.cluster.view import Nodes
from sim.scheduler.cycle import Cycle
from sim.scheduler.framework.interface import (
    ERROR,
    REASON,
    UNRESOLVABLE,
    UNSCHEDULABLE,
    Nomination,
    Refusal,
)
from sim.scheduler.framework.profile import PluginHandle
from sim.scheduler.framework.shape_plugins import Refused
from sim.scheduler.framework.verdicts import count_refusals, first_with, mark, marked
from sim.scheduler.ties import TieBreaker
from sim.util.arrays import Ints

NO_NODES = "no nodes available to schedule pods"


def reasons(refused: Iterable[Refused]) -> Iterator[tuple[int, str, int]]:
    """Yield the code and the text of each reason, with the number of nodes that it holds for."""
    for handle, state, _, verdicts in refused:
        for verdict, count in count_refusals(verdicts):
            for text in handle.describe(verdict // REASON, state):
                yield verdict % REASON, text, count


def availability(nodes: int, counts: Mapping[str, int]) -> str:
    """Word the counts of reasons as kube-scheduler does: `0/3 nodes are available: ...`."""
    listed = ", ".join(sorted([f"{count} {text}" for text, count in counts.items() if count]))
    return f"0/{nodes} nodes are available:" + (f" {listed}." if listed else "")


def first_error(refused: Iterable[Refused]) -> str | None:
    """Return the text of the first filter error, if any. One error ends the whole attempt."""
    for handle, state, _, verdicts in refused:
        if handle.may_err and (error := first_with(ERROR, verdicts)):
            text = ", ".join(handle.describe(error // REASON, state))
            return f'running "{handle.name}" filter plugin: {text}'
    return None


class Diagnosis:
    """A `Diagnosis` is the account of a cycle in which no node passed.

    PostFilter plugins are given it. They read `unschedulable`, and may run the cycle's filters
    again.
    """

    def __init__(self, cycle: Cycle, ties: TieBreaker, exhaustive: bool = False) -> None:
        self.cycle = cycle
        self.ties = ties
        # If this is set, preemption looks at every node and not at a sample.
        self.exhaustive = exhaustive
        self.cluster = cycle.plugins.cluster
        self.refused = [] if cycle.prefilter_refusal else cycle.candidates.refused + cycle.refused
        self.error = first_error(self.refused)
        self.nomination: Nomination | None = None
        self.keeps_nomination = True
        # A PostFilter plugin may leave a change here, for the scheduler to make.
        self.remedy: Callable[[], None] | None = None
        self._post_filter_reasons: list[str] = []
        self._unschedulable: Nodes | None = None
        self._counted: list[tuple[int, str, int]] | None = None

    @property
    def unschedulable(self) -> Nodes:
        """The nodes on which evicting pods might help, in search order."""
        if self._unschedulable is None:
            self._unschedulable = Nodes(self.cluster, self._helpful_rows())
        return self._unschedulable

    def _helpful_rows(self) -> Ints:
        order = self.cluster.order
        if prefilter_refusal := self.cycle.prefilter_refusal:
            return order if prefilter_refusal[1].code == UNSCHEDULABLE else order[:0]
        helps = np.zeros(len(self.cluster.names), np.bool_)
        for _, _, rows, verdicts in self.refused:
            mark(helps, rows, verdicts, UNSCHEDULABLE)
        return marked(helps, order)

    @cached_property
    def refusers(self) -> list[PluginHandle]:
        """The plugins that refused the pod or some node, or that narrowed the search.

        There are none after an error, or if there are no nodes.
        """
        if self.error or not len(self.cluster.order):
            return []
        if self.cycle.prefilter_refusal:
            return [self.cycle.prefilter_refusal[0]]
        refusers = [each.handle for each in self.refused if np.count_nonzero(each.verdicts)]
        if names := self.cycle.narrowed_by:
            refusers += [
                handle for handle in self.cycle.plugins.profile.handles if handle.name in names
            ]
        return list(dict.fromkeys(refusers))

    def prefilter_stopped_before(self, plugin: str) -> bool:
        """Return whether a refusal ended PreFilter before that plugin had its turn."""
        prefilter_refusal = self.cycle.prefilter_refusal
        if not prefilter_refusal or prefilter_refusal[1].code == UNSCHEDULABLE:
            return False
        names = [handle.name for handle in self.cycle.plugins.profile.handles]
        return prefilter_refusal[0].index < names.index(plugin)

    def run_post_filters(self) -> None:
        """Run PostFilter until a plugin nominates a node, or refuses for good."""
        cycle = self.cycle
        if self.error or not len(self.cluster.order):
            return
        for handle, post_filter in cycle.plugins.steps["postFilter"]:
            answer = post_filter(cycle.pod, self, cycle.states[handle.index])
            if isinstance(answer, Nomination):
                self.nomination = answer
                self._post_filter_reasons = [answer.reason] if answer.reason else []
                return
            if isinstance(answer, Refusal):
                if answer.code != UNSCHEDULABLE:
                    self._post_filter_reasons = [answer.reason]
                    return
                self._post_filter_reasons.append(answer.reason)

    @property
    def repeats_nomination(self) -> bool:
        """Whether the pod already has a usable nomination, and the new one evicts nobody new."""
        victims = self.nomination.victims if self.nomination else ()
        nobody_new = self.cycle.nominated >= 0 and all(victim.terminating for victim in victims)
        return nobody_new and self.cycle.nominated in self.unschedulable.rows

    @cached_property
    def message(self) -> str:
        """The text of the FailedScheduling event."""
        if self.error:
            return self.error
        return f"{self.filter_message} {', '.join(self._post_filter_reasons)}".rstrip()

    @property
    def filter_message(self) -> str:
        """The start of `message`, without what the PostFilter plugins add."""
        nodes = len(self.cluster.order)
        if self.error or not nodes:
            return self.error or NO_NODES
        if prefilter_refusal := self.cycle.prefilter_refusal:
            return f"0/{nodes} nodes are available: {prefilter_refusal[1].reason}."
        counts: dict[str, int] = defaultdict(int)
        for _, reason, count in self._reasons:
            counts[reason] += count
        if left_out := nodes - len(self.cycle.candidates.base):
            counts[self.left_out_reason] += left_out
        return availability(nodes, counts)

    @property
    def cause(self) -> str:
        """All the reasons that could end when other pods leave, or else the commonest other."""
        if self.error or not len(self.cluster.order):
            return self.error or NO_NODES
        if self.cycle.prefilter_refusal:
            return self.cycle.prefilter_refusal[1].reason
        by_pods = [refused for refused in self.refused if refused.handle.refuses_until_pods_leave]
        temporary = {reason for _, reason, _ in reasons(by_pods)}
        temporary |= {reason for code, reason, _ in self._reasons if code == UNSCHEDULABLE}
        if temporary:
            return " and ".join(sorted(temporary))
        counts: dict[str, int] = defaultdict(int)
        for handle, state, _, verdicts in self.refused:
            for verdict, count in count_refusals(verdicts):
                counts[" and ".join(sorted(handle.describe(verdict // REASON, state)))] += count
        return min(counts, key=lambda text: (-counts[text], text), default=self.left_out_reason)

    @property
    def left_out_reason(self) -> str:
        """The reason that is given for the nodes that PreFilter left out of the search."""
        return f"node(s) didn't satisfy plugin(s) [{' '.join(sorted(self.cycle.narrowed_by))}]"

    @property
    def _reasons(self) -> list[tuple[int, str, int]]:
        if self._counted is None:
            self._counted = list(reasons(self.refused))
        return self._counted

    def unplaceable(self) -> bool:
        """Return whether every node has some refusal that taking its pods away would not end."""
        cycle = self.cycle
        if cycle.prefilter_refusal:
            return cycle.prefilter_refusal[1].code != UNSCHEDULABLE
        rows = cycle.candidates.rows
        for handle, call in cycle.filters:
            if len(rows):
                arguments = cycle.pod, Nodes(self.cluster, rows), cycle.states[handle.index]
                if handle.refuses_until_pods_leave:
                    rows = rows[~handle.hints.refuses_when_empty(*arguments)]
                else:
                    rows = rows[call(*arguments) % REASON != UNRESOLVABLE]
        return not len(rows)
