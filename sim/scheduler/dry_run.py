"""A dry run says what the scheduler would make of a pod now, without acting on the answer."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, wraps
from typing import NamedTuple, TypeVar

import numpy as np

from sim.cluster.nominations import Nominations
from sim.cluster.view import Nodes
from sim.engine.plugins import is_trusted
from sim.objects.pods.pod import Pod
from sim.scheduler.cycle import Cycle
from sim.scheduler.diagnosis import Diagnosis, first_error
from sim.scheduler.framework.interface import REASON, Nomination
from sim.scheduler.framework.shape_plugins import Refused, ShapePlugins
from sim.scheduler.ties import TieBreaker
from sim.util.arrays import Ints

T = TypeVar("T")

_MOST_DETAILED = 100  # For each plugin, only this many refused nodes get details.


class Rejection(NamedTuple):
    """A plugin's refusal, with its reasons in the words of the FailedScheduling event."""

    plugin: str
    reasons: list[str]


def _calls_plugins(compute: Callable[[DryRun], T]) -> Callable[[DryRun], T]:
    """Wrap a method so that whatever users' plugins draw at random during it is drawn again."""

    @wraps(compute)
    def wrapped(run: DryRun) -> T:
        with run.plugins.profile.rewinding_random():
            return compute(run)

    return wrapped


