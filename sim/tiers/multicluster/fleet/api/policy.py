"""A placement's `spec.policy`, and the checks that Fleet's API server and webhook make on it.

The checks follow Fleet's `pkg/utils/validator/placement.go`.
"""

from __future__ import annotations

from typing import Annotated, Literal

import msgspec

from sim.objects.decoding import StrictStruct
from sim.objects.meta import Count
from sim.objects.names import check_label_key, is_label_value, is_subdomain
from sim.objects.values.selectors import LabelSelector
from sim.objects.values.taints import Toleration
from sim.tiers.multicluster.fleet.api.properties import RESOURCE_PREFIX, USAGE_FIELDS, billionths

PICK_ALL, PICK_N, PICK_FIXED = "PickAll", "PickN", "PickFixed"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

_WORD_RULE = "up to 63 letters, digits, -, _ and ., with a letter or digit at each end"


class PropertyRequirement(StrictStruct, frozen=True):
    name: str
    operator: str
    values: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.name} {self.operator} {', '.join(self.values)}".rstrip()


class PropertySelector(StrictStruct, frozen=True):
    match_expressions: tuple[PropertyRequirement, ...] = ()


class PropertySorter(StrictStruct, frozen=True):
    name: str
    sort_order: Literal["Descending", "Ascending"]


class Term(StrictStruct, frozen=True):
    """A term selects clusters by labels and properties, or ranks them by one property."""

    label_selector: LabelSelector | None = None
    property_selector: PropertySelector | None = None
    property_sorter: PropertySorter | None = None

    @property
    def requirements(self) -> tuple[PropertyRequirement, ...]:
        return self.property_selector.match_expressions if self.property_selector else ()


class ClusterSelector(StrictStruct, frozen=True):
    cluster_selector_terms: Annotated[tuple[Term, ...], msgspec.Meta(max_length=10)] = ()


class Preference(StrictStruct, frozen=True):
    weight: Annotated[int, msgspec.Meta(ge=-100, le=100)]
    preference: Term


class ClusterAffinity(StrictStruct, frozen=True):
    required: ClusterSelector | None = msgspec.field(default=None, name=_REQUIRED)
    preferred: tuple[Preference, ...] = msgspec.field(default=(), name=_PREFERRED)


class Affinity(StrictStruct, frozen=True):
    cluster_affinity: ClusterAffinity | None = None


class SpreadConstraint(StrictStruct, frozen=True):
    topology_key: str
    max_skew: Annotated[int, msgspec.Meta(ge=1, lt=2**31)] = 1
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"] = "DoNotSchedule"


class Policy(StrictStruct, frozen=True):
    """A policy says how many clusters a placement wants, and how they are picked."""

    placement_type: Literal["PickAll", "PickN", "PickFixed"] = "PickAll"
    number_of_clusters: Count | None = None
    cluster_names: Annotated[tuple[str, ...], msgspec.Meta(max_length=100)] = ()
    affinity: Affinity | None = None
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    tolerations: Annotated[tuple[Toleration, ...], msgspec.Meta(max_length=100)] = ()

    @property
    def required(self) -> tuple[Term, ...]:
        """These are the required affinity terms. A cluster must match one of them, if any exist."""
        affinity = self.affinity and self.affinity.cluster_affinity
        return affinity.required.cluster_selector_terms if affinity and affinity.required else ()

    @property
    def preferred(self) -> tuple[Preference, ...]:
        affinity = self.affinity and self.affinity.cluster_affinity
        return affinity.preferred if affinity else ()

    @property
    def version(self) -> Policy:
        """This is the policy without its number of clusters.

        Bindings that were picked under another version are obsolete.
        """
        return msgspec.structs.replace(self, number_of_clusters=None)


def check_policy(policy: Policy, path: str) -> None:
    """Raise ValueError, with the field's path, if Fleet would refuse the policy at `path`."""
    _check_type(policy, path)
    for number, name in enumerate(policy.cluster_names):
        if len(name) > 63 or not is_subdomain(name):
            raise ValueError(
                f"{path}.clusterNames[{number}]: {name[:70]!r} is not a cluster's name"
            )
        if name in policy.cluster_names[:number]:
            raise ValueError(f"{path}.clusterNames[{number}]: {name} is there twice")
    for number, term in enumerate(policy.required):
        item_path = f"{path}.affinity.clusterAffinity.{_REQUIRED}.clusterSelectorTerms[{number}]"
        if term.property_sorter:
            raise ValueError(f"{item_path}.propertySorter: only a preferred term may have one")
        check_labels(term.label_selector, f"{item_path}.labelSelector")
        _check_requirements(term.requirements, f"{item_path}.propertySelector.matchExpressions")
    for number, preference in enumerate(policy.preferred):
        item_path = f"{path}.affinity.clusterAffinity.{_PREFERRED}[{number}].preference"
        term = preference.preference
        if term.property_selector:
            raise ValueError(f"{item_path}.propertySelector: only a required term may have one")
        check_labels(term.label_selector, f"{item_path}.labelSelector")
        if term.property_sorter:
            _check_property(term.property_sorter.name, f"{item_path}.propertySorter.name")
    for number, toleration in enumerate(policy.tolerations):
        item_path = f"{path}.tolerations[{number}]"
        if toleration.effect not in ("", "NoSchedule"):
            raise ValueError(f"{item_path}.effect: the only one is NoSchedule")
        if toleration in policy.tolerations[:number]:
            raise ValueError(f"{item_path}: is there twice")
        if toleration.key:
            _check_label(toleration.key, (toleration.value,), item_path)


