"""A profile's plugins are prepared once for all the pods of one shape.

That settles which plugins take part, and every answer that depends on node objects alone.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from sim.cluster.state import Cluster
from sim.cluster.view import Nodes
from sim.engine.plugins import is_trusted
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.values.quantity import GPU
from sim.scheduler.framework.interface import PASS, SKIP, Only, Reads, Refusal, implements
from sim.scheduler.framework.node_answers import remembering
from sim.scheduler.framework.profile import PluginHandle, RunningProfile, Step
from sim.util.arrays import Ints, Mask, Numbers
from sim.util.reuse import reused

ROW, PLACE, GAP = range(3)


class Refused(NamedTuple):
    """One filter's verdicts on some rows, kept because there may be refusals among them."""

    handle: PluginHandle
    state: Any
    rows: Ints
    verdicts: Ints


class CandidateNodes:
    """The nodes that a cycle has to look at.

    `base` has the rows that PreFilter leaves, in search order, and a *place* is an index into
    it. `rows` has those of them that the leading, cached filters pass.
    """

    def __init__(self, cluster: Cluster, base: Ints, filters: list[tuple[PluginHandle, Any, Ints]]):
        self._cluster = cluster
        self.epoch = cluster.epoch
        self.base = rows = base
        self.refused: list[Refused] = []
        for handle, state, verdicts_by_row in filters:
            verdicts = verdicts_by_row[rows]
            self.refused.append(Refused(handle, state, rows, verdicts))
            rows = rows[verdicts == 0]
        self.rows = rows
        # In this ring, a search that wraps around is one slice.
        self.ring = np.concatenate([rows, rows])
        position = cluster.position
        self._positions, self._base_positions = position.data, position[base].data
        self._places = np.searchsorted(position[base], position[rows]).data
        self._whole = len(rows) == len(cluster.order)

    def first_from(self, place: int) -> int:
        """Return the index in `rows` of the first candidate at or after this place."""
        return place if self._whole else bisect_left(self._places, place)

    def place_of(self, row: int) -> int:
        position = self._positions[row]
        return position if self._whole else bisect_left(self._base_positions, position)

    def holds(self, row: int) -> bool:
        return bool(self.passes[row])

    @cached_property
    def index(self) -> Ints:
        """This table gives kernels the ROW at each place, the PLACE of each row, and the GAP.

        The gap is the number of steps from a place to the next candidate, and 0 at a candidate.
        """
        cluster, size = self._cluster, len(self.base)
        index = np.zeros((3, len(cluster.names)), np.int64)
        left, places = cluster.position[self.rows], np.arange(size)
        index[ROW, :size], index[PLACE] = self.base, cluster.position
        index[GAP, :size] = np.append(left, left[0] + size)[np.searchsorted(left, places)] - places
        return index

    @cached_property
    def passes(self) -> Mask:
        """A flag for each row that says whether it is a candidate."""
        passes = np.zeros(len(self._positions) + 1, np.bool_)
        passes[self.rows] = True
        return passes


