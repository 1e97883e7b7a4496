"""The ResourceQuota kind, and what a pod uses of one.

It follows Kubernetes' `pkg/quota/v1/evaluator/core/pods.go`.
"""

from __future__ import annotations

from typing import ClassVar, Literal, NamedTuple

from msgspec.structs import replace

from sim.objects.decoding import LenientStruct, StrictStruct
from sim.objects.kinds.policy import PriorityClass
from sim.objects.meta import KubeObject
from sim.objects.pods.podspec import Container, PodSpec, ResourceRequirements
from sim.objects.pods.requests import container_requests
from sim.objects.pods.shape import Shape
from sim.objects.values.quantity import (
    CPU,
    MEMORY,
    NO_RESOURCES,
    PODS,
    STORAGE,
    ResourceList,
    is_extended,
    scale,
)
from sim.util.reuse import reused

POD_OBJECTS = "count/pods"  # Unlike `pods`, it also counts those that have finished.
_COMPUTE = (CPU, MEMORY, STORAGE)

Scope = Literal[
    "Terminating",
    "NotTerminating",
    "BestEffort",
    "NotBestEffort",
    "PriorityClass",
    "CrossNamespacePodAffinity",
    "VolumeAttributesClass",
]


class ScopeRequirement(StrictStruct, frozen=True):
    scope_name: Scope
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"] = "Exists"
    values: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.operator != "Exists" and not self.scope_name.endswith("Class"):
            raise ValueError(f"operator: must be Exists for the scope {self.scope_name}")
        if bool(self.values) != (self.operator in ("In", "NotIn")):
            raise ValueError("values: In and NotIn need some, and other operators take none")

    def matches(self, usage: PodUsage) -> bool:
        if self.scope_name != "PriorityClass":
            return self.scope_name in usage.scopes
        found = usage.priority_class in self.values if self.values else bool(usage.priority_class)
        return found == (self.operator in ("In", "Exists"))


class ScopeSelector(StrictStruct, frozen=True):
    match_expressions: tuple[ScopeRequirement, ...] = ()


class QuotaSpec(StrictStruct, frozen=True):
    hard: ResourceList = NO_RESOURCES
    scopes: tuple[Scope, ...] = ()
    scope_selector: ScopeSelector = ScopeSelector()

    @property
    def requirements(self) -> tuple[ScopeRequirement, ...]:
        """The conditions that a pod must all meet to be counted."""
        return (*map(ScopeRequirement, self.scopes), *self.scope_selector.match_expressions)


class QuotaStatus(LenientStruct, frozen=True):
    used: ResourceList = NO_RESOURCES


class ResourceQuota(KubeObject, frozen=True):
    """A limit on the sum of what a namespace's pods ask for."""

    namespaced: ClassVar[bool] = True
    warn_unknown_fields: ClassVar[bool] = True

    spec: QuotaSpec = QuotaSpec()
    status: QuotaStatus = QuotaStatus()


class PodUsage(NamedTuple):
    """All that quotas read from a pod. Resources have the names that `full_name` gives."""

    amounts: ResourceList  # None of them is 0.
    unspecified: frozenset[str]  # Some container lacks these, so a quota on one refuses the pod.
    scopes: frozenset[str]
    priority_class: str


def full_name(resource: str) -> str | None:
    """Spell a quota's resource in one way, or return None if pods do not use it."""
    if resource in _COMPUTE or resource.startswith("hugepages-"):
        return f"requests.{resource}"
    prefix, _, name = resource.partition(".")
    requested = prefix == "requests" and (is_extended(name) or name.startswith("hugepages-"))
    computed = prefix in ("requests", "limits") and name in _COMPUTE
    return resource if requested or computed or resource in (PODS, POD_OBJECTS) else None


@reused
def usage_of(shape: Shape, default_class: PriorityClass | None) -> PodUsage:
    """Work out what an admitted pod uses, given the class of the pods that name none."""
    spec = shape.spec
    amounts = {f"requests.{name}": n * 1000 // scale(name) for name, n in shape.requests.items()}
    amounts |= {f"limits.{name}": amount for name, amount in _pod_limits(spec).items()}
    amounts |= {PODS: 1000, POD_OBJECTS: 1000}
    has_default = default_class and shape.template.spec.priority is None
    return PodUsage(
        ResourceList({name: amount for name, amount in amounts.items() if amount}),
        _unspecified(spec),
        _scopes(spec),
        spec.priority_class_name or (default_class.name if default_class and has_default else ""),
    )


def _pod_limits(spec: PodSpec) -> dict[str, int]:
    """Add up limits as requests are added up. Overhead counts only where there is a limit."""

    def only_limits(containers: tuple[Container, ...]) -> tuple[Container, ...]:
        return tuple(
            replace(each, resources=ResourceRequirements(each.resources.limits))
            for each in containers
        )

    limited = PodSpec(
        containers=only_limits(spec.containers), init_containers=only_limits(spec.init_containers)
    )
    total = container_requests(limited, {}) | spec.resources.limits
    return {name: amount + spec.overhead.get(name, 0) for name, amount in total.items() if amount}


def _unspecified(spec: PodSpec) -> frozenset[str]:
    if spec.resources.requests or spec.resources.limits:
        return frozenset()
    missing = set()
    for container in spec.containers + spec.init_containers:
        for name in {CPU, MEMORY} - container.resources.limits.keys():
            missing.add(f"limits.{name}")
            if name not in container.resources.requests:
                missing.add(f"requests.{name}")
    return frozenset(missing)


def _scopes(spec: PodSpec) -> frozenset[str]:
    stated = [spec.resources, *(each.resources for each in spec.containers + spec.init_containers)]
    asks = any(r.requests.get(name) or r.limits.get(name) for r in stated for name in (CPU, MEMORY))
    scopes = {
        "NotBestEffort" if asks else "BestEffort",
        "NotTerminating" if spec.active_deadline_seconds is None else "Terminating",
    }
    for affinity in (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity):
        terms = [*affinity.required, *(each.pod_affinity_term for each in affinity.preferred)]
        if any(term.namespaces or term.namespace_selector is not None for term in terms):
            scopes.add("CrossNamespacePodAffinity")
    return frozenset(scopes)
