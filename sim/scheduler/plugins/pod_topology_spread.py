"""PodTopologySpread spreads pods evenly over zones, hosts or other domains.

It follows `pkg/scheduler/framework/plugins/podtopologyspread/`.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from sim.cluster.state import Cluster
from sim.cluster.topology import MISSING, Domains, Topology
from sim.cluster.view import Nodes
from sim.engine.plugins import trusted
from sim.objects.decoding import StrictStruct, decode
from sim.objects.kinds.node import Node
from sim.objects.kinds.policy import Service
from sim.objects.kinds.workloads import SPREAD_OWNERS
from sim.objects.meta import HOSTNAME, ZONE
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import PodFilter, Shape
from sim.objects.values.affinity import TopologySpreadConstraint
from sim.scheduler.framework.interface import (
    MAX_SCORE,
    REASON,
    SKIP,
    UNRESOLVABLE,
    UNSCHEDULABLE,
    BuiltIn,
    Plugin,
    Reads,
    Skip,
)
from sim.scheduler.plugins.default_spreading import DefaultSelectors
from sim.util.arrays import Floats, Ints, Mask
from sim.util.jit import kernel

_SYSTEM_DEFAULTS = (
    TopologySpreadConstraint(3, HOSTNAME, "ScheduleAnyway"),
    TopologySpreadConstraint(5, ZONE, "ScheduleAnyway"),
)
_NO_CHANGE: Ints = np.zeros(0, np.int64)
_MOST_PICKED = 512


class _Args(StrictStruct, frozen=True):
    default_constraints: tuple[TopologySpreadConstraint, ...] = ()
    defaulting_type: Literal["System", "List"] = "System"

    def __post_init__(self) -> None:
        if self.default_constraints and self.defaulting_type != "List":
            raise ValueError("defaultingType: must be List when there are defaultConstraints")
        if any(constraint.label_selector is not None for constraint in self.default_constraints):
            raise ValueError("defaultConstraints: labelSelector comes from each pod, not from here")


def spread_domains(
    cluster: Cluster, shape: Shape, spec: TopologySpreadConstraint, keys: tuple[str, ...]
) -> Domains:
    """Return the domains of one of a shape's constraints. Only nodes with all of `keys` count."""
    selector = shape.node_selector if spec.node_affinity_policy == "Honor" else None
    tolerations = shape.spec.tolerations if spec.node_taints_policy == "Honor" else None

    def eligible() -> Mask:
        columns = cluster.columns
        nodes = columns.have_labels(keys) & columns.match(selector)
        return nodes if tolerations is None else nodes & columns.tolerated_by(tolerations)

    rule = (keys, selector, tolerations, tolerations is not None and cluster.epoch)
    return cluster.part(Topology).domains(spec.topology_key, rule, eligible)


class _Constraint:
    """A `_Constraint` is a constraint, with the live count of the pods that it selects."""

    def __init__(
        self, spec: TopologySpreadConstraint, keys: tuple[str, ...], pod: Pod, plugin: Plugin
    ) -> None:
        """Only nodes that have all of `keys` count."""
        cluster = plugin.context.cluster
        topology = cluster.part(Topology)
        self.spec = spec
        self._picked: dict[Shape, bool] = {}
        self.pods = PodFilter(spec.label_selector, (pod.namespace,))
        self.selects_self = int(self.pods.picks(pod.shape, {}))
        # When scoring, upstream counts a host's pods on the node itself, whatever its label says.
        self.by_node = not spec.hard and spec.topology_key == HOSTNAME
        if self.by_node:
            self.domains = topology.domains(
                None, HOSTNAME, lambda: cluster.columns.have_labels([HOSTNAME])
            )
        else:
            self.domains = spread_domains(cluster, pod.shape, spec, keys)
        empty = spec.label_selector is None or spec.label_selector.empty
        counted = PodFilter(None, ()) if empty else self.pods
        self.domain_counts = topology.domain_counts((counted,), self.domains, terminating=False)
        # Scoring counts the domains by these labels. Nodes without the label make one more domain.
        self.labels = cluster.columns.label(spec.topology_key)
        self.label_values = 0 if self.by_node else len(self.labels.code_of)
        self.labelled = cluster.from_labels(
            ("have", spec.topology_key), lambda: cluster.columns.have_labels([spec.topology_key])
        )

    def selects(self, pod: Pod) -> int:
        picked = self._picked.get(pod.shape)
        if picked is None:
            if len(self._picked) >= _MOST_PICKED:
                self._picked.clear()
            picked = self._picked[pod.shape] = self.pods.picks(pod.shape, {})
        return picked


