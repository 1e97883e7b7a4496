"""Makes each pod's manifest from its series, its owner in the dump, and its real node."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from sim.inputs.documents.manifests import section
from sim.inputs.documents.patches import merged
from sim.inputs.recordings.usage import OWNERS_OF_REPLICAS
from sim.live.prometheus import pods
from sim.live.prometheus.dump import Dump, Manifest
from sim.live.prometheus.names import quantity
from sim.live.prometheus.nodes import NodeLife
from sim.live.prometheus.pods import Fact, PodLife
from sim.live.prometheus.scrapes import date
from sim.live.prometheus.workloads import Workloads
from sim.objects.decoding import decode
from sim.objects.kinds.node import Node
from sim.objects.meta import GPU_SHARE, TEMPLATE_HASH
from sim.objects.pods.annotations import GPU_FRACTION
from sim.objects.pods.podspec import DEFAULT_SCHEDULER, PodSpec
from sim.objects.values.taints import repels
from sim.util.text import counted, first_few

_RULES = (
    *("affinity", "nodeSelector", "tolerations", "topologySpreadConstraints"),
    *("hostNetwork", "overhead", "resources", "terminationGracePeriodSeconds"),
)
_GROUPS = {"Job": "batch/v1", **dict.fromkeys(OWNERS_OF_REPLICAS, "apps/v1")}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class _Spec(NamedTuple):
    data: Manifest
    decoded: PodSpec


class PodManifests:
    """Makes manifests as they are asked for, and counts the pods that the dump has helped."""

    def __init__(
        self, dump: Dump, workloads: Workloads, nodes: dict[PodLife, NodeLife], end: float
    ) -> None:
        self._dump, self._workloads, self._node_of = dump, workloads, nodes
        self._usual = {
            life: decode(life.usual(end), Node, f"node {life.name}") for life in set(nodes.values())
        }
        self._templates: dict[int, Manifest] = {}
        self._spec = lru_cache(4096)(self._new_spec)
        self._relaxed: set[PodLife] = set()

    def template(self, pod: PodLife) -> Manifest | None:
        """Return what the dump has for the pod's owner."""
        owner = f"{pod.owner_kind.lower()}/{pod.namespace}/{pod.owner_name}"
        titles = (self._workloads.scale_target(pod), self._workloads.title(pod))
        # A ReplicaSet or a Job in the dump tells more than its Deployment or CronJob.
        return self._dump.template(pod.namespace, pod.name, (owner, *titles))

    def make(self, pod: PodLife) -> Manifest:
        """Return the pod as it was created."""
        template = self.template(pod) or {}
        labels = {fact[1]: fact[2] for fact, _ in pod.facts if fact[0] == pods.LABELS}
        labels = template.get("labels", {}) | labels | owner_label(pod)
        if revision := self._workloads.revision(pod):
            labels[TEMPLATE_HASH] = revision
        given = template.get("annotations", {})
        meta: Manifest = identity(pod) | {"creationTimestamp": date(pod.created), "labels": labels}
        if shares := {key: given[key] for key in (GPU_SHARE, GPU_FRACTION) if key in given}:
            meta["annotations"] = shares
        if pod.owner_kind:
            owner = {"kind": pod.owner_kind, "name": pod.owner_name, "controller": True}
            meta["ownerReferences"] = [{"apiVersion": _GROUPS.get(pod.owner_kind, "v1"), **owner}]
        key = id(template) if template else 0
        self._templates[key] = template
        facts = tuple(each for each in pod.facts if each[0][0] != pods.LABELS)
        spec = self._fitted(self._spec(facts, key, pod.priority_class), pod)
        if template and (volumes := self._dump.volumes(pod.namespace, pod.name, template)):
            spec = spec | {"volumes": volumes}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": spec}

    def warnings(self, lives: list[PodLife], matched: int) -> Iterator[str]:
        """Say what is missing, once all the pods have been made."""
        missing = "no affinity, spread rules, host ports or volumes"
        if not self._dump.documents:
            yield f"the pods have {missing}; give a dump, so that they take those from their owners"
        elif matched < len(lives):
            titles = {self._workloads.title(pod) for pod in lives if not self.template(pod)}
            yield (
                f"{counted(len(lives) - matched, 'pod')} of {len(lives):,} have no owner in the "
                f"dump, and so {missing}: {first_few(sorted(titles))}"
            )
        if self._relaxed:
            titles = {self._workloads.title(pod) for pod in self._relaxed}
            yield (
                f"rules on node labels are left out for {counted(len(self._relaxed), 'pod')} whose "
                f"real node is not known to have had those labels: {first_few(sorted(titles))}"
            )
        specs = [each["spec"] for each in self._templates.values() if each]
        if any(each.get("resourceClaims") for each in specs):
            yield "claims for DRA devices are left out"
        if others := {each.get("schedulerName") for each in specs} - {None, DEFAULT_SCHEDULER}:
            yield f"the default scheduler also places the pods of {first_few(sorted(others))}"

    def _new_spec(self, facts: tuple[tuple[Fact, float], ...], key: int, priority: str) -> _Spec:
        given = section(self._templates[key], "spec")
        spec = {name: given[name] for name in _RULES if given.get(name)}
        by_metric = defaultdict[str, list[tuple[Fact, float]]](list)
        for fact, value in facts:
            by_metric[fact[0]].append((fact[1:], value))
        spec["containers"] = self._containers(
            by_metric[pods.CONTAINER], by_metric[pods.REQUESTS], given.get("containers", [])
        ) or [{"name": "main"}]
        if init := self._containers(
            by_metric[pods.INIT_CONTAINER],
            by_metric[pods.INIT_REQUESTS],
            given.get("initContainers", []),
        ):
            spec["initContainers"] = init
        if tolerations := by_metric[pods.TOLERATION]:
            spec["tolerations"] = [_toleration(fact) for fact, _ in tolerations]
        if selector := by_metric[pods.NODE_SELECTOR]:
            spec["nodeSelector"] = {fact[0]: fact[1] for fact, _ in selector}
        for metric, resource in pods.OVERHEAD.items():
            for _, amount in by_metric[metric]:
                spec["overhead"] = spec.get("overhead", {}) | {resource: quantity(amount)}
        if priority:
            spec["priorityClassName"] = priority
            if given.get("priorityClassName") == priority and "priority" in given:
                spec["priority"] = given["priority"]
        return _Spec(spec, decode(spec, PodSpec, "a pod's series"))

    def _containers(
        self,
        infos: list[tuple[Fact, float]],
        requests: list[tuple[Fact, float]],
        given: list[Manifest],
    ) -> list[Manifest]:
        """Make containers with the exported requests, in the dump's order and with its ports."""
        containers = {fact[0]: dict[str, Any](name=fact[0]) for fact, _ in (*infos, *requests)}
        for (name, resource), amount in requests:
            amounts = containers[name].setdefault("resources", {"requests": {}})["requests"]
            amounts[self._dump.names.key(resource)] = quantity(amount)
        for fact, _ in infos:
            if fact[1:] == ("Always",):
                containers[fact[0]]["restartPolicy"] = "Always"
        ordered = [
            containers.pop(each["name"])
            | {key: each[key] for key in ("ports", "restartPolicy") if key in each}
            for each in given
            if each.get("name") in containers
        ]
        return ordered + list(containers.values())

    def _fitted(self, spec: _Spec, pod: PodLife) -> Manifest:
        """Keep no rule that would refuse the pod's real node, since the pod might never run."""
        if pod not in self._node_of:
            return spec.data
        (data, decoded), node = spec, self._usual[self._node_of[pod]]
        if taints := [t for t in node.permanent_taints if repels([t], decoded.tolerations)]:
            more = [{"key": t.key, "operator": "Exists", "effect": t.effect} for t in taints]
            data = data | {"tolerations": [*data.get("tolerations", ()), *more]}
        if not selects(decoded, node):
            self._relaxed.add(pod)
            data = merged(data, {"nodeSelector": None, "affinity": {"nodeAffinity": None}})
        if any(
            each.topology_key not in node.labels for each in decoded.topology_spread_constraints
        ):
            self._relaxed.add(pod)
            rules = data["topologySpreadConstraints"]
            kept = [each for each in rules if each["topologyKey"] in node.labels]
            data = data | {"topologySpreadConstraints": kept}
        if any(t.topology_key not in node.labels for t in decoded.affinity.pod_affinity.required):
            self._relaxed.add(pod)
            data = merged(data, {"affinity": {"podAffinity": {REQUIRED: None}}})
        return data


