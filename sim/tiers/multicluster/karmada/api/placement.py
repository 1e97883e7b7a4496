"""A policy's `spec.placement`, and the checks that Karmada's webhook makes on it.

The checks follow Karmada's `pkg/util/validation/validation.go`.
"""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum
from typing import Annotated, Literal

import msgspec

from sim.objects.decoding import LenientStruct, StrictStruct
from sim.objects.meta import Count
from sim.objects.values.selectors import LabelSelector
from sim.objects.values.taints import Toleration

Name = Annotated[str, msgspec.Meta(min_length=1)]


class Strategy(Enum):
    """A strategy says how a workload's replicas are shared among the chosen clusters."""

    DUPLICATED = "Duplicated"
    STATIC = "Divided by static weight"
    DYNAMIC = "Divided by dynamic weight"
    AGGREGATED = "Divided, Aggregated"

    @property
    def needs_room(self) -> bool:
        """This is true if the strategy gives a cluster only as many replicas as fit there."""
        return self in (Strategy.DYNAMIC, Strategy.AGGREGATED)


class FieldRequirement(StrictStruct, frozen=True):
    key: Literal["provider", "region", "zone"]
    operator: Literal["In", "NotIn"]
    values: tuple[str, ...] = ()


class FieldSelector(StrictStruct, frozen=True):
    match_expressions: tuple[FieldRequirement, ...] = ()


class ClusterAffinity(StrictStruct, frozen=True, kw_only=True, cache_hash=True):
    """An affinity matches the clusters that meet all its parts."""

    label_selector: LabelSelector | None = None
    field_selector: FieldSelector | None = None
    cluster_names: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()


class NamedAffinity(ClusterAffinity, frozen=True, kw_only=True):
    affinity_name: Name


class AffinityTerm(NamedAffinity, frozen=True, kw_only=True):
    """A term is an entry of `clusterAffinities`, with the affinities that take its overflow."""

    overflow_affinities: tuple[NamedAffinity, ...] = ()


class SpreadConstraint(StrictStruct, frozen=True):
    """A spread constraint bounds the number of clusters or regions that are chosen."""

    spread_by_field: Literal["", "cluster", "region", "zone", "provider"] = ""
    spread_by_label: str = ""
    max_groups: Count = 0
    min_groups: Count = 1

    @property
    def field(self) -> str:
        """This is the field to spread by. It is empty if the constraint spreads by a label."""
        if self.spread_by_field or self.spread_by_label:
            return self.spread_by_field
        return "cluster"

    @property
    def least(self) -> int:
        """This is `minGroups`, for which Karmada reads 0 as 1."""
        return self.min_groups or 1


class StaticWeight(StrictStruct, frozen=True):
    target_cluster: ClusterAffinity
    weight: Annotated[int, msgspec.Meta(ge=1, lt=2**53)]


class WeightPreference(StrictStruct, frozen=True):
    static_weight_list: tuple[StaticWeight, ...] = ()
    dynamic_weight: Literal["", "AvailableReplicas"] = ""


class ReplicaScheduling(StrictStruct, frozen=True):
    replica_scheduling_type: Literal["Duplicated", "Divided"] = "Divided"
    replica_division_preference: Literal["Weighted", "Aggregated"] = "Weighted"
    weight_preference: WeightPreference | None = None


_ANY_CLUSTER = ClusterAffinity()


class ClusterToleration(Toleration, frozen=True):
    def __post_init__(self) -> None:
        """Skip a pod's checks, since Karmada accepts such tolerations as `Equal` with no key."""


class WorkloadAffinity(LenientStruct, frozen=True):
    """Workload affinity is not simulated. It is decoded only so that it can get a warning."""