class SpreadState(NamedTuple):
    """A pod's constraints: `hard` ones are DoNotSchedule, and `soft` ones ScheduleAnyway."""

    hard: list[_Constraint]
    soft: list[_Constraint]
    scored: Mask  # A row's flag is False if scoring ignores its node.
    hard_keys: tuple[str, ...]  # These are the topology keys of the hard constraints.


@trusted
class PodTopologySpread(BuiltIn[SpreadState]):
    """A filter for hard constraints and a score for soft ones, the pod's own or the defaults."""

    reads = Reads.CLUSTER
    reasons = (
        "node(s) didn't match pod topology spread constraints",
        "node(s) didn't match pod topology spread constraints (missing required label)",
    )
    watches = (Service, *SPREAD_OWNERS)
    wakes_on_watches = False

    def configure(self, args: Mapping[str, Any]) -> None:
        parsed = decode(args, _Args, "")
        self._system = parsed.defaulting_type == "System"
        self._defaults = _SYSTEM_DEFAULTS if self._system else parsed.default_constraints

    def start(self) -> None:
        self._selectors = self.context.cluster.part(DefaultSelectors)

    def outdates_states(self, old: Any, new: Any) -> bool:
        return not (old and new and old.spec.selector == new.spec.selector)

    def reads_labels(self, shape: Shape) -> bool:
        return bool(shape.spread or self._selectors.of(shape))

    def prepare(self, pod: Pod) -> SpreadState | Skip:
        constraints, cluster = pod.shape.spread, self.context.cluster
        system_defaults = self._system and not constraints
        if not constraints and (selector := self._selectors.of(pod.shape)):
            constraints = tuple(
                replace(constraint, label_selector=selector) for constraint in self._defaults
            )
        if not constraints:
            return SKIP
        hard = tuple(constraint.topology_key for constraint in constraints if constraint.hard)
        soft = (
            ()
            if system_defaults
            else tuple(constraint.topology_key for constraint in constraints if not constraint.hard)
        )
        return SpreadState(
            [
                _Constraint(constraint, hard, pod, self)
                for constraint in constraints
                if constraint.hard
            ],
            [
                _Constraint(constraint, soft, pod, self)
                for constraint in constraints
                if not constraint.hard
            ],
            cluster.from_labels(("have all", soft), lambda: cluster.columns.have_labels(soft)),
            hard,
        )

    def pre_filter(self, pod: Pod, state: SpreadState) -> Skip | None:
        return None if state.hard else SKIP

    def filter(self, pod: Pod, nodes: Nodes, state: SpreadState) -> Ints:
        verdicts = np.zeros(len(nodes.rows), np.int64)
        for constraint in state.hard:
            domains, spec = constraint.domains, constraint.spec
            change = _NO_CHANGE
            if nodes.what_if:
                change = nodes.change(constraint.selects) * domains.counted[nodes.rows]
            enough_domains = domains.size >= spec.min_domains
            limit = spec.max_skew - constraint.selects_self
            _refuse_skewed(
                verdicts,
                nodes.rows,
                domains.of,
                constraint.domain_counts.counts,
                change,
                enough_domains,
                limit,
            )
        return verdicts

    def sign(self, shape: Shape) -> Hashable | None:
        return None if shape.spread or self._defaults else ()

    def wakes(self, state: SpreadState, other: Shape, arrived: bool) -> bool:
        return any(constraint.pods.picks(other, {}) for constraint in state.hard)

    def pods_of_interest(self, state: SpreadState) -> list[PodFilter]:
        return [constraint.pods for constraint in state.hard]

    def wakes_on_node(self, state: SpreadState, old: Node | None, new: Node | None) -> bool:
        def counts_as(node: Node | None) -> object:
            keys = state.hard_keys
            if node is None or not all(key in node.labels for key in keys):
                return None
            return [node.labels[key] for key in keys], node.spec.taints

        return counts_as(old) != counts_as(new)

    def node_hint_key(self, state: SpreadState) -> Hashable:
        return state.hard_keys

    def pre_score(self, pod: Pod, nodes: Nodes, state: SpreadState) -> Skip | None:
        return None if state.soft else SKIP

    def score(self, pod: Pod, nodes: Nodes, state: SpreadState) -> Ints:
        raw = np.zeros(len(nodes.rows))
        for constraint in state.soft:
            add_spread_counts(
                raw, nodes.rows, state.scored, constraint.labelled,
                constraint.labels.codes, constraint.label_values,
                constraint.domains.of, constraint.domain_counts.counts, constraint.spec.max_skew,
            )  # fmt: skip
        return normalize_spread(raw, nodes.rows, state.scored)