def check_update(old: Policy | None, new: Policy | None, path: str) -> None:
    """Raise ValueError if Fleet would refuse this change to a policy."""
    if old and not new:
        raise ValueError(
            f"{path}: cannot be removed once it is set (nor its placementType changed)"
        )
    old, new = old or Policy(), new or Policy()
    if old.placement_type != new.placement_type:
        raise ValueError(f"{path}.placementType: cannot be changed from {old.placement_type}")
    if not set(old.tolerations) <= set(new.tolerations):
        raise ValueError(f"{path}.tolerations: more may be added, but none changed or removed")


def check_labels(selector: LabelSelector | None, path: str) -> None:
    """Raise ValueError if the selector has a key or value that no label can have."""
    if selector:
        for requirement in selector.requirements:
            _check_label(requirement.key, requirement.values, path)


def _check_label(key: str, values: tuple[str, ...], path: str) -> None:
    check_label_key(key, path)
    for value in values:
        if value and not is_label_value(value):
            raise ValueError(f"{path}: the value {value[:80]!r} must be {_WORD_RULE}")


def _check_type(policy: Policy, path: str) -> None:
    """Refuse the fields that the policy's placement type does not take."""
    placement_type, has_number = policy.placement_type, policy.number_of_clusters is not None
    if placement_type == PICK_N and not has_number:
        raise ValueError(f"{path}.numberOfClusters: PickN needs one")
    for field, present, types in (
        ("numberOfClusters", has_number, [PICK_N]),
        ("clusterNames", policy.cluster_names, [PICK_FIXED]),
        ("affinity", policy.affinity, [PICK_ALL, PICK_N]),
        (f"affinity.clusterAffinity.{_PREFERRED}", policy.preferred, [PICK_N]),
        ("topologySpreadConstraints", policy.topology_spread_constraints, [PICK_N]),
        ("tolerations", policy.tolerations, [PICK_ALL, PICK_N]),
    ):
        if present and placement_type not in types:
            raise ValueError(
                f"{path}.{field}: is for {' and '.join(types)}, not for {placement_type}"
            )


def _check_property(name: str, path: str) -> None:
    first, *rest = name.split("/")
    if name.startswith(RESOURCE_PREFIX):
        amount, dash, _ = rest[0].partition("-")
        if amount not in USAGE_FIELDS or not dash or rest[1:]:
            raise ValueError(
                f"{path}: {name[:200]} must end in total-, allocatable- or available- "
                "and a resource without a /"
            )
    named = is_label_value(first) or (rest and is_subdomain(first))
    if not (named and all(map(is_label_value, rest))):
        raise ValueError(f"{path}: each part of {name[:200]} must be {_WORD_RULE}")


def _check_requirements(requirements: tuple[PropertyRequirement, ...], path: str) -> None:
    bounds_by_property: dict[str, dict[str, list[int]]] = {}
    for number, requirement in enumerate(requirements):
        item_path = f"{path}[{number}]"
        _check_property(requirement.name, f"{item_path}.name")
        bounds = bounds_by_property.setdefault(
            requirement.name, {op: [] for op in ("Gt", "Ge", "Lt", "Le", "Eq", "Ne")}
        )
        if requirement.operator not in bounds:
            raise ValueError(
                f"{item_path}.operator: {requirement}: expected one of {', '.join(bounds)}"
            )
        if len(requirement.values) != 1:
            raise ValueError(f"{item_path}.values: {requirement}: expected exactly one value")
        try:
            bounds[requirement.operator].append(billionths(requirement.values[0]))
        except ValueError as error:
            raise ValueError(f"{item_path}.values: {requirement.name}: {error}") from None
        if not _can_hold(bounds):
            conflicting = " and ".join(
                str(r) for r in requirements[: number + 1] if r.name == requirement.name
            )
            raise ValueError(f"{item_path}: no value meets {conflicting}")


def _can_hold(bounds: dict[str, list[int]]) -> bool:
    """Return whether some value meets all the bounds, which are listed by operator."""
    # The values are doubled, so that a strict bound can lie halfway to the next value.
    least = [2 * v for v in bounds["Ge"] + bounds["Eq"]] + [2 * v + 1 for v in bounds["Gt"]]
    most = [2 * v for v in bounds["Le"] + bounds["Eq"]] + [2 * v - 1 for v in bounds["Lt"]]
    crossed = least and most and max(least) > min(most)
    return not crossed and set(bounds["Eq"]).isdisjoint(bounds["Ne"])
