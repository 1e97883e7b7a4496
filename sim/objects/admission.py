"""What the API server adds to a new pod: priority, overhead, default requests and tolerations."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from sim.objects.decoding import Labels
from sim.objects.errors import Assumption, InputError
from sim.objects.extended_resources import extended_tolerations, toleration_of
from sim.objects.kinds.policy import LimitRange, LimitRangeItem, PriorityClass, RuntimeClass
from sim.objects.meta import TEMPLATE_HASH, KubeObject
from sim.objects.pods.additions import NO_ADDITIONS, Additions, Evidence
from sim.objects.pods.annotations import GPU_FRACTION
from sim.objects.pods.podspec import Container, PodSpec, PodTemplate
from sim.objects.pods.requests import container_requests
from sim.objects.pods.shape import Shape
from sim.objects.releases import DEFAULT_RELEASE, Release
from sim.objects.values.quantity import GPU, ResourceList
from sim.objects.values.taints import NOT_READY, UNREACHABLE, Toleration
from sim.util.reuse import reused

ADMISSION_KINDS = (PriorityClass, RuntimeClass, LimitRange)

WorkloadKey = tuple[str, str, str]  # It holds a kind, a namespace and a name.

_CACHE_SIZE = 8192
SYSTEM_CLASSES = {
    "system-cluster-critical": PriorityClass(value=2_000_000_000),
    "system-node-critical": PriorityClass(value=2_000_001_000),
}
_NO_CLASS = PriorityClass()
_DEFAULT_TOLERATIONS = tuple(
    Toleration(key, "Exists", effect="NoExecute", toleration_seconds=300)
    for key in (NOT_READY, UNREACHABLE)
)


class Admission:
    """The PriorityClasses, RuntimeClasses and LimitRanges in force, and what a dump has shown.

    It turns pod templates into shapes, and caches them. A change of an object makes a new
    Admission.
    """

    def __init__(self, warn: Callable[[str, str], None]) -> None:
        self._warn = warn
        self.release = DEFAULT_RELEASE
        self._objects: dict[type[KubeObject], dict[str, Any]] = {k: {} for k in ADMISSION_KINDS}
        self._classes_from_pods: dict[str, PriorityClass] = {}
        self._shapes: dict[PodTemplate, Shape] = {}
        # These serve other templates with the very same spec. The key is the spec's id.
        self._by_spec: dict[int, Shape] = {}
        self.evidence: dict[WorkloadKey, Evidence] = {}
        self._by_title: dict[str, Evidence] = {}  # The key is a workload's name in results.
        self._with_selectors: dict[str, list[Evidence]] = {}  # The key is a namespace.
        # If ExtendedResourceToleration is on, this says how that is known.
        self.extended_resource_toleration = ""

    def informed(self, evidence: Mapping[WorkloadKey, Evidence], toleration: str) -> Admission:
        """Return an Admission that also knows this evidence, and this reason for the toleration."""
        toleration = self.extended_resource_toleration or toleration
        known = all(self.evidence.get(key) == each for key, each in evidence.items())
        if known and toleration == self.extended_resource_toleration:
            return self
        other = self.without_cache()
        other.evidence, other._with_selectors = {**self.evidence, **evidence}, {}
        other.extended_resource_toleration = toleration
        other._by_title = {f"{k.lower()}/{ns}/{n}": e for (k, ns, n), e in other.evidence.items()}
        for (_, namespace, _), each in other.evidence.items():
            if each.selector and not each.selector.empty and each.additions != NO_ADDITIONS:
                other._with_selectors.setdefault(namespace, []).append(each)
        return other

    def changed(self, kind: type[KubeObject], key: str, new: KubeObject | None) -> Admission:
        """Return a copy in which the object with this key is `new`, or is gone if `new` is None."""
        objects = {name: old for name, old in self._objects[kind].items() if name != key}
        changed = self.without_cache()
        changed._objects = self._objects | {kind: objects | ({key: new} if new else {})}
        return changed

    def of_release(self, release: Release) -> Admission:
        other = self.without_cache()
        other.release = release
        return other

    def without_cache(self) -> Admission:
        """Return a copy with no cached shapes, so that each template gives its warnings again."""
        other = copy.copy(self)
        other._shapes, other._by_spec = {}, {}
        return other

    def has(self, kind: type[KubeObject], key: str) -> bool:
        return key in self._objects[kind]

    @property
    def has_limits(self) -> bool:
        """Whether what a pod is given may depend on the amounts that it requests."""
        return bool(self._objects[LimitRange] or self._with_selectors)

    def admit(self, template: PodTemplate) -> Shape:
        """Return the shape of a new pod. Raise InputError if the API server would refuse it."""
        if shape := self._shapes.get(template):
            return shape
        reads_more = template.dumped or template.gpu_share or self.evidence or self.has_limits
        if not reads_more and (alike := self._by_spec.get(id(template.spec))):
            return self._keep(Shape(template, alike.spec, alike))
        if self.release.late_pod_level_defaults:
            spec = _with_pod_level_requests(self._with_limits(template.spec, template))
        else:
            spec = self._with_limits(_with_pod_level_requests(template.spec), template)
        if self.evidence and (additions := self.additions_to(template)) != NO_ADDITIONS:
            spec = additions.applied_to(spec)
        spec = self._with_runtime_class(spec, template)
        if self.extended_resource_toleration:
            spec = _with_extended_tolerations(spec, template)
        shape = self._make_shape(spec, template)
        if not reads_more:
            self._by_spec[id(template.spec)] = shape
        return shape

    def additions_to(self, template: PodTemplate) -> Additions:
        """Return what a dump shows for the template's workload, or for one that selects it."""
        for key in _workloads_of(template):
            if key in self.evidence:
                return self.evidence[key].additions
        if template.workload in self._by_title:  # An operator's sets do not show whose they are.
            return self._by_title[template.workload].additions
        for each in self._with_selectors.get(template.namespace, ()):
            if each.selector and each.selector.matches(template.labels):
                return each.additions
        return NO_ADDITIONS

    def adopt(self, template: PodTemplate) -> Shape:
        """Return the shape of a dumped pod, which its own API server has already admitted.

        The pod's priority also defines its PriorityClass, in case the input lacks that class.
        """
        shape = self._shapes.get(template)
        if shape is None:
            spec = template.spec
            shape = self._make_shape(spec, template)
            if spec.priority_class_name:
                policy = spec.preemption_policy or "PreemptLowerPriority"
                seen = PriorityClass(value=shape.priority, preemption_policy=policy)
                self._classes_from_pods[spec.priority_class_name] = seen
                self._by_spec.clear()
        return shape

    def amend(self, old: Shape, template: PodTemplate) -> Shape:
        """Return the shape of a pod that is applied again. What admission first gave it is kept."""
        spec, old_spec = template.spec, old.template.spec
        fields = {name: getattr(spec, name) for name in spec.__struct_fields__}
        changed = {
            name: value for name, value in fields.items() if value != getattr(old_spec, name)
        }
        return _shape_of(template, replace(old.spec, **changed))

    def _make_shape(self, spec: PodSpec, template: PodTemplate) -> Shape:
        return self._keep(_shape_of(template, self._with_priority(spec, template)))

    def _keep(self, shape: Shape) -> Shape:
        if len(self._shapes) >= _CACHE_SIZE:
            self._shapes.clear()
            self._by_spec.clear()
        self._shapes[shape.template] = shape
        return shape

    def priority_of(self, class_name: str) -> int:
        """Return a PriorityClass's value, or the default class's if there is none of this name."""
        return (self.priority_class(class_name) or self.priority_class("") or _NO_CLASS).value

    def priority_class(self, name: str) -> PriorityClass | None:
        """Return the PriorityClass of this name, or the default class if the name is empty."""
        classes: dict[str, PriorityClass] = self._objects[PriorityClass]
        if name:
            return (
                classes.get(name) or SYSTEM_CLASSES.get(name) or self._classes_from_pods.get(name)
            )
        defaults = [each for each in classes.values() if each.global_default]
        return min(defaults, key=lambda each: each.value, default=None)

    def _with_priority(self, spec: PodSpec, template: PodTemplate) -> PodSpec:
        if spec.priority is not None:
            return spec
        priority_class = self.priority_class(name := spec.priority_class_name)
        if template.spec.priority_class_name and priority_class is None:
            self._report_missing(
                template, "priorityClassName", f"PriorityClass {name}", "priority 0"
            )
        priority_class = priority_class or _NO_CLASS
        policy = spec.preemption_policy or priority_class.preemption_policy
        return replace(spec, priority=priority_class.value, preemption_policy=policy)

    def _with_runtime_class(self, spec: PodSpec, template: PodTemplate) -> PodSpec:
        if not (name := spec.runtime_class_name):
            return spec
        runtime_class: RuntimeClass | None = self._objects[RuntimeClass].get(name)
        if runtime_class is None:
            if spec.overhead != template.spec.overhead or not template.spec.runtime_class_name:
                return spec  # The dump's pods have shown what the class adds.
            self._report_missing(
                template, "runtimeClassName", f"RuntimeClass {name}", "no overhead"
            )
            return spec
        return replace(
            spec,
            overhead=runtime_class.overhead.pod_fixed or spec.overhead,
            node_selector=Labels(spec.node_selector | runtime_class.scheduling.node_selector),
            tolerations=spec.tolerations + runtime_class.scheduling.tolerations,
        )

    def _report_missing(self, template: PodTemplate, field: str, what: str, assumed: str) -> None:
        """Refuse a pod that names a missing class, or only warn if the pod comes from a dump."""
        if not template.dumped:
            raise InputError(f"{template.where}: {field}: there is no {what}; add it to the input")
        self._warn(
            Assumption(f"{what} is not in the input: assuming {assumed}; add it to be sure"),
            template.where,
        )

    def _with_limits(self, spec: PodSpec, template: PodTemplate) -> PodSpec:
        for limit_range in self._objects[LimitRange].values():
            if limit_range.namespace != template.namespace:
                continue
            for item in limit_range.spec.limits:
                if item.type == "Pod":
                    self._warn(
                        Assumption(
                            "a LimitRange of type Pod is not enforced, so pods run here that it"
                            " may refuse"
                        ),
                        limit_range.key,
                    )
                if item.type != "Container":
                    continue
                spec = replace(
                    spec,
                    containers=tuple([_with_defaults(c, item) for c in spec.containers]),
                    init_containers=tuple([_with_defaults(c, item) for c in spec.init_containers]),
                )
                if not all(_within_limits(c, item) for c in spec.containers + spec.init_containers):
                    text = (
                        f"LimitRange {limit_range.key} would refuse this pod; it is simulated, so"
                        " check its requests and limits"
                    )
                    self._warn(text, template.where)
        return spec