@kernel
def _refuse_skewed(
    verdicts: Ints,
    rows: Ints,
    domain_of: Ints,
    counts: Ints,
    change: Ints,
    enough_domains: bool,
    limit: int,
) -> None:
    """Refuse the rows whose domain would have more than `limit` pods above the emptiest."""
    # A row's own change moves its own domain only, so the two lowest counts are all that is needed.
    lowest = second = 0
    if enough_domains:
        lowest = second = 2**62
        for domain in range(len(counts) - 2):
            second = min(second, max(lowest, counts[domain]))
            lowest = min(lowest, counts[domain])
    if not len(change) and len(counts) < len(rows):
        # Each domain gets one verdict, shifted by one cell so that MISSING has a cell too.
        by_domain = np.zeros(len(counts), np.int64)
        by_domain[0] = UNRESOLVABLE + REASON
        for domain in range(len(counts) - 1):
            by_domain[domain + 1] = UNSCHEDULABLE if counts[domain] - lowest > limit else 0
        for at in range(np.uint64(len(rows))):
            verdict = by_domain[np.uint64(domain_of[np.uint64(rows[at])] + 1)]
            verdicts[at] = verdicts[at] if verdicts[at] else verdict
        return
    for i in range(len(rows)):
        if verdicts[i]:
            continue
        domain = domain_of[rows[i]]
        count, least = counts[domain], lowest
        if len(change) and change[i]:
            others = second if count == lowest else lowest
            count += change[i]
            least = min(others, count) if enough_domains else 0
        if domain == MISSING:
            verdicts[i] = UNRESOLVABLE + REASON
        elif count - least > limit:
            verdicts[i] = UNSCHEDULABLE


@kernel
def add_spread_counts(
    raw: Floats, rows: Ints, scored: Mask, labelled: Mask, labels: Ints, label_values: int,
    domain_of: Ints, counts: Ints, max_skew: int,
) -> None:  # fmt: skip
    """Add one soft constraint's raw score, which grows with the pods in a row's domain.

    If `label_values` is 0, each node is a domain.
    """
    domains, seen = 0, np.zeros(label_values, np.bool_)
    for at in range(np.uint64(len(rows))):
        row = np.uint64(rows[at])
        if not label_values:
            domains += scored[row]
        elif scored[row] and not seen[labels[row]]:
            domains += 1
            seen[labels[row]] = True
    weight = math.log(domains + 2)
    for at in range(np.uint64(len(rows))):
        row = np.uint64(rows[at])
        if labelled[row]:
            raw[at] += counts[domain_of[row]] * weight + (max_skew - 1)


@kernel
def normalize_spread(raw: Floats, rows: Ints, scored: Mask) -> Ints:
    """Turn raw scores into scores up to 100, of which the lowest raw one gets the most."""
    scores = np.empty(len(rows), np.int64)
    lowest, highest = 2**62, 0
    for at in range(np.uint64(len(rows))):
        scores[at] = -1
        if scored[np.uint64(rows[at])]:
            scores[at] = value = int(raw[at] + 0.5)
            lowest, highest = min(lowest, value), max(highest, value)
    for at in range(np.uint64(len(rows))):
        # For such small numbers, floats give the same whole quotient, and sooner.
        part = MAX_SCORE * (highest + lowest - scores[at]) / max(highest, 1)
        score = int(part) if highest else MAX_SCORE
        scores[at] = 0 if scores[at] < 0 else score
    return scores
