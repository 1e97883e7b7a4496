"""A placement's `spec.policy`, and what Fleet's API server and webhook refuse in one."""

from __future__ import annotations

from typing import Annotated, Literal

import msgspec

from sim.objects.decoding import StrictStruct
from sim.objects.meta import Count
from sim.objects.names import check_label_key, is_subdomain, is_word
from sim.objects.values.selectors import LabelSelector
from sim.objects.values.taints import Toleration
from sim.tiers.multicluster.fleet.properties import RESOURCE_PREFIX, USAGE_FIELDS, billionths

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
    placement_type: Literal["PickAll", "PickN", "PickFixed"] = "PickAll"
    number_of_clusters: Count | None = None
    cluster_names: Annotated[tuple[str, ...], msgspec.Meta(max_length=100)] = ()
    affinity: Affinity | None = None
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    tolerations: Annotated[tuple[Toleration, ...], msgspec.Meta(max_length=100)] = ()

    @property
    def required(self) -> tuple[Term, ...]:
        affinity = self.affinity and self.affinity.cluster_affinity
        return affinity.required.cluster_selector_terms if affinity and affinity.required else ()

    @property
    def preferred(self) -> tuple[Preference, ...]:
        affinity = self.affinity and self.affinity.cluster_affinity
        return affinity.preferred if affinity else ()

    @property
    def version(self) -> Policy:
        """Bindings that were picked under another version are obsolete."""
        return msgspec.structs.replace(self, number_of_clusters=None)


def check_policy(policy: Policy, at: str) -> None:
    """Raise ValueError, which begins with the field's path. `at` is that of the policy."""
    _check_type(policy, at)
    for number, name in enumerate(policy.cluster_names):
        if len(name) > 63 or not is_subdomain(name):
            raise ValueError(f"{at}.clusterNames[{number}]: {name[:70]!r} is not a cluster's name")
        if name in policy.cluster_names[:number]:
            raise ValueError(f"{at}.clusterNames[{number}]: {name} is there twice")
    for number, term in enumerate(policy.required):
        place = f"{at}.affinity.clusterAffinity.{_REQUIRED}.clusterSelectorTerms[{number}]"
        if term.property_sorter:
            raise ValueError(f"{place}.propertySorter: only a preferred term may have one")
        check_labels(term.label_selector, f"{place}.labelSelector")
        _check_requirements(term.requirements, f"{place}.propertySelector.matchExpressions")
    for number, each in enumerate(policy.preferred):
        place, term = (
            f"{at}.affinity.clusterAffinity.{_PREFERRED}[{number}].preference",
            each.preference,
        )
        if term.property_selector:
            raise ValueError(f"{place}.propertySelector: only a required term may have one")
        check_labels(term.label_selector, f"{place}.labelSelector")
        if term.property_sorter:
            _check_property(term.property_sorter.name, f"{place}.propertySorter.name")
    for number, toleration in enumerate(policy.tolerations):
        place = f"{at}.tolerations[{number}]"
        if toleration.effect not in ("", "NoSchedule"):
            raise ValueError(f"{place}.effect: the only one is NoSchedule")
        if toleration in policy.tolerations[:number]:
            raise ValueError(f"{place}: is there twice")
        if toleration.key:
            _check_label(toleration.key, (toleration.value,), place)


def check_update(old: Policy | None, new: Policy | None, at: str) -> None:
    if old and not new:
        raise ValueError(f"{at}: cannot be removed once it is set (nor its placementType changed)")
    old, new = old or Policy(), new or Policy()
    if old.placement_type != new.placement_type:
        raise ValueError(f"{at}.placementType: cannot be changed from {old.placement_type}")
    if not set(old.tolerations) <= set(new.tolerations):
        raise ValueError(f"{at}.tolerations: more may be added, but none changed or removed")


def check_labels(selector: LabelSelector | None, at: str) -> None:
    for each in selector.requirements if selector else ():
        _check_label(each.key, each.values, at)


def _check_label(key: str, values: tuple[str, ...], at: str) -> None:
    check_label_key(key, at)
    for value in values:
        if value and not is_word(value):
            raise ValueError(f"{at}: the value {value[:80]!r} must be {_WORD_RULE}")


def _check_type(policy: Policy, at: str) -> None:
    kind, counted = policy.placement_type, policy.number_of_clusters is not None
    if kind == PICK_N and not counted:
        raise ValueError(f"{at}.numberOfClusters: PickN needs one")
    for field, present, types in (
        ("numberOfClusters", counted, [PICK_N]),
        ("clusterNames", policy.cluster_names, [PICK_FIXED]),
        ("affinity", policy.affinity, [PICK_ALL, PICK_N]),
        (f"affinity.clusterAffinity.{_PREFERRED}", policy.preferred, [PICK_N]),
        ("topologySpreadConstraints", policy.topology_spread_constraints, [PICK_N]),
        ("tolerations", policy.tolerations, [PICK_ALL, PICK_N]),
    ):
        if present and kind not in types:
            raise ValueError(f"{at}.{field}: is for {' and '.join(types)}, not for {kind}")


def _check_property(name: str, at: str) -> None:
    first, *rest = name.split("/")
    if name.startswith(RESOURCE_PREFIX):
        amount, dash, _ = rest[0].partition("-")
        if amount not in USAGE_FIELDS or not dash or rest[1:]:
            raise ValueError(
                f"{at}: {name[:200]} must end in total-, allocatable- or available- "
                "and a resource without a /"
            )
    named = is_word(first) or (rest and is_subdomain(first))
    if not (named and all(map(is_word, rest))):
        raise ValueError(f"{at}: each part of {name[:200]} must be {_WORD_RULE}")


def _check_requirements(requirements: tuple[PropertyRequirement, ...], at: str) -> None:
    asked: dict[str, dict[str, list[int]]] = {}
    for number, each in enumerate(requirements):
        place = f"{at}[{number}]"
        _check_property(each.name, f"{place}.name")
        bounds = asked.setdefault(
            each.name, {op: [] for op in ("Gt", "Ge", "Lt", "Le", "Eq", "Ne")}
        )
        if each.operator not in bounds:
            raise ValueError(f"{place}.operator: {each}: expected one of {', '.join(bounds)}")
        if len(each.values) != 1:
            raise ValueError(f"{place}.values: {each}: expected exactly one value")
        try:
            bounds[each.operator].append(billionths(each.values[0]))
        except ValueError as error:
            raise ValueError(f"{place}.values: {each.name}: {error}") from None
        if not _can_hold(bounds):
            said = " and ".join(str(r) for r in requirements[: number + 1] if r.name == each.name)
            raise ValueError(f"{place}: no value meets {said}")


def _can_hold(bounds: dict[str, list[int]]) -> bool:
    # Doubled, so that a strict bound can step halfway to the next value.
    least = [2 * v for v in bounds["Ge"] + bounds["Eq"]] + [2 * v + 1 for v in bounds["Gt"]]
    most = [2 * v for v in bounds["Le"] + bounds["Eq"]] + [2 * v - 1 for v in bounds["Lt"]]
    crossed = least and most and max(least) > min(most)
    return not crossed and set(bounds["Eq"]).isdisjoint(bounds["Ne"])
