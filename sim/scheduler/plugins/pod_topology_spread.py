from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from sim.cluster.topology import MISSING, Topology
from sim.cluster.view import Nodes
from sim.engine.plugins import trusted
from sim.objects.decoding import StrictStruct, decode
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
)
from sim.scheduler.plugins.default_spreading import DefaultSelectors
from sim.util.arrays import Ints, Mask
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
        if any(each.label_selector is not None for each in self.default_constraints):
            raise ValueError("defaultConstraints: labelSelector comes from each pod, not from here")


class _Constraint:
    """A constraint, with the live count of the pods that it selects."""

    def __init__(
        self, given: TopologySpreadConstraint, keys: tuple[str, ...], pod: Pod, plugin: Plugin
    ) -> None:
        """Only nodes that have all of `keys` count."""
        cluster = plugin.context.cluster
        topology = cluster.part(Topology)
        selector = pod.shape.node_selector if given.node_affinity_policy == "Honor" else None
        tolerations = pod.spec.tolerations if given.node_taints_policy == "Honor" else None

        def eligible() -> Mask:
            columns = cluster.columns
            nodes = columns.have(keys) & columns.match(selector)
            return nodes if tolerations is None else nodes & columns.tolerated_by(tolerations)

        self.given = given
        self._picked: dict[Shape, bool] = {}
        self.pods = PodFilter(given.label_selector, (pod.namespace,))
        self.own = int(self.pods.picks(pod.shape, {}))
        # When scoring, upstream counts a host's pods on the node itself, whatever its label says.
        self.by_node = not given.hard and given.topology_key == HOSTNAME
        if self.by_node:
            self.domains = topology.domains(
                None, HOSTNAME, lambda: cluster.columns.have([HOSTNAME])
            )
        else:
            rule = (keys, selector, tolerations, tolerations is not None and cluster.epoch)
            self.domains = topology.domains(given.topology_key, rule, eligible)
        empty = given.label_selector is None or given.label_selector.empty
        counted = PodFilter(None, ()) if empty else self.pods
        self.tally = topology.tally((counted,), self.domains, terminating=False)
        # Each row's domain, for scoring. Nodes without the label make one more domain.
        self.labels = cluster.columns.label(given.topology_key)
        self.kinds = 0 if self.by_node else len(self.labels.code_of)
        self.labelled = cluster.from_labels(
            ("have", given.topology_key), lambda: cluster.columns.have([given.topology_key])
        )

    def selects(self, pod: Pod) -> int:
        picked = self._picked.get(pod.shape)
        if picked is None:
            if len(self._picked) >= _MOST_PICKED:
                self._picked.clear()
            picked = self._picked[pod.shape] = self.pods.picks(pod.shape, {})
        return picked


class _State(NamedTuple):
    hard: list[_Constraint]
    soft: list[_Constraint]
    scored: Mask  # by row: False for a node that scoring ignores


@trusted
class PodTopologySpread(BuiltIn):
    reads = Reads.CLUSTER
    reasons = (
        "node(s) didn't match pod topology spread constraints",
        "node(s) didn't match pod topology spread constraints (missing required label)",
    )
    watches = (Service, *SPREAD_OWNERS)

    def configure(self, args: Mapping[str, Any]) -> None:
        given = decode(args, _Args, "")
        self._system = given.defaulting_type == "System"
        self._defaults = _SYSTEM_DEFAULTS if self._system else given.default_constraints

    def start(self) -> None:
        self._selectors = self.context.cluster.part(DefaultSelectors)

    def prepare(self, pod: Pod) -> Any:
        constraints, cluster = pod.shape.spread, self.context.cluster
        lenient = self._system and not constraints
        if not constraints and (selector := self._selectors.of(pod.shape)):
            constraints = tuple(replace(each, label_selector=selector) for each in self._defaults)
        if not constraints:
            return SKIP
        hard = tuple(each.topology_key for each in constraints if each.hard)
        soft = () if lenient else tuple(each.topology_key for each in constraints if not each.hard)
        return _State(
            [_Constraint(each, hard, pod, self) for each in constraints if each.hard],
            [_Constraint(each, soft, pod, self) for each in constraints if not each.hard],
            cluster.from_labels(("have all", soft), lambda: cluster.columns.have(soft)),
        )

    def pre_filter(self, pod: Pod, state: _State) -> Any:
        return None if state.hard else SKIP

    def filter(self, pod: Pod, nodes: Nodes, state: _State) -> Ints:
        verdicts = np.zeros(len(nodes.rows), np.int64)
        for each in state.hard:
            domains, given = each.domains, each.given
            change = _NO_CHANGE
            if nodes.what_if:
                change = nodes.change(each.selects) * domains.counted[nodes.rows]
            enough = domains.size >= given.min_domains
            limit = given.max_skew - each.own
            _refuse_skewed(
                verdicts, nodes.rows, domains.of, each.tally.counts, change, enough, limit
            )
        return verdicts

    def wakes(self, state: _State, other: Shape, arrived: bool) -> bool:
        return any(each.pods.picks(other, {}) for each in state.hard)

    def pods_of_interest(self, state: _State) -> list[PodFilter]:
        return [each.pods for each in state.hard]

    def minds_taints(self, state: _State) -> bool:
        return any(each.given.node_taints_policy == "Honor" for each in state.hard)

    def pre_score(self, pod: Pod, nodes: Nodes, state: _State) -> Any:
        return None if state.soft else SKIP

    def score(self, pod: Pod, nodes: Nodes, state: _State) -> Ints:
        raw = np.zeros(len(nodes.rows))
        for each in state.soft:
            add_crowding(
                raw, nodes.rows, state.scored, each.labelled, each.labels.codes, each.kinds,
                each.domains.of, each.tally.counts, each.given.max_skew,
            )  # fmt: skip
        return fewest_first(raw, nodes.rows, state.scored)


