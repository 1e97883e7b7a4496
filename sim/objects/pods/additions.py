"""What a cluster's admission adds to a workload's pods, found by comparing a pod with its template.

No webhook is known by name. Whatever scheduling reads, and the pod has but its template lacks,
is given to the workload's new pods too.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from sim.objects.decoding import Labels
from sim.objects.pods.podspec import Container, PodSpec
from sim.objects.values.affinity import (
    Affinity,
    NodeAffinity,
    PodAffinity,
    TopologySpreadConstraint,
)
from sim.objects.values.quantity import ResourceList
from sim.objects.values.selectors import LabelSelector, NodeSelector, NodeSelectorTerm
from sim.objects.values.taints import Toleration

# A workload's document holds its Additions under this key. With `false` there, it gets none.
ADMITTED = "schedsim.io/admitted"

_SINGLE_FIELDS = ("scheduler_name", "priority_class_name", "runtime_class_name", "overhead")

T = TypeVar("T")


class Change(NamedTuple):
    """A value that admission set. None stands for an absent value.

    It holds only while the template has the value `was`, so that a later edit has its effect.
    """

    key: str
    was: Any
    now: Any


class ResourceChanges(NamedTuple):
    """What admission did to the resources of one of the template's own containers."""

    container: str
    requests: tuple[Change, ...]
    limits: tuple[Change, ...]


