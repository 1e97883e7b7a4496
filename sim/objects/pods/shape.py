"""What scheduling reads from an admitted pod, worked out once for all pods that are alike."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import msgspec

from sim.objects.decoding import Labels
from sim.objects.meta import TEMPLATE_HASH
from sim.objects.pods.podspec import PodSpec, PodTemplate
from sim.objects.pods.requests import SCORING_DEFAULTS, pod_requests
from sim.objects.values.affinity import PodAffinity, PodAffinityTerm, TopologySpreadConstraint
from sim.objects.values.quantity import CPU, GPU, MEMORY, scale
from sim.objects.values.selectors import (
    LabelSelector,
    NodeSelector,
    NodeSelectorTerm,
    Requirement,
    equalities,
)

ANY_ADDRESS = "0.0.0.0"
_APP_LABELS = ("app.kubernetes.io/name", "app", "k8s-app")


class HostPort(NamedTuple):
    port: int
    protocol: str
    address: str


class PodFilter(msgspec.Struct, frozen=True, cache_hash=True):
    """A rule that picks pods by their labels and namespace."""

    selector: LabelSelector | None  # With None, no pod is picked.
    namespaces: tuple[str, ...]
    namespace_selector: LabelSelector | None = None

    def picks(self, shape: Shape, namespace_labels: Mapping[str, str]) -> bool:
        """Return whether the filter picks pods of this shape, given their namespace's labels."""
        if self.selector is None or not self.selector.matches(shape.labels):
            return False
        by_label = self.namespace_selector
        return shape.namespace in self.namespaces or (
            by_label is not None and by_label.matches(namespace_labels)
        )


class Term(NamedTuple):
    """A pod affinity term. The weight is negative for anti-affinity, and 0 where it is required."""

    pods: PodFilter
    topology_key: str
    weight: int