@kernel
def _refuse_skewed(
    verdicts: Ints, rows: Ints, of: Ints, counts: Ints, change: Ints, enough: bool, limit: int
) -> None:
    # A row's own change moves its own domain only, so the two lowest counts are all that is needed.
    lowest = second = 0
    if enough:
        lowest = second = 2**62
        for domain in range(len(counts) - 2):
            second = min(second, max(lowest, counts[domain]))
            lowest = min(lowest, counts[domain])
    if not len(change) and len(counts) < len(rows):
        # One verdict for each domain, shifted by one so that MISSING has a cell.
        by_domain = np.zeros(len(counts), np.int64)
        by_domain[0] = UNRESOLVABLE + REASON
        for domain in range(len(counts) - 1):
            by_domain[domain + 1] = UNSCHEDULABLE if counts[domain] - lowest > limit else 0
        for at in range(np.uint64(len(rows))):
            verdict = by_domain[np.uint64(of[np.uint64(rows[at])] + 1)]
            verdicts[at] = verdicts[at] if verdicts[at] else verdict
        return
    for i in range(len(rows)):
        if verdicts[i]:
            continue
        domain = of[rows[i]]
        count, least = counts[domain], lowest
        if len(change) and change[i]:
            others = second if count == lowest else lowest
            count += change[i]
            least = min(others, count) if enough else 0
        if domain == MISSING:
            verdicts[i] = UNRESOLVABLE + REASON
        elif count - least > limit:
            verdicts[i] = UNSCHEDULABLE


@kernel
def add_crowding(
    raw: NDArray[np.float64], rows: Ints, scored: Mask, labelled: Mask, labels: Ints, kinds: int,
    of: Ints, counts: Ints, max_skew: int,
) -> None:  # fmt: skip
    """With no `kinds` of label, each node is a domain."""
    domains, seen = 0, np.zeros(kinds, np.bool_)
    for at in range(np.uint64(len(rows))):
        row = np.uint64(rows[at])
        if not kinds:
            domains += scored[row]
        elif scored[row] and not seen[labels[row]]:
            domains += 1
            seen[labels[row]] = True
    weight = math.log(domains + 2)
    for at in range(np.uint64(len(rows))):
        row = np.uint64(rows[at])
        if labelled[row]:
            raw[at] += counts[of[row]] * weight + (max_skew - 1)


@kernel
def fewest_first(raw: NDArray[np.float64], rows: Ints, scored: Mask) -> Ints:
    scores = np.empty(len(rows), np.int64)
    lowest, highest = 2**62, 0
    for at in range(np.uint64(len(rows))):
        scores[at] = -1
        if scored[np.uint64(rows[at])]:
            scores[at] = value = int(raw[at] + 0.5)
            lowest, highest = min(lowest, value), max(highest, value)
    for at in range(np.uint64(len(rows))):
        # Of such small numbers, floats give the same whole quotient, and sooner.
        part = MAX_SCORE * (highest + lowest - scores[at]) / max(highest, 1)
        scores[at] = 0 if scores[at] < 0 else int(part) if highest else MAX_SCORE
    return scores
