"""Words what a dump shows of its cluster's admission, and of the state of its pods."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from sim.objects.meta import qualified
from sim.objects.pods.additions import Additions, Change
from sim.objects.values.affinity import PodAffinity
from sim.objects.values.quantity import is_bytes
from sim.objects.values.selectors import NodeSelectorTerm
from sim.results.units import Data
from sim.runtime.world import World

_FIELD_NAMES = {
    "scheduler_name": "the scheduler",
    "priority_class_name": "the PriorityClass",
    "runtime_class_name": "the RuntimeClass",
}


def learned(world: World) -> Data:
    """List what new pods will get, with the workloads that get each, and the pods' states."""
    workloads_of: dict[str, list[str]] = {}
    toleration: dict[str, None] = {}
    not_ready, nominated = [], []
    for cluster, plane in world.planes.items():
        admission = plane.store.admission
        for (kind, namespace, name), evidence in sorted(admission.evidence.items()):
            workload = qualified(cluster, f"{kind.lower()}/{namespace}/{name}")
            for text in _described(evidence.additions):
                workloads_of.setdefault(text, []).append(workload)
        if reason := admission.extended_resource_toleration:
            toleration[reason] = None
        pods = plane.store.pods.values()
        not_ready += [qualified(cluster, p.key) for p in pods if p.unready and not p.terminating]
        nominated += [qualified(cluster, p.key) for p in plane.scheduler.nominations.row_of]
    additions = sorted(workloads_of.items(), key=lambda item: -len(item[1]))
    return {
        "additions": [{"addition": text, "workloads": names} for text, names in additions],
        "extended_resource_toleration": "; ".join(toleration) or None,
        "not_ready": not_ready,
        "nominated": nominated,
    }


def _described(additions: Additions) -> Iterator[str]:
    init = additions.first_init_containers + additions.last_init_containers
    for what, containers in (("container", additions.containers), ("init container", init)):
        for container in containers:
            requests = container.resources.limits | container.resources.requests
            yield f"the {what} {container.name} ({_amounts(requests) or 'no requests'})"
    for name, requests_set, limits_set in additions.resources:
        for what, changes in (("requests", requests_set), ("limits", limits_set)):
            if changes:
                yield f"{what} for the container {name} ({', '.join(map(_change, changes))})"
    for key, _, value in additions.node_selector:
        yield f"the node selector {key}={value}"
    for each in additions.tolerations:
        taint = each.key + (each.value and f"={each.value}") + (each.effect and f":{each.effect}")
        seconds = "" if each.toleration_seconds is None else f" for {each.toleration_seconds} s"
        yield f"a toleration of {taint or 'every taint'}{seconds}"
    nodes = additions.affinity.node_affinity
    if nodes.required:
        yield f"a required node affinity on {_keys(*nodes.required.node_selector_terms)}"
    if nodes.preferred:
        yield f"a preferred node affinity on {_keys(*(t.preference for t in nodes.preferred))}"
    yield from _pod_terms("pod affinity", additions.affinity.pod_affinity)
    yield from _pod_terms("pod anti-affinity", additions.affinity.pod_anti_affinity)
    for constraint in additions.spread:
        yield f"a topology spread over {constraint.topology_key}"
    for field, _, value in additions.fields:
        title = _FIELD_NAMES.get(field)
        yield f"{title} {value}" if title else f"an overhead ({_amounts(value)})"


def _pod_terms(what: str, affinity: PodAffinity) -> Iterator[str]:
    for term in affinity.required:
        yield f"a required {what} over {term.topology_key}"
    for weighted in affinity.preferred:
        yield f"a preferred {what} over {weighted.pod_affinity_term.topology_key}"


def _keys(*terms: NodeSelectorTerm) -> str:
    return ", ".join(sorted({each.key for term in terms for each in term.match_expressions}))


def _change(change: Change) -> str:
    was = "" if change.was is None else f" in place of {_quantity(change.key, change.was)}"
    return f"{change.key} {_quantity(change.key, change.now)}{was}"


def _amounts(thousandths: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {_quantity(name, amount)}" for name, amount in thousandths.items())


def _quantity(resource: str, thousandths: Any) -> str:
    if thousandths is None:
        return "none"
    if is_bytes(resource):
        return f"{thousandths / 1000 / 2**20:g}Mi"
    return f"{thousandths}m" if thousandths % 1000 else str(thousandths // 1000)
