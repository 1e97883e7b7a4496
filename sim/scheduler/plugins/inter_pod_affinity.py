"""InterPodAffinity places pods near to or away from other pods.

It follows `pkg/scheduler/framework/plugins/interpodaffinity/`.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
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
from sim.objects.kinds.node import Node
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
    Skip,
)
from sim.scheduler.plugins.existing_pod_terms import AFFINITY, ANTI_AFFINITY, ExistingPodTerms
from sim.util.arrays import Ints, Mask
from sim.util.jit import kernel

_AFFINITY_UNMET = UNRESOLVABLE
_ANTI_AFFINITY_UNMET = UNSCHEDULABLE + REASON
_EXISTING_TERM_UNMET = UNSCHEDULABLE + 2 * REASON


class _Args(StrictStruct, frozen=True):
    hard_pod_affinity_weight: Annotated[int, msgspec.Meta(ge=0, le=100)] = 1
    ignore_preferred_terms_of_existing_pods: bool = False


def _as_incoming(term: Term) -> PodFilter:
    """Return the filter that a term of the incoming pod really applies.

    Through a defect of 1.34, its `namespaceSelector` is also tried on an empty set of labels,
    and selects every namespace if that matches.
    """
    by_label = term.pods.namespace_selector
    if by_label is None or not by_label.matches({}):
        return term.pods
    return PodFilter(term.pods.selector, (), LabelSelector())


class AffinityState:
    """Live counts for the pod's own terms, and for the terms of other pods that select it."""

    def __init__(self, cluster: Cluster, shape: Shape) -> None:
        self._cluster = cluster
        self.shape = shape
        # Only a pod that matches all the required affinity terms at once counts for any of them.
        self.affinity_filters = tuple([_as_incoming(term) for term in shape.affinity])
        self.anti_affinity_filters = [(_as_incoming(term),) for term in shape.anti_affinity]
        self.affinity_counts = [
            self._domain_counts(term, self.affinity_filters) for term in shape.affinity
        ]
        self.anti_affinity_counts = list(
            map(self._domain_counts, shape.anti_affinity, self.anti_affinity_filters)
        )
        self.own_weighted = [
            (self._domain_counts(term, (_as_incoming(term),)), term.weight)
            for term in shape.preferences
        ]
        self.matches_own_affinity = bool(self.affinity_filters) and self.picks(
            self.affinity_filters, shape
        )
        self.version = -1
        self.existing_anti_affinity_counts: list[DomainCounts] = []
        self.weighted: list[tuple[DomainCounts, int]] = []
        self.weigh_affinity = partial(self._weigh, self.affinity_filters)
        self.weigh_anti_affinity = [
            partial(self._weigh, filters) for filters in self.anti_affinity_filters
        ]

    def refresh(self, existing_terms: ExistingPodTerms, hard_weight: int) -> None:
        """Look up the terms of placed pods that select this one."""
        self.version = existing_terms.version
        self.existing_anti_affinity_counts = []
        self.weighted = list(self.own_weighted)
        for (role, term), domain_counts in existing_terms.selecting(self.shape):
            if role == ANTI_AFFINITY:
                self.existing_anti_affinity_counts.append(domain_counts)
                continue
            weight = hard_weight if role == AFFINITY else term.weight
            if weight:
                self.weighted.append((domain_counts, weight))

    def picks(self, filters: tuple[PodFilter, ...], shape: Shape) -> bool:
        return self._cluster.part(Topology).picks(filters, shape)

    def terms_against(self, other: Shape) -> list[Term]:
        """Return the other pod's anti-affinity terms that select this one."""
        return [term for term in other.anti_affinity if self.picks((term.pods,), self.shape)]

    def weigh_terms_against(self, pod: Pod) -> int:
        """Count the terms of a placed or nominated pod that keep this one off its node."""
        terms = self.terms_against(pod.shape)
        if not terms:
            return 0
        row = pod.row if pod.row >= 0 else self._cluster.part(Nominations).row_of[pod]
        return sum(term.topology_key in self._cluster.nodes[row].labels for term in terms)

    def _weigh(self, filters: tuple[PodFilter, ...], pod: Pod) -> int:
        return self.picks(filters, pod.shape)

    def _domain_counts(self, term: Term, filters: tuple[PodFilter, ...]) -> DomainCounts:
        topology = self._cluster.part(Topology)
        return topology.domain_counts(
            filters, topology.domains(term.topology_key), terminating=True
        )