class Additions(msgspec.Struct, frozen=True):
    """The difference that admission makes to the pods of one workload."""

    containers: tuple[Container, ...] = ()
    first_init_containers: tuple[Container, ...] = ()  # These start before the template's own.
    last_init_containers: tuple[Container, ...] = ()
    resources: tuple[ResourceChanges, ...] = ()
    node_selector: tuple[Change, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    affinity: Affinity = Affinity()
    spread: tuple[TopologySpreadConstraint, ...] = ()
    fields: tuple[Change, ...] = ()

    def applied_to(self, spec: PodSpec) -> PodSpec:
        """Return the spec with these additions. What it sets for itself is left as it is."""
        names = {each.name for each in spec.containers + spec.init_containers}
        changes = {each.container: each for each in self.resources}

        def own(containers: tuple[Container, ...]) -> tuple[Container, ...]:
            return tuple([_with_resources(c, changes.get(c.name)) for c in containers])

        def added(containers: tuple[Container, ...]) -> tuple[Container, ...]:
            return tuple([each for each in containers if each.name not in names])

        tolerated = {(each.key, each.value, each.effect) for each in spec.tolerations}
        tolerations = [t for t in self.tolerations if (t.key, t.value, t.effect) not in tolerated]
        constraints = spec.topology_spread_constraints
        return replace(
            spec,
            containers=own(spec.containers) + added(self.containers),
            init_containers=added(self.first_init_containers)
            + own(spec.init_containers)
            + added(self.last_init_containers),
            node_selector=Labels(_changed(spec.node_selector, self.node_selector)),
            tolerations=(*spec.tolerations, *tolerations),
            affinity=_joined(spec.affinity, self.affinity),
            topology_spread_constraints=constraints + _new_constraints(constraints, self.spread),
            **{key: now for key, was, now in self.fields if getattr(spec, key) == was},
        )


NO_ADDITIONS = Additions()


class Evidence(msgspec.Struct, frozen=True):
    """What a dump shows of the admission of one workload's pods."""

    additions: Additions = NO_ADDITIONS
    selector: LabelSelector | None = None  # Pods of other owners that it matches are treated alike.
    tolerates_extended_resources: bool = False


def additions_between(template: PodSpec, modelled: PodSpec, pod: PodSpec) -> Additions:
    """Compare a pod with the template that it was made from.

    `modelled` is the template after the admission that is simulated anyway. What that explains
    is no addition, so that a change to a LimitRange or a class still has its effect.
    """
    written = {each.name: each for each in template.containers + template.init_containers}
    defaulted = {each.name: each for each in modelled.containers + modelled.init_containers}
    resources = [
        _resource_changes(written[each.name], defaulted[each.name], each)
        for each in pod.containers + pod.init_containers
        if each.name in written
    ]
    init = pod.init_containers
    first_own = next((at for at, each in enumerate(init) if each.name in written), len(init))
    fields = [
        Change(name, getattr(template, name), value)
        for name in _SINGLE_FIELDS
        if (value := getattr(pod, name)) and value != getattr(modelled, name)
        if name != "priority_class_name" or pod.priority != modelled.priority
    ]
    constraints = tuple(map(_as_written, pod.topology_spread_constraints))
    return Additions(
        containers=tuple([each for each in pod.containers if each.name not in written]),
        first_init_containers=init[:first_own],
        last_init_containers=tuple([c for c in init[first_own:] if c.name not in written]),
        resources=tuple([each for each in resources if each.requests or each.limits]),
        node_selector=tuple(
            Change(key, template.node_selector.get(key), value)
            for key, value in pod.node_selector.items()
            if modelled.node_selector.get(key) != value
        ),
        tolerations=_without(pod.tolerations, modelled.tolerations),
        affinity=_affinity_beyond(template.affinity, pod.affinity),
        spread=_new_constraints(template.topology_spread_constraints, constraints),
        fields=tuple(fields),
    )


def _without(items: tuple[T, ...], others: tuple[T, ...]) -> tuple[T, ...]:
    return tuple([each for each in items if each not in others])


def _changed(values: Mapping[str, T], changes: tuple[Change, ...]) -> dict[str, T]:
    result = {**values, **{key: now for key, was, now in changes if values.get(key) == was}}
    return {key: value for key, value in result.items() if value is not None}


def _amounts(container: Container) -> tuple[dict[str, int], dict[str, int]]:
    """Return the requests, which default to the limits, and the limits."""
    resources = container.resources
    return resources.limits | resources.requests, resources.limits


def _resource_changes(
    written: Container, defaulted: Container, actual: Container
) -> ResourceChanges:
    def changes(
        was: dict[str, int], known: dict[str, int], now: dict[str, int]
    ) -> Iterator[Change]:
        for name in was | now:
            # A LimitRange's default may have changed since the pod was made.
            if was.get(name) == known.get(name) != now.get(name):
                yield Change(name, was.get(name), now.get(name))

    requests, limits = map(changes, _amounts(written), _amounts(defaulted), _amounts(actual))
    return ResourceChanges(actual.name, tuple(requests), tuple(limits))


def _with_resources(container: Container, changes: ResourceChanges | None) -> Container:
    if changes is None:
        return container
    requests, limits = _amounts(container)
    resources = replace(
        container.resources,
        requests=ResourceList(_changed(requests, changes.requests)),
        limits=ResourceList(_changed(limits, changes.limits)),
    )
    return replace(container, resources=resources)


def _new_constraints(
    own: tuple[TopologySpreadConstraint, ...], others: tuple[TopologySpreadConstraint, ...]
) -> tuple[TopologySpreadConstraint, ...]:
    taken = {(each.topology_key, each.hard) for each in own}
    return tuple([each for each in others if (each.topology_key, each.hard) not in taken])


def _as_written(term: Any) -> Any:
    """Take out of a term's selector what the API server put there for its `matchLabelKeys`."""
    if inner := getattr(term, "pod_affinity_term", None):
        return replace(term, pod_affinity_term=_as_written(inner))
    keys, selector = (
        term.match_label_keys + getattr(term, "mismatch_label_keys", ()),
        term.label_selector,
    )
    if not (keys and selector):
        return term
    kept = tuple([each for each in selector.match_expressions if each.key not in keys])
    return replace(term, label_selector=replace(selector, match_expressions=kept))


def _affinity_beyond(template: Affinity, pod: Affinity) -> Affinity:
    def beyond(own: PodAffinity, actual: PodAffinity) -> PodAffinity:
        return PodAffinity(
            *(
                _without(tuple(map(_as_written, terms)), tuple(map(_as_written, known)))
                for terms, known in (
                    (actual.required, own.required),
                    (actual.preferred, own.preferred),
                )
            )
        )

    own, actual = template.node_affinity, pod.node_affinity
    return Affinity(
        NodeAffinity(
            _required_beyond(own.required, actual.required),
            _without(actual.preferred, own.preferred),
        ),
        beyond(template.pod_affinity, pod.pod_affinity),
        beyond(template.pod_anti_affinity, pod.pod_anti_affinity),
    )


def _required_beyond(own: NodeSelector | None, actual: NodeSelector | None) -> NodeSelector | None:
    """Return what nodes must meet besides the template's terms: that which every term gained."""
    if own is None or actual is None or not actual.node_selector_terms:
        return actual
    gained = tuple(
        each
        for each in actual.node_selector_terms[0].match_expressions
        if all(each in term.match_expressions for term in actual.node_selector_terms)
        and not all(each in term.match_expressions for term in own.node_selector_terms)
    )
    return NodeSelector((NodeSelectorTerm(gained),)) if gained else None


def _joined(own: Affinity, added: Affinity) -> Affinity:
    def both(first: PodAffinity, second: PodAffinity) -> PodAffinity:
        return PodAffinity(
            first.required + _without(second.required, first.required),
            first.preferred + _without(second.preferred, first.preferred),
        )

    nodes, more = own.node_affinity, added.node_affinity
    required = nodes.required or more.required
    if nodes.required and more.required:
        required = NodeSelector(
            tuple(
                NodeSelectorTerm(a.match_expressions + b.match_expressions, a.match_fields)
                for a in nodes.required.node_selector_terms
                for b in more.required.node_selector_terms
            )
        )
    return Affinity(
        NodeAffinity(required, nodes.preferred + _without(more.preferred, nodes.preferred)),
        both(own.pod_affinity, added.pod_affinity),
        both(own.pod_anti_affinity, added.pod_anti_affinity),
    )