class PlacementSpec(StrictStruct, frozen=True, cache_hash=True):
    """This says which clusters a policy's workloads may go to, and how they are divided."""

    cluster_affinity: ClusterAffinity | None = None
    cluster_affinities: tuple[AffinityTerm, ...] = ()
    cluster_tolerations: tuple[ClusterToleration, ...] = ()
    spread_constraints: tuple[SpreadConstraint, ...] = ()
    replica_scheduling: ReplicaScheduling | None = None
    workload_affinity: WorkloadAffinity | None = None

    @property
    def strategy(self) -> Strategy:
        scheduling = self.replica_scheduling
        if scheduling is None or scheduling.replica_scheduling_type == "Duplicated":
            return Strategy.DUPLICATED
        if scheduling.replica_division_preference == "Aggregated":
            return Strategy.AGGREGATED
        dynamic = scheduling.weight_preference and scheduling.weight_preference.dynamic_weight
        return Strategy.DYNAMIC if dynamic else Strategy.STATIC

    @property
    def static_weights(self) -> tuple[StaticWeight, ...]:
        weights = self.replica_scheduling and self.replica_scheduling.weight_preference
        return weights.static_weight_list if weights else ()

    @property
    def spreads(self) -> bool:
        """This is true if spread constraints choose the clusters.

        With static weights they only filter, unless `weightPreference` is present and empty.
        """
        if self.strategy is Strategy.STATIC and self.replica_scheduling:
            empty = self.replica_scheduling.weight_preference == WeightPreference()
            return empty and bool(self.spread_constraints)
        return bool(self.spread_constraints)

    @property
    def cluster_names(self) -> set[str]:
        """These are all the clusters that the placement asks for by name."""
        affinities = [affinity for term in self.terms_from("") for affinity in with_overflow(term)]
        affinities += [rule.target_cluster for rule in self.static_weights]
        return {name for affinity in affinities for name in affinity.cluster_names}

    def constraint(self, field: str) -> SpreadConstraint | None:
        """Return the spread constraint on this field, if there is one."""
        return next((each for each in self.spread_constraints if each.field == field), None)

    def terms_from(self, name: str) -> tuple[ClusterAffinity, ...]:
        """Return the affinities to try in turn, starting at the term of this name if it exists."""
        terms = self.cluster_affinities
        first = next((i for i, term in enumerate(terms) if term.affinity_name == name), 0)
        return terms[first:] or (self.cluster_affinity or _ANY_CLUSTER,)

    def differs(self, other: PlacementSpec, term_name: str) -> bool:
        """Return whether the placements differ enough for a binding to be scheduled again.

        Of `clusterAffinities`, only the term in use counts.
        """
        if self is other or self == other:
            return False
        ours, theirs = (
            msgspec.structs.replace(
                placement,
                cluster_affinities=tuple(
                    term for term in placement.cluster_affinities if term.affinity_name == term_name
                ),
            )
            for placement in (self, other)
        )
        return not ours.cluster_affinities or ours != theirs

    def check(self) -> None:
        """Raise ValueError, with the field's path, if Karmada's webhook would refuse this."""
        if self.cluster_affinity and self.cluster_affinities:
            raise ValueError("clusterAffinities: cannot be given together with clusterAffinity")
        _check_unique("clusterAffinities", self.cluster_affinities, ())
        for number, term in enumerate(self.cluster_affinities):
            if not term.overflow_affinities:
                continue
            field = f"clusterAffinities[{number}].overflowAffinities"
            if not self.strategy.needs_room:
                raise ValueError(f"{field}: needs dynamic weights or Aggregated")
            if not (
                term.label_selector or term.field_selector or term.cluster_names or term.exclude
            ):
                raise ValueError(f"{field}: the term must also select clusters of its own")
            _check_unique(field, term.overflow_affinities, [term.affinity_name])
        self._check_spread()

    def _check_spread(self) -> None:
        fields: set[str] = set()
        for number, constraint in enumerate(self.spread_constraints):
            path = f"spreadConstraints[{number}]"
            if constraint.spread_by_field and constraint.spread_by_label:
                raise ValueError(f"{path}.spreadByLabel: cannot be given with spreadByField")
            if 0 < constraint.max_groups < constraint.least:
                raise ValueError(f"{path}.maxGroups: is below minGroups")
            if constraint.field in fields:
                raise ValueError(f"{path}.spreadByField: {constraint.field} is there twice")
            fields |= {constraint.field} - {""}
        if fields and "cluster" not in fields:
            raise ValueError(f"spreadConstraints: one by {min(fields)} needs one by cluster too")


def with_overflow(term: ClusterAffinity) -> tuple[ClusterAffinity, ...]:
    """Return the term itself, followed by the affinities that it overflows into."""
    return (term, *term.overflow_affinities) if isinstance(term, AffinityTerm) else (term,)


def name_of(term: ClusterAffinity) -> str:
    """Return the term's `affinityName`, or no text for a plain `clusterAffinity`."""
    return term.affinity_name if isinstance(term, NamedAffinity) else ""


def _check_unique(field: str, terms: Iterable[NamedAffinity], taken: Iterable[str]) -> None:
    names = set(taken)
    for number, term in enumerate(terms):
        if term.affinity_name in names:
            raise ValueError(f"{field}[{number}].affinityName: {term.affinity_name} is there twice")
        names.add(term.affinity_name)