@trusted
class InterPodAffinity(BuiltIn[AffinityState]):
    """This plugin filters by required terms and scores by preferred ones.

    Both the pod's own terms and those of placed pods count.
    """

    reads = Reads.CLUSTER
    reasons = (
        "node(s) didn't match pod affinity rules",
        "node(s) didn't match pod anti-affinity rules",
        "node(s) didn't satisfy existing pods anti-affinity rules",
    )
    watches = (Namespace,)
    wakes_on_watches = False

    def configure(self, args: Mapping[str, Any]) -> None:
        self._args = decode(args, _Args, "")

    def start(self) -> None:
        self._existing_terms = self.context.cluster.part(ExistingPodTerms)
        release = self.context.release
        self._waking_terms = any if release.wakes_on_any_anti_affinity_term else all
        self._wakes_on_existing = release.wakes_on_existing_anti_affinity

    def reads_labels(self, shape: Shape) -> bool:
        return self._existing_terms.in_use or shape.has_pod_affinity

    def prepare(self, pod: Pod) -> AffinityState | Skip:
        matters = self.reads_labels(pod.shape)
        return AffinityState(self.context.cluster, pod.shape) if matters else SKIP

    def catch_up(self, state: AffinityState) -> None:
        """Refresh the state if the set of placed pods' terms has changed."""
        if state.version != self._existing_terms.version:
            state.refresh(self._existing_terms, self._args.hard_pod_affinity_weight)

    def pre_filter(self, pod: Pod, state: AffinityState) -> Skip | None:
        self.catch_up(state)
        if (
            state.affinity_counts
            or state.anti_affinity_counts
            or state.existing_anti_affinity_counts
        ):
            return None
        return SKIP  # Upstream skips too, even if a nominated pod has a term against this one.

    def filter(self, pod: Pod, nodes: Nodes, state: AffinityState) -> Ints:
        rows, verdicts = nodes.rows, np.zeros(len(nodes.rows), np.int64)
        if state.affinity_counts:
            verdicts[~self._satisfies_affinity(nodes, state)] = _AFFINITY_UNMET
        own, existing = state.anti_affinity_counts, state.existing_anti_affinity_counts
        if nodes.what_if is None:
            for term in own:
                _refuse_occupied(verdicts, rows, term.domains.of, term.counts, _ANTI_AFFINITY_UNMET)
            for term in existing:
                _refuse_occupied(verdicts, rows, term.domains.of, term.counts, _EXISTING_TERM_UNMET)
            return verdicts
        for term, weigh in zip(own, state.weigh_anti_affinity, strict=True):
            domains = term.domains.of[rows]
            avoided = term.counts[domains] + nodes.change(weigh) * (domains != MISSING)
            verdicts[(verdicts == 0) & (avoided > 0)] = _ANTI_AFFINITY_UNMET
        terms_against = nodes.what_if.change(state.weigh_terms_against)[rows]
        for term in existing:
            terms_against += term.counts[term.domains.of[rows]]
        verdicts[(verdicts == 0) & (terms_against > 0)] = _EXISTING_TERM_UNMET
        return verdicts

    @staticmethod
    def _satisfies_affinity(nodes: Nodes, state: AffinityState) -> Mask:
        change = nodes.change(state.weigh_affinity)
        labelled: Mask | bool = True
        matched: Mask | bool = True
        anywhere: Ints | int = 0
        for domain_counts in state.affinity_counts:
            domains = domain_counts.domains.of[nodes.rows]
            labelled = labelled & (domains != MISSING)
            matched = matched & (domain_counts.counts[domains] + change > 0)
            anywhere = anywhere + domain_counts.total + change
        # The first pod of a group that has affinity for itself may go anywhere.
        return np.asarray(labelled & (matched | ((anywhere == 0) & state.matches_own_affinity)))

    def sign(self, shape: Shape) -> Hashable | None:
        if shape.has_pod_affinity:
            return None
        return () if self._args.ignore_preferred_terms_of_existing_pods else shape.labels

    def wakes(self, state: AffinityState, other: Shape, arrived: bool) -> bool:
        if arrived:
            return bool(state.affinity_filters) and state.picks(state.affinity_filters, other)
        own = [state.picks(filters, other) for filters in state.anti_affinity_filters]
        if own and self._waking_terms(own):
            return True
        against = state.terms_against(other) if self._wakes_on_existing else []
        return bool(against) and self._waking_terms(term in against for term in other.anti_affinity)

    def depends_on(self, state: AffinityState, other: Shape) -> bool:
        avoided = any(state.picks(filters, other) for filters in state.anti_affinity_filters)
        return avoided or bool(state.terms_against(other)) or self.wakes(state, other, True)

    def wakes_on_node(self, state: AffinityState, old: Node | None, new: Node | None) -> bool:
        if old is None or new is None:
            return old is None
        keys = [term.topology_key for term in (*state.shape.affinity, *state.shape.anti_affinity)]
        return any(old.labels.get(key) != new.labels.get(key) for key in keys)

    def pre_score(self, pod: Pod, nodes: Nodes, state: AffinityState) -> Skip | None:
        return SKIP if self.skips_score(state) else None

    def skips_score(self, state: AffinityState) -> bool:
        """Return whether there is no term to score by. That can change as other pods come."""
        self.catch_up(state)
        ignoring = self._args.ignore_preferred_terms_of_existing_pods
        return not state.weighted or (ignoring and not state.own_weighted)

    def score(self, pod: Pod, nodes: Nodes, state: AffinityState) -> Ints:
        sums = np.zeros(len(nodes.rows), np.int64)
        for domain_counts, weight in state.weighted:
            add_weighted(sums, nodes.rows, domain_counts.domains.of, domain_counts.counts, weight)
        return sums

    def normalize_score(self, pod: Pod, scores: Ints, state: AffinityState) -> Ints:
        return scale_to_range(scores)


@kernel
def _refuse_occupied(
    verdicts: Ints, rows: Ints, domain_of: Ints, counts: Ints, verdict: int
) -> None:
    for at in range(np.uint64(len(rows))):
        if counts[domain_of[np.uint64(rows[at])]] > 0 and not verdicts[at]:
            verdicts[at] = verdict


@kernel
def add_weighted(sums: Ints, rows: Ints, domain_of: Ints, counts: Ints, weight: int) -> None:
    for at in range(np.uint64(len(rows))):
        sums[at] += weight * counts[domain_of[np.uint64(rows[at])]]


@kernel
def scale_to_range(sums: Ints) -> Ints:
    """Scale the sums so that the lowest scores 0 and the highest 100. Equal sums score 0."""
    lowest = highest = sums[0]
    for at in range(np.uint64(len(sums))):
        lowest, highest = min(lowest, sums[at]), max(highest, sums[at])
    scores, span = np.empty(len(sums), np.int64), max(highest - lowest, 1)
    for at in range(np.uint64(len(sums))):
        scores[at] = int(MAX_SCORE * ((sums[at] - lowest) / span))
    return scores