class Shape:
    """An admitted pod's spec, with the totals and selectors that scheduling derives from it.

    Pods that are alike share one shape, which never changes. Amounts are in counted units.
    `requests` is what filters check. `scored_requests` is what scoring counts for an incoming
    pod, and `nonzero` is the CPU and memory that it counts for a placed one.
    """

    __slots__ = (
        "affinity",
        "anti_affinity",
        "has_pod_affinity",
        "labels",
        "namespace",
        "node_selector",
        "nonzero",
        "own_node_selector",
        "ports",
        "preferences",
        "priority",
        "requests",
        "resized_from",
        "scored_requests",
        "spec",
        "spread",
        "template",
        "workload",
    )
    requests: dict[str, int]
    scored_requests: dict[str, int]
    nonzero: tuple[int, int]
    ports: tuple[HostPort, ...]
    node_selector: NodeSelector | None

    def __init__(self, template: PodTemplate, spec: PodSpec, alike: Shape | None = None) -> None:
        """`alike` has the same spec and share of a GPU, so what follows from those is reused."""
        self.template = template
        self.spec = spec
        self.resized_from: Shape | None = None  # This is set on a shape that `resized` made.
        self.namespace = template.namespace
        self.labels = template.labels
        self.priority = spec.priority or 0
        if alike:
            self.requests, self.scored_requests = alike.requests, alike.scored_requests
            self.nonzero, self.ports = alike.nonzero, alike.ports
            self.node_selector = alike.node_selector
        else:
            self._add_up_requests()
            self.node_selector, self.ports = _node_selector(spec), tuple(_host_ports(spec))
        # Skew is measured over the nodes of this one, which lacks what Kueue adds to place a pod.
        self.own_node_selector = self.node_selector
        self.spread = tuple(map(self._constraint, spec.topology_spread_constraints))
        affinity, anti_affinity = spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity
        self.affinity = tuple([self._term(term, 0) for term in affinity.required])
        self.anti_affinity = tuple([self._term(term, 0) for term in anti_affinity.required])
        self.preferences = tuple(
            self._preferences(affinity, 1) + self._preferences(anti_affinity, -1)
        )
        self.has_pod_affinity = bool(self.affinity or self.anti_affinity or self.preferences)
        self.workload = self._workload()

    @property
    def resizable(self) -> bool:
        """Whether the pod's requests are just those of its one container, as `resized` needs."""
        spec = self.spec
        more = spec.init_containers or spec.overhead or spec.resources.requests
        return len(spec.containers) == 1 and not more

    def resized(self, amounts: dict[str, int]) -> Shape:
        """Return a copy of a `resizable` shape with other amounts, without admitting it again.

        The amounts must be above 0, and of resources that the shape already requests.
        """
        given = {name: amount * 1000 // scale(name) for name, amount in amounts.items()}
        template_spec = self.template.spec.with_requests(given)
        new = Shape.__new__(Shape)
        new.resized_from, new.template = self, self.template.with_spec(template_spec)
        new.spec = msgspec.structs.replace(self.spec, containers=template_spec.containers)
        new.requests = self.requests | amounts
        new.scored_requests = scored = self.scored_requests | amounts
        new.nonzero = (scored.get(CPU, 0), scored.get(MEMORY, 0))
        new.namespace, new.labels, new.workload = self.namespace, self.labels, self.workload
        new.priority, new.node_selector, new.ports = self.priority, self.node_selector, self.ports
        new.own_node_selector = self.own_node_selector
        new.spread, new.affinity, new.anti_affinity = self.spread, self.affinity, self.anti_affinity
        new.preferences, new.has_pod_affinity = self.preferences, self.has_pod_affinity
        return new

    def _workload(self) -> str:
        """Return the name that results group these pods under, such as `deployment/shop/web`."""
        if self.template.workload:
            return self.template.workload
        owner = self.template.owner
        if owner is None:
            app = next((self.labels[key] for key in _APP_LABELS if key in self.labels), None)
            return f"app/{self.namespace}/{app}" if app else f"pods/{self.namespace}"
        suffix = "-" + self.labels.get(TEMPLATE_HASH, "")
        if owner.kind == "ReplicaSet" and owner.name.endswith(suffix):
            return f"deployment/{self.namespace}/{owner.name.removesuffix(suffix)}"
        return f"{owner.kind.lower()}/{self.namespace}/{owner.name}"

    def _add_up_requests(self) -> None:
        spec = self.spec
        self.requests = pod_requests(spec, {}, pod_level=True)
        # NodeResourcesFit scores an incoming pod without its pod-level requests, a placed one with.
        asked = [each.resources.requests for each in spec.init_containers + spec.containers]
        same = not spec.resources.requests and all(CPU in r and MEMORY in r for r in asked)
        placed = self.requests if same else pod_requests(spec, SCORING_DEFAULTS, pod_level=False)
        self.scored_requests = placed
        if spec.resources.requests:
            unnamed = {name: n for name, n in SCORING_DEFAULTS.items() if name not in self.requests}
            placed = pod_requests(spec, unnamed, pod_level=True)
        self.nonzero = (placed.get(CPU, 0), placed.get(MEMORY, 0))
        if share := self.template.gpu_share:
            self.requests[GPU] = self.scored_requests[GPU] = share

    def _constraint(self, given: TopologySpreadConstraint) -> TopologySpreadConstraint:
        if not given.match_label_keys:
            return given
        selector = _with_label_keys(given.label_selector, self.labels, given.match_label_keys, ())
        return msgspec.structs.replace(given, label_selector=selector)

    def _term(self, term: PodAffinityTerm, weight: int) -> Term:
        selector = _with_label_keys(
            term.label_selector, self.labels, term.match_label_keys, term.mismatch_label_keys
        )
        named = term.namespaces or term.namespace_selector is not None
        namespaces = term.namespaces if named else (self.namespace,)
        return Term(
            PodFilter(selector, namespaces, term.namespace_selector), term.topology_key, weight
        )

    def _preferences(self, affinity: PodAffinity, sign: int) -> list[Term]:
        return [self._term(t.pod_affinity_term, sign * t.weight) for t in affinity.preferred]


def _with_label_keys(
    selector: LabelSelector | None, labels: Labels, same: tuple[str, ...], other: tuple[str, ...]
) -> LabelSelector | None:
    """Fold matchLabelKeys and mismatchLabelKeys into the selector."""
    if selector is None or not (same or other):
        return selector
    return selector.narrowed(
        [Requirement(key, "In", (labels[key],)) for key in same if key in labels]
        + [Requirement(key, "NotIn", (labels[key],)) for key in other if key in labels]
    )


def _node_selector(spec: PodSpec) -> NodeSelector | None:
    """Combine `nodeSelector` and the required node affinity into one selector."""
    required = spec.affinity.node_affinity.required
    if not spec.node_selector:
        return required
    labels = equalities(spec.node_selector)
    if required is None:
        return NodeSelector((NodeSelectorTerm(labels),))
    return NodeSelector(
        tuple(
            NodeSelectorTerm(term.match_expressions + labels, term.match_fields)
            if term.match_expressions or term.match_fields
            else term
            for term in required.node_selector_terms
        )
    )


def _host_ports(spec: PodSpec) -> Iterator[HostPort]:
    sidecars = [each for each in spec.init_containers if each.restart_policy == "Always"]
    for container in (*spec.containers, *sidecars):
        for port in container.ports:
            number = port.host_port
            if not number and spec.host_network:
                number = port.container_port
            if number:
                yield HostPort(number, port.protocol or "TCP", port.host_ip or ANY_ADDRESS)