def _workloads_of(template: PodTemplate) -> Iterator[WorkloadKey]:
    """Yield the pod's owner, and the workload that the owner's name shows it to be made by."""
    if owner := template.owner:
        yield owner.kind, template.namespace, owner.name
        stem, _, suffix = owner.name.rpartition("-")
        if owner.kind == "ReplicaSet" and suffix == template.labels.get(TEMPLATE_HASH):
            yield "Deployment", template.namespace, stem
        elif owner.kind == "Job" and suffix.isdecimal():
            yield "CronJob", template.namespace, stem


def _with_extended_tolerations(spec: PodSpec, template: PodTemplate) -> PodSpec:
    wanted = extended_tolerations(spec)
    # A share stands for a request of the resource, except with KAI, whose pods make none.
    if template.gpu_share and GPU_FRACTION not in template.annotations:
        wanted.append(toleration_of(GPU))
    more = [each for each in wanted if each not in spec.tolerations]
    return replace(spec, tolerations=(*spec.tolerations, *more)) if more else spec


def _with_pod_level_requests(spec: PodSpec) -> PodSpec:
    pod_level = spec.resources
    if not pod_level.limits:
        return spec
    of_containers = container_requests(spec, {})
    standard = {name: amount for name, amount in of_containers.items() if name in ("cpu", "memory")}
    requests = ResourceList(pod_level.limits | standard | pod_level.requests)
    return replace(spec, resources=replace(pod_level, requests=requests))


def _with_defaults(container: Container, item: LimitRangeItem) -> Container:
    given, default = container.resources, item.max | item.default
    requests = item.min | default | item.default_request | given.limits | given.requests
    filled = replace(
        given, requests=ResourceList(requests), limits=ResourceList(default | given.limits)
    )
    return replace(container, resources=filled)


def _within_limits(container: Container, item: LimitRangeItem) -> bool:
    requests, limits = container.resources.requests, container.resources.limits
    return all(
        item.min.get(name, 0) <= amount <= limits.get(name, amount) <= item.max.get(name, 2**80)
        for name, amount in requests.items()
    )


@reused
def _shape_of(template: PodTemplate, spec: PodSpec) -> Shape:
    return Shape(template, _with_tolerations(spec))


def _with_tolerations(spec: PodSpec) -> PodSpec:
    if not spec.tolerations:
        return replace(spec, tolerations=_DEFAULT_TOLERATIONS)
    covered = {each.key for each in spec.tolerations if each.effect in ("", "NoExecute")}
    more = [each for each in _DEFAULT_TOLERATIONS if not covered & {"", each.key}]
    return replace(spec, tolerations=(*spec.tolerations, *more))
