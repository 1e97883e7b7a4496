"""Makes the owners that scheduling reads, from their pods.

The scheduler spreads the pods of a ReplicaSet or a StatefulSet, and a DaemonSet takes room on the
nodes that a study adds.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator

from sim.inputs.documents.manifests import section
from sim.inputs.recordings.lines import ADDED, DELETED, MODIFIED
from sim.inputs.recordings.usage import OWNERS_OF_REPLICAS
from sim.live.prometheus.dump import Manifest
from sim.live.prometheus.manifests import REQUIRED, PodManifests, owner_label, selects
from sim.live.prometheus.nodes import NodeLife
from sim.live.prometheus.pods import PodLife
from sim.live.prometheus.scrapes import Scrapes
from sim.objects.decoding import decode
from sim.objects.kinds.node import Node
from sim.objects.meta import HOSTNAME, RECORDED
from sim.objects.pods.podspec import PodSpec
from sim.objects.values.taints import repels

Line = tuple[float, str, Manifest]

_TIME_TO_START = 600  # A node that has no daemon's pod after this many seconds is not meant to.
_NODE_RULES = ("nodeSelector", "affinity", "tolerations")


def owner_lines(
    pods: list[PodLife],
    nodes: list[NodeLife],
    node_of: dict[PodLife, NodeLife],
    manifests: PodManifests,
    scrapes: Scrapes,
) -> Iterator[Line]:
    """Yield the changes of the pods' owners. `pods` must have the oldest first."""
    by_owner = defaultdict[tuple[str, str, str], list[PodLife]](list)
    for pod in pods:
        if pod.owner_kind in OWNERS_OF_REPLICAS:
            by_owner[pod.owner_kind, pod.namespace, pod.owner_name].append(pod)
    usual = {life: decode(life.usual(scrapes.end), Node, f"node {life.name}") for life in nodes}
    for (kind, _, _), owned in by_owner.items():
        at_start = sum(pod.created <= scrapes.start for pod in owned)
        # The newest of the first pods has the template that was in force at the start.
        current = owned[max(0, at_start - 1) :]
        if kind != "DaemonSet":
            owner = _owner(current[0], manifests.make(current[0]))
            owner["spec"]["replicas"] = at_start
            if kind == "StatefulSet":  # Its pods have claims of their own, which no template gives.
                owner["metadata"]["annotations"] = {RECORDED: ""}
            yield owned[0].created, ADDED, owner
        elif hosts := {node_of[pod] for pod in owned if pod in node_of}:
            start, end = owned[0].created, max(pod.end for pod in owned)
            others = [
                node
                for life, node in usual.items()
                if life not in hosts
                and min(life.end, end, scrapes.end) - max(life.start, start, scrapes.start)
                > _TIME_TO_START
            ]
            given = section(manifests.template(owned[-1]), "spec")
            rules = _node_rules(given, [usual[life] for life in nodes if life in hosts], others)
            yield from _daemon_set(current, manifests, rules, end)


def _owner(pod: PodLife, manifest: Manifest) -> Manifest:
    meta = {k: v for k, v in manifest["metadata"].items() if k in ("labels", "annotations")}
    uid = f"{pod.owner_kind}/{pod.namespace}/{pod.owner_name}"
    return {
        "apiVersion": "apps/v1",
        "kind": pod.owner_kind,
        "metadata": {"name": pod.owner_name, "namespace": pod.namespace, "uid": uid},
        "spec": {
            "selector": {"matchLabels": owner_label(pod)},
            "template": {"metadata": meta, "spec": manifest["spec"]},
        },
    }


def _daemon_set(
    pods: list[PodLife], manifests: PodManifests, rules: Manifest, end: float
) -> Iterator[Line]:
    """Yield a DaemonSet, and a new version whenever a new pod has other requests."""
    last = None
    for pod in pods:
        manifest = manifests.make(pod)
        spec = {key: value for key, value in manifest["spec"].items() if key not in _NODE_RULES}
        asked = [
            (each["name"], each["resources"])
            for each in (*spec["containers"], *spec.get("initContainers", ()))
            if "resources" in each
        ]
        if asked != last:
            owner = _owner(pod, manifest | {"spec": spec | rules})
            yield pod.created, ADDED if last is None else MODIFIED, owner
            last = asked
    if end < math.inf:
        yield end, DELETED, owner


def _node_rules(given: Manifest, hosts: list[Node], others: list[Node]) -> Manifest:
    """Return the dump's rules if they choose the nodes that had a pod, or else some that do."""
    if given:
        spec = decode(given, PodSpec, "DaemonSet")

        def chosen(node: Node) -> bool:
            return selects(spec, node) and not repels(node.permanent_taints, spec.tolerations)

        if all(map(chosen, hosts)) and not any(map(chosen, others)):
            return {key: given[key] for key in _NODE_RULES if key in given}
    rules: Manifest = {"tolerations": [{"operator": "Exists"}]}
    if not others:
        return rules
    values = {key: {node.labels.get(key, "") for node in hosts} for key in hosts[0].labels}
    telling = [
        key
        for key, of_hosts in values.items()
        if "" not in of_hosts and not any(node.labels.get(key) in of_hosts for node in others)
    ]
    key = min(telling, key=lambda each: (each == HOSTNAME, len(values[each])), default=HOSTNAME)
    term = {"matchExpressions": [{"key": key, "operator": "In", "values": sorted(values[key])}]}
    return rules | {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}}