def identity(pod: PodLife) -> Manifest:
    uid = pod.uid or f"{pod.namespace}/{pod.name}"
    return {"name": pod.name, "namespace": pod.namespace, "uid": uid}


def owner_label(pod: PodLife) -> dict[str, str]:
    """Return a label by which the pod's owner can select it, since the real ones may be unknown."""
    if pod.owner_kind not in OWNERS_OF_REPLICAS:
        return {}
    return {f"schedsim.io/{pod.owner_kind.lower()}": pod.owner_name[-63:].lstrip("-.")}


def selects(spec: PodSpec, node: Node) -> bool:
    """Tell whether a node meets a pod's node selector and required node affinity."""
    required = spec.affinity.node_affinity.required
    return spec.node_selector.items() <= node.labels.items() and (
        required is None
        or any(
            all(each.accepts(node.labels.get(each.key)) for each in term.match_expressions)
            and all(each.accepts(node.name) for each in term.match_fields)
            for term in required.node_selector_terms
        )
    )


def _toleration(fact: Fact) -> Manifest:
    toleration: Manifest = {k: v for k, v in zip(pods.TOLERATION_FIELDS, fact, strict=True) if v}
    if (seconds := toleration.pop("toleration_seconds", "")).isdecimal():
        toleration["tolerationSeconds"] = int(seconds)
    return toleration
