from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any

import msgspec
import numpy as np

from sim.cluster.nominations import Nominations
from sim.cluster.state import Cluster
from sim.cluster.topology import MISSING, DomainCounts, Topology
from sim.cluster.view import Nodes
from sim.engine.plugins import trusted
from sim.objects.decoding import StrictStruct, decode
from sim.objects.kinds.policy import Namespace
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import PodFilter, Shape, Term
from sim.objects.values.selectors import LabelSelector
from sim.scheduler.framework.interface import (
    MAX_SCORE,
    REASON,
    SKIP,
    UNRESOLVABLE,
    UNSCHEDULABLE,
    BuiltIn,
    Reads,
)
from sim.scheduler.plugins.existing_pod_terms import AFFINITY, ANTI_AFFINITY, ExistingPodTerms
from sim.util.arrays import Ints
from sim.util.jit import kernel

_NOT_NEAR = UNRESOLVABLE
_TOO_NEAR = UNSCHEDULABLE + REASON
_UNWELCOME = UNSCHEDULABLE + 2 * REASON


class _Args(StrictStruct, frozen=True):
    hard_pod_affinity_weight: Annotated[int, msgspec.Meta(ge=0, le=100)] = 1
    ignore_preferred_terms_of_existing_pods: bool = False


def _as_incoming(term: Term) -> PodFilter:
    """A defect of 1.34: a pod's own `namespaceSelector` is also tried on no labels at all."""
    by_label = term.pods.namespace_selector
    if by_label is None or not by_label.matches({}):
        return term.pods
    return PodFilter(term.pods.selector, (), LabelSelector())


class _State:
    """Live counts for the pod's own terms, and for the terms of others that pick it."""

    def __init__(self, cluster: Cluster, shape: Shape) -> None:
        self._cluster = cluster
        self.shape = shape
        # Only a pod that matches all the required affinity terms at once counts for any of them.
        self.friends = tuple([_as_incoming(term) for term in shape.affinity])
        self.foes = [(_as_incoming(term),) for term in shape.anti_affinity]
        self.near = [self._tally(term, self.friends) for term in shape.affinity]
        self.apart = list(map(self._tally, shape.anti_affinity, self.foes))
        self.own_weighted = [
            (self._tally(t, (_as_incoming(t),)), t.weight) for t in shape.preferences
        ]
        self.own_friend = bool(self.friends) and self.picks(self.friends, shape)
        self.version = -1
        self.unwelcome: list[DomainCounts] = []
        self.weighted: list[tuple[DomainCounts, int]] = []
        self.weigh_friend = partial(self._weigh, self.friends)
        self.weigh_foes = [partial(self._weigh, foes) for foes in self.foes]

    def refresh(self, held: ExistingPodTerms, hard_weight: int) -> None:
        self.version, self.unwelcome, self.weighted = held.version, [], list(self.own_weighted)
        for (role, term), tally in held.about(self.shape):
            if role == ANTI_AFFINITY:
                self.unwelcome.append(tally)
            elif weight := hard_weight if role == AFFINITY else term.weight:
                self.weighted.append((tally, weight))

    def picks(self, filters: tuple[PodFilter, ...], shape: Shape) -> bool:
        return self._cluster.part(Topology).picks(filters, shape)

    def objections(self, other: Shape) -> list[Term]:
        """The other pod's anti-affinity terms that pick this one."""
        return [term for term in other.anti_affinity if self.picks((term.pods,), self.shape)]

    def weigh_objections(self, pod: Pod) -> int:
        """How many terms of a placed or nominated pod keep this one off its node."""
        terms = self.objections(pod.shape)
        if not terms:
            return 0
        row = pod.row if pod.row >= 0 else self._cluster.part(Nominations).row_of[pod]
        return sum(term.topology_key in self._cluster.nodes[row].labels for term in terms)

    def _weigh(self, filters: tuple[PodFilter, ...], pod: Pod) -> int:
        return self.picks(filters, pod.shape)

    def _tally(self, term: Term, filters: tuple[PodFilter, ...]) -> DomainCounts:
        topology = self._cluster.part(Topology)
        return topology.tally(filters, topology.domains(term.topology_key), terminating=True)