class ShapePlugins:
    """The plugins that take part for one shape of pod, each with its prepared state."""

    def __init__(self, profile: RunningProfile, cluster: Cluster, pod: Pod, cached: bool = True):
        """With `cached` off no answer is worked out ahead, so a cycle asks every plugin."""
        self.profile = profile
        self.cluster = cluster
        # This adds any new column now, and not in the middle of a cycle.
        _ = cluster.footprints[pod.shape]
        self.states = states = [handle.prepare(pod) for handle in profile.handles]
        self.steps = profile.steps_without[tuple([state is SKIP for state in states])]
        self.pre_filters = self.steps["preFilter"]
        self.filters = self.steps["filter"]
        self.scorers = self.steps["score"]
        self.binds_without_plugins = profile.binds_by_default and not any(
            map(self.steps.__getitem__, ("reserve", "permit", "preBind", "postBind"))
        )
        self._has_ephemeral_volumes = any(volume.ephemeral for volume in pod.spec.volumes)
        self.narrowed_by: list[str] = []
        self.chunk = 0  # This guesses how many nodes the next search must look at.
        base, leading = cluster.order, []
        if cached:
            base = self._settle_pre_filters(pod)
            if not self.narrowed_by:  # Each DaemonSet pod would cache answers for all nodes.
                leading = self._cache_filters(pod)
                self._cache_scores(pod)
                if not profile.built_in:
                    self.filters = [self._remembering(step, "pre_filter") for step in self.filters]
                    self.scorers = [self._remembering(step, "pre_score") for step in self.scorers]
        if self.narrowed_by:
            self.candidates = CandidateNodes(cluster, base, [])
        else:
            key = (CandidateNodes, *[id(verdicts) for _, _, verdicts in leading])
            # The entry holds the arrays, so that their ids are not used again while it lasts.
            self.candidates = cluster.derived(
                key, lambda: (CandidateNodes(cluster, base, leading), leading)
            )[0]

    def resized(self, pod: Pod) -> Self | None:
        """Return a copy for a pod that differs only in its amounts, or None if that is unsafe."""
        if not self.profile.built_in:
            return None
        states = self.states.copy()
        for handle in self.profile.amount_readers:
            if (state := states[handle.index]) is not SKIP:
                states[handle.index] = handle.hints.resized(pod, state)
        other = object.__new__(type(self))
        other.__dict__ = attributes = self.__dict__.copy()
        attributes["states"] = states
        attributes.pop("needs", None)
        return other

    @cached_property
    def alike(self) -> bool:
        """Whether a refusal of one such pod holds for all of them."""
        points = ("preFilter", "filter", "postFilter")
        steps = [step for point in points for step in self.steps[point]]
        return not self._has_ephemeral_volumes and all(
            step.handle.reads != Reads.ANYTHING for step in steps
        )

    @cached_property
    def fit(self) -> PluginHandle | None:
        """NodeResourcesFit, if it filters."""
        return next((handle for handle, _ in self.steps["filter"] if handle.is_fit), None)

    @property
    def fit_needs(self) -> Sequence[Sequence[int]]:
        """What `BuiltIn.needs` says for NodeResourcesFit."""
        return self.fit.hints.needs(self.states[self.fit.index]) if self.fit else ()

    @cached_property
    def needs(self) -> list[tuple[int, int]]:
        """The columns and amounts that must be free on a node for the filters to pass."""
        return [(column, amount) for column, amount, backed in self.fit_needs if not backed]

    @cached_property
    def filters_before_fit(self) -> frozenset[PluginHandle]:
        """The filters that a cycle runs before NodeResourcesFit, and that are not cached."""
        handles = [handle for handle, _ in self.filters]
        return frozenset(handles[: handles.index(self.fit)] if self.fit in handles else ())

    @cached_property
    def only_built_in_filters(self) -> bool:
        steps = self.profile.points["preFilter"] + self.profile.points["filter"]
        return all(is_trusted(handle.plugin) for handle, _ in steps)

    @cached_property
    def has_users_post_filter(self) -> bool:
        return not all(is_trusted(handle.plugin) for handle, _ in self.steps["postFilter"])

    @cached_property
    def preempts(self) -> bool:
        return any(handle.hints.preempts for handle, _ in self.steps["postFilter"])

    def _settle_pre_filters(self, pod: Pod) -> Ints:
        """Run the PreFilters that read nodes alone once and for all; return the rows to search."""
        base, left = self.cluster.order, []
        for step in self.pre_filters:
            handle = step.handle
            if handle.reads != Reads.NODE:
                left.append(step)
                continue
            answer = step.call(pod, self.states[handle.index])
            if isinstance(answer, Refusal):
                left.append(step)
            elif isinstance(answer, Only):
                base = narrowed(self.cluster, base, answer)
                self.narrowed_by.append(handle.name)
            elif answer is SKIP:
                self.filters = [other for other in self.filters if other.handle is not handle]
            elif answer is not None:
                self.states[handle.index] = answer
        self.pre_filters = left
        return base

    def _cache_filters(self, pod: Pod) -> list[tuple[PluginHandle, Any, Ints]]:
        """Replace the node-only filters by their cached verdicts.

        Those that come before any other filter are taken out, and returned with their verdicts.
        """
        leading: list[tuple[PluginHandle, Any, Ints]] = []
        rest: list[Step] = []
        for step in self.filters:
            handle = step.handle
            if handle.reads != Reads.NODE or handle in [pre.handle for pre in self.pre_filters]:
                rest.append(step)
                continue
            verdicts, everywhere = self._answers(step, pod, "filter")
            if everywhere == PASS:
                continue
            if rest:
                rest.append(Step(handle, _lookup(verdicts)))
            else:
                leading.append((handle, self.states[handle.index], verdicts))
        self.filters = rest
        return leading

    def _cache_scores(self, pod: Pod) -> None:
        scorers = []
        for step in self.scorers:
            if step.handle.reads != Reads.NODE or step.handle.pre_score:
                scorers.append(step)
                continue
            scores, everywhere = self._answers(step, pod, "score")
            if everywhere is None:  # The same score everywhere cannot change the choice.
                scorers.append(Step(step.handle, _lookup(scores)))
        self.scorers = scorers

    def _remembering(self, step: Step, earlier_method: str) -> Step:
        """Have a user's plugin asked only about changed nodes, if it reads no other."""
        plugin = step.handle.plugin
        if is_trusted(plugin) or plugin.reads != Reads.NODE_PODS:
            return step
        if implements(plugin, earlier_method):  # That can give each cycle a state of its own.
            return step
        return Step(step.handle, remembering(step.call, self.cluster))

    def _answers(self, step: Step, pod: Pod, point: str) -> tuple[Numbers, float | None]:
        """Return the answer for each row, and the common answer if all nodes get the same."""
        cluster, handle = self.cluster, step.handle
        state = self.states[handle.index]

        def ask() -> tuple[Numbers, float | None]:
            if not len(cluster.order):
                return np.zeros(len(cluster.names), np.int64), PASS
            answers = step.call(pod, Nodes(cluster, cluster.order), state)
            by_row = np.zeros(len(cluster.names), answers.dtype)
            by_row[cluster.order] = answers
            return by_row, answers.item(0) if (answers == answers[0]).all() else None

        return cluster.derived((handle, point, handle.hints.cache_key(pod, state)), ask)


@reused
def key_without_requests(shape: Shape, with_labels: bool = True) -> Hashable:
    """Return a key that is equal for shapes that differ only in amounts other than GPUs.

    Without `with_labels`, they may also differ in their labels and owners.
    """
    spec, template = shape.spec, shape.template
    return (
        replace(spec, containers=(), init_containers=()),
        *[container.image for container in spec.containers + spec.init_containers],
        *[name for name, amount in shape.requests.items() if amount],
        (shape.requests.get(GPU), shape.ports, shape.namespace),
        (shape.labels, template.owner) if with_labels else (),
        (template.dumped, template.gpu_share, template.max_per_node),
        spec.node_features,
    )


def narrowed(cluster: Cluster, rows: Ints, only: Only) -> Ints:
    """Return those of the rows that `only` names. Both are in search order."""
    position = cluster.position
    named = np.array([cluster.row_of[n] for n in only.names if n in cluster.row_of], np.int64)
    named = cluster.order[np.sort(position[named][position[named] >= 0])]
    return named if rows is cluster.order else named[np.isin(named, rows)]


def _lookup(by_row: Numbers) -> Callable[[Pod, Nodes, object], Numbers]:
    return lambda pod, nodes, state: by_row.take(nodes.rows)