class DryRun:
    """The scheduler's judgement of one pod on every node. `Scheduler.dry_run` makes it.

    Each answer is worked out when it is first read, so read it before the cluster changes, or
    call `evaluate`. No node is sampled out, nothing is bound or evicted, and neither the search
    cursor nor a random stream moves. A plugin may still warn about the input.
    """

    def __init__(
        self,
        plugins: ShapePlugins,
        pod: Pod,
        nominations: Nominations,
        ties: TieBreaker,
        exhaustive: bool,
    ) -> None:
        self.plugins = plugins
        self.pod = pod
        self._cluster = plugins.cluster
        self._nominations = nominations
        self._ties = ties
        self._exhaustive = exhaustive

    def evaluate(self) -> DryRun:
        """Work out every answer now, so that they all outlast a change to the cluster."""
        for name, attribute in vars(DryRun).items():
            if isinstance(attribute, cached_property):
                getattr(self, name)
        return self

    @cached_property
    @_calls_plugins
    def gate(self) -> str | None:
        """The reason for which a PreEnqueue plugin keeps the pod out of the queue, if one does."""
        steps, states = self.plugins.steps["preEnqueue"], self.plugins.states
        refusals = [call(self.pod, states[handle.index]) for handle, call in steps]
        return next((refusal.reason for refusal in refusals if refusal), None)

    @cached_property
    def prefilter_refusal(self) -> Rejection | None:
        """A PreFilter plugin's refusal of the pod as a whole, if there is one."""
        if self._cycle.prefilter_refusal is None:
            return None
        handle, refusal = self._cycle.prefilter_refusal
        return Rejection(handle.name, [refusal.reason])

    @cached_property
    def candidate_rows(self) -> Ints:
        """The rows that are left after PreFilter and after the cached, node-only filters."""
        if self._cycle.prefilter_refusal:
            return self._cluster.order[:0]
        return self._cycle.candidates.rows

    @cached_property
    @_calls_plugins
    def feasible_rows(self) -> Ints:
        """The rows of the nodes that pass every filter, in search order."""
        if self._cycle.prefilter_refusal:
            return self.candidate_rows
        return self._cycle.feasible(self.candidate_rows, self._cycle.refused)

    @cached_property
    def feasible(self) -> list[str]:
        """The names of the nodes that pass every filter, in search order."""
        return [self._cluster.names[row] for row in self.feasible_rows.tolist()]

    @cached_property
    def schedulable(self) -> bool:
        """Whether a real attempt would find a node: some node passes, and no filter errs."""
        return len(self.feasible_rows) > 0 and not first_error(self._cycle.refused)

    @cached_property
    def nominated(self) -> str | None:
        """The node that the pod is nominated to, if it passes. It is taken without scoring."""
        row = self._cycle.nominated
        return self._cluster.names[row] if row >= 0 and row in self.feasible_rows else None

    @cached_property
    def sample_size(self) -> int:
        """The number of feasible nodes after which a real attempt would stop searching."""
        return self.plugins.profile.nodes_to_find(len(self._cycle.candidates.base))

    @cached_property
    @_calls_plugins
    def scores(self) -> dict[str, Ints]:
        """Each plugin's weighted scores, in the order of `feasible`.

        Unless the run is exhaustive, a plugin that scores all nodes alike may be left out.
        """
        if not len(self.feasible_rows):
            return {}
        return {handle.name: scores for handle, scores in self._cycle.scores(self.feasible_rows)}

    @cached_property
    def totals(self) -> Ints:
        """The sum of the weighted scores of each node, in the order of `feasible`."""
        return sum(self.scores.values(), np.zeros(len(self.feasible_rows), np.int64))

    @cached_property
    def rejected(self) -> dict[str, Rejection]:
        """The first refusal of each node that does not pass, sorted by the node's name."""
        cycle, diagnosis, order = self._cycle, self._diagnosis, self._cluster.order
        by_row: dict[int, Rejection] = {}
        if self.prefilter_refusal:
            by_row = dict.fromkeys(order.tolist(), self.prefilter_refusal)
        elif cycle.narrowed_by:
            left_out = set(order.tolist()) - set(cycle.candidates.base.tolist())
            rejection = Rejection(cycle.narrowed_by[0], [diagnosis.left_out_reason])
            by_row = dict.fromkeys(left_out, rejection)
        for handle, state, rows, verdicts in diagnosis.refused:
            for row, verdict in zip(rows.tolist(), verdicts.tolist(), strict=True):
                if verdict:
                    by_row[row] = Rejection(handle.name, handle.describe(verdict // REASON, state))
        return dict(sorted((self._cluster.names[row], why) for row, why in by_row.items()))

    @property
    @_calls_plugins
    def all_refusals(self) -> list[Refused]:
        """The refusals of a real attempt, and then each built-in filter's of every node.

        Users' filters are asked no more than in a real attempt, since they may rely on the order.
        """
        cycle, refused = self._cycle, list(self._diagnosis.refused)
        if not cycle.prefilter_refusal:
            for step in cycle.filters:
                if is_trusted(step.handle.plugin):
                    cycle.filter(cycle.candidates.base, cycle.nominated_pods, refused, [step])
        return refused

    @cached_property
    def details(self) -> dict[str, list[str]]:
        """What the plugins can add about some of the nodes that they refused, sorted by name."""
        by_name = {}
        for handle, state, rows, verdicts in self._diagnosis.refused:
            for node in Nodes(self._cluster, rows[verdicts != 0][:_MOST_DETAILED]):
                if lines := handle.details(self.pod, node, state):
                    by_name[node.name] = lines
        return dict(sorted(by_name.items()))

    @cached_property
    def cause(self) -> str | None:
        """The main reason for which the pod finds no node, or None if it is schedulable."""
        return None if self.schedulable else self._diagnosis.cause

    @cached_property
    def filter_message(self) -> str | None:
        """The part of `message` that the filters give. Reading it runs no PostFilter plugin."""
        return None if self.schedulable else self._diagnosis.filter_message

    @cached_property
    def message(self) -> str | None:
        """The text of the FailedScheduling event, or None if the pod is schedulable."""
        return None if self.schedulable else self._after_post_filters.message

    @cached_property
    def nomination(self) -> Nomination | None:
        """The node and the victims that preemption would choose, if the pod needs it."""
        return None if self.schedulable else self._after_post_filters.nomination

    @cached_property
    @_calls_plugins
    def unplaceable(self) -> bool:
        """Whether every node would refuse the pod even if it had no other pods."""
        return Diagnosis(self._cycle, self._ties).unplaceable()

    @cached_property
    @_calls_plugins
    def _cycle(self) -> Cycle:
        return Cycle(self.plugins, self.pod, self._nominations)

    @cached_property
    def _diagnosis(self) -> Diagnosis:
        _ = self.feasible_rows  # The filters leave their refusals in the cycle.
        return Diagnosis(self._cycle, self._ties, self._exhaustive)

    @cached_property
    @_calls_plugins
    def _after_post_filters(self) -> Diagnosis:
        if not self.schedulable:
            self._diagnosis.run_post_filters()
        return self._diagnosis