@trusted
class InterPodAffinity(BuiltIn):
    reads = Reads.CLUSTER
    reasons = (
        "node(s) didn't match pod affinity rules",
        "node(s) didn't match pod anti-affinity rules",
        "node(s) didn't satisfy existing pods anti-affinity rules",
    )
    watches = (Namespace,)

    def configure(self, args: Mapping[str, Any]) -> None:
        self._args = decode(args, _Args, "")

    def start(self) -> None:
        self._held = self.context.cluster.part(ExistingPodTerms)

    def prepare(self, pod: Pod) -> Any:
        matters = self._held.in_use or pod.shape.has_pod_affinity
        return _State(self.context.cluster, pod.shape) if matters else SKIP

    def catch_up(self, state: _State) -> None:
        if state.version != self._held.version:
            state.refresh(self._held, self._args.hard_pod_affinity_weight)

    def pre_filter(self, pod: Pod, state: _State) -> Any:
        self.catch_up(state)
        if state.near or state.apart or state.unwelcome:
            return None
        return SKIP  # as upstream, even if a nominated pod would object

    def filter(self, pod: Pod, nodes: Nodes, state: _State) -> Ints:
        rows, verdicts = nodes.rows, np.zeros(len(nodes.rows), np.int64)
        if state.near:
            verdicts[~self._near_friends(nodes, state)] = _NOT_NEAR
        if nodes.what_if is None:
            for tally in state.apart:
                _refuse_occupied(verdicts, rows, tally.domains.of, tally.counts, _TOO_NEAR)
            for tally in state.unwelcome:
                _refuse_occupied(verdicts, rows, tally.domains.of, tally.counts, _UNWELCOME)
            return verdicts
        for tally, weigh in zip(state.apart, state.weigh_foes, strict=True):
            domains = tally.domains.of[rows]
            foes = tally.counts[domains] + nodes.change(weigh) * (domains != MISSING)
            verdicts[(verdicts == 0) & (foes > 0)] = _TOO_NEAR
        objections = nodes.what_if.change(state.weigh_objections)[rows]
        for tally in state.unwelcome:
            objections += tally.counts[tally.domains.of[rows]]
        verdicts[(verdicts == 0) & (objections > 0)] = _UNWELCOME
        return verdicts

    @staticmethod
    def _near_friends(nodes: Nodes, state: _State) -> Any:
        change = nodes.change(state.weigh_friend)
        labelled: Any = True
        near: Any = True
        anywhere: Any = 0
        for tally in state.near:
            domains = tally.domains.of[nodes.rows]
            labelled = labelled & (domains != MISSING)
            near = near & (tally.counts[domains] + change > 0)
            anywhere = anywhere + tally.total + change
        # The first pod of a group that wants to be near itself may go anywhere.
        return labelled & (near | ((anywhere == 0) & state.own_friend))

    def wakes(self, state: _State, other: Shape, arrived: bool) -> bool:
        if state.friends and state.picks(state.friends, other):
            return True
        foe = any(state.picks(foes, other) for foes in state.foes)
        return not arrived and (foe or bool(state.objections(other)))

    def pre_score(self, pod: Pod, nodes: Nodes, state: _State) -> Any:
        return SKIP if self.abstains(state) else None

    def abstains(self, state: _State) -> bool:
        """Other pods' terms can give it a say about any pod, so it is asked each time."""
        self.catch_up(state)
        ignoring = self._args.ignore_preferred_terms_of_existing_pods
        return not state.weighted or (ignoring and not state.own_weighted)

    def score(self, pod: Pod, nodes: Nodes, state: _State) -> Ints:
        sums = np.zeros(len(nodes.rows), np.int64)
        for tally, weight in state.weighted:
            add_weighted(sums, nodes.rows, tally.domains.of, tally.counts, weight)
        return sums

    def normalize_score(self, pod: Pod, scores: Ints, state: _State) -> Ints:
        return stretched(scores)


@kernel
def _refuse_occupied(verdicts: Ints, rows: Ints, of: Ints, counts: Ints, verdict: int) -> None:
    for at in range(np.uint64(len(rows))):
        if counts[of[np.uint64(rows[at])]] > 0 and not verdicts[at]:
            verdicts[at] = verdict


@kernel
def add_weighted(sums: Ints, rows: Ints, of: Ints, counts: Ints, weight: int) -> None:
    for at in range(np.uint64(len(rows))):
        sums[at] += weight * counts[of[np.uint64(rows[at])]]


@kernel
def stretched(sums: Ints) -> Ints:
    lowest = highest = sums[0]
    for at in range(np.uint64(len(sums))):
        lowest, highest = min(lowest, sums[at]), max(highest, sums[at])
    scores, span = np.empty(len(sums), np.int64), max(highest - lowest, 1)
    for at in range(np.uint64(len(sums))):
        scores[at] = int(MAX_SCORE * ((sums[at] - lowest) / span))
    return scores
