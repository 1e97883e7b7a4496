"""What the API server does to a pod when it is created."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from sim.objects.decoding import Labels
from sim.objects.errors import InputError
from sim.objects.kinds.policy import LimitRange, LimitRangeItem, PriorityClass, RuntimeClass
from sim.objects.meta import KubeObject
from sim.objects.pods.podspec import Container, PodSpec, PodTemplate
from sim.objects.pods.requests import container_requests
from sim.objects.pods.shape import Shape
from sim.objects.values.quantity import ResourceList
from sim.objects.values.taints import NOT_READY, UNREACHABLE, Toleration

ADMISSION_KINDS = (PriorityClass, RuntimeClass, LimitRange)

_CACHE_SIZE = 8192
_SYSTEM_CLASSES = {
    "system-cluster-critical": PriorityClass(value=2_000_000_000),
    "system-node-critical": PriorityClass(value=2_000_001_000),
}
_NO_CLASS = PriorityClass()
_DEFAULT_TOLERATIONS = tuple(
    Toleration(key, "Exists", effect="NoExecute", toleration_seconds=300)
    for key in (NOT_READY, UNREACHABLE)
)


class Admission:
    """The classes and limits in force at one moment. A change makes a new one."""

    def __init__(self, warn: Callable[[str, str], None]) -> None:
        self._warn = warn
        self._objects: dict[type[KubeObject], dict[str, Any]] = {k: {} for k in ADMISSION_KINDS}
        self._seen_on_pods: dict[str, PriorityClass] = {}
        self._shapes: dict[PodTemplate, Shape] = {}

    def changed(self, kind: type[KubeObject], key: str, now: KubeObject | None) -> Admission:
        """With this object, or without the one of this key."""
        objects = {name: each for name, each in self._objects[kind].items() if name != key}
        changed = copy.copy(self)
        changed._objects = self._objects | {kind: objects | ({key: now} if now else {})}
        changed._shapes = {}
        return changed

    def afresh(self) -> Admission:
        """The same, with nothing cached, so that it warns again."""
        other = copy.copy(self)
        other._shapes = {}
        return other

    def has(self, kind: type[KubeObject], key: str) -> bool:
        return key in self._objects[kind]

    @property
    def has_limits(self) -> bool:
        return bool(self._objects[LimitRange])

    def admit(self, template: PodTemplate) -> Shape:
        """Raise InputError if the API server would refuse the pod."""
        shape = self._shapes.get(template)
        if shape is None:
            spec = _with_pod_level_requests(template.spec)
            spec = self._with_runtime_class(self._with_limits(spec, template), template)
            shape = self._finish(spec, template)
        return shape

    def adopt(self, template: PodTemplate) -> Shape:
        """The shape of a dumped pod, which its own API server has admitted already."""
        shape = self._shapes.get(template)
        if shape is None:
            spec = template.spec
            shape = self._finish(spec, template)
            if spec.priority_class_name:
                policy = spec.preemption_policy or "PreemptLowerPriority"
                seen = PriorityClass(value=shape.priority, preemption_policy=policy)
                self._seen_on_pods[spec.priority_class_name] = seen
        return shape

    def amend(self, old: Shape, template: PodTemplate) -> Shape:
        """The shape of a pod that is applied again: what admission gave it stays."""
        spec, was = template.spec, old.template.spec
        fields = {name: getattr(spec, name) for name in spec.__struct_fields__}
        changed = {name: value for name, value in fields.items() if value != getattr(was, name)}
        return Shape(template, _with_tolerations(replace(old.spec, **changed)))

    def _finish(self, spec: PodSpec, template: PodTemplate) -> Shape:
        if len(self._shapes) >= _CACHE_SIZE:
            self._shapes.clear()
        spec = _with_tolerations(self._with_priority(spec, template))
        shape = self._shapes[template] = Shape(template, spec)
        return shape

    def priority_of(self, class_name: str) -> int:
        """That of the default class, if there is none of this name."""
        return (self.priority_class(class_name) or self.priority_class("") or _NO_CLASS).value

    def priority_class(self, name: str) -> PriorityClass | None:
        """With no name, the default class."""
        classes: dict[str, PriorityClass] = self._objects[PriorityClass]
        if name:
            return classes.get(name) or _SYSTEM_CLASSES.get(name) or self._seen_on_pods.get(name)
        defaults = [each for each in classes.values() if each.global_default]
        return min(defaults, key=lambda each: each.value, default=None)

    def _with_priority(self, spec: PodSpec, template: PodTemplate) -> PodSpec:
        if spec.priority is not None:
            return spec
        found = self.priority_class(name := spec.priority_class_name)
        if name and found is None:
            self._missing(template, "priorityClassName", f"PriorityClass {name}", "priority 0")
        found = found or _NO_CLASS
        policy = spec.preemption_policy or found.preemption_policy
        return replace(spec, priority=found.value, preemption_policy=policy)

    def _with_runtime_class(self, spec: PodSpec, template: PodTemplate) -> PodSpec:
        if not (name := spec.runtime_class_name):
            return spec
        found: RuntimeClass | None = self._objects[RuntimeClass].get(name)
        if found is None:
            self._missing(template, "runtimeClassName", f"RuntimeClass {name}", "no overhead")
            return spec
        return replace(
            spec,
            overhead=found.overhead.pod_fixed or spec.overhead,
            node_selector=Labels(spec.node_selector | found.scheduling.node_selector),
            tolerations=spec.tolerations + found.scheduling.tolerations,
        )

    def _missing(self, template: PodTemplate, field: str, what: str, assumed: str) -> None:
        if not template.dumped:
            raise InputError(f"{template.where}: {field}: there is no {what}; add it to the input")
        self._warn(f"{what} is not in the input: assuming {assumed}", template.where)

    def _with_limits(self, spec: PodSpec, template: PodTemplate) -> PodSpec:
        for limit_range in self._objects[LimitRange].values():
            if limit_range.namespace != template.namespace:
                continue
            for item in limit_range.spec.limits:
                if item.type == "Pod":
                    self._warn("a LimitRange of type Pod is not enforced", limit_range.key)
                if item.type != "Container":
                    continue
                spec = replace(
                    spec,
                    containers=tuple([_limited(each, item) for each in spec.containers]),
                    init_containers=tuple([_limited(each, item) for each in spec.init_containers]),
                )
                if not all(_within(each, item) for each in spec.containers + spec.init_containers):
                    text = f"LimitRange {limit_range.key} would refuse this pod; it is simulated"
                    self._warn(text, template.where)
        return spec


def _with_pod_level_requests(spec: PodSpec) -> PodSpec:
    own = spec.resources
    if not own.limits:
        return spec
    inner = container_requests(spec, {})
    standard = {name: amount for name, amount in inner.items() if name in ("cpu", "memory")}
    requests = ResourceList(own.limits | standard | own.requests)
    return replace(spec, resources=replace(own, requests=requests))


def _limited(container: Container, item: LimitRangeItem) -> Container:
    own, default = container.resources, item.max | item.default
    requests = item.min | default | item.default_request | own.limits | own.requests
    filled = replace(
        own, requests=ResourceList(requests), limits=ResourceList(default | own.limits)
    )
    return replace(container, resources=filled)


def _within(container: Container, item: LimitRangeItem) -> bool:
    requests, limits = container.resources.requests, container.resources.limits
    return all(
        item.min.get(name, 0) <= amount <= limits.get(name, amount) <= item.max.get(name, 2**80)
        for name, amount in requests.items()
    )


def _with_tolerations(spec: PodSpec) -> PodSpec:
    if not spec.tolerations:
        return replace(spec, tolerations=_DEFAULT_TOLERATIONS)
    covered = {each.key for each in spec.tolerations if each.effect in ("", "NoExecute")}
    more = [each for each in _DEFAULT_TOLERATIONS if not covered & {"", each.key}]
    return replace(spec, tolerations=(*spec.tolerations, *more))
