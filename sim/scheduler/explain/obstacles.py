"""What exactly keeps a pod off a node, and what would have to change."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from sim.cluster.state import Cluster
from sim.engine.api.store import Store
from sim.objects.kinds.node import Node
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Term
from sim.objects.storage.kinds import PersistentVolume, PersistentVolumeClaim
from sim.objects.values.quantity import PODS, is_bytes, scale, written
from sim.objects.values.selectors import NodeSelector, Requirement
from sim.objects.values.taints import CORDON, UNREACHABLE, repels
from sim.scheduler.framework.profile import PluginHandle
from sim.scheduler.plugins.volumes.claims import claim_names
from sim.util.text import first_few

# These rank changes. One that goes against what the pod asks for is larger than one that does not.
_SMALL, _MEDIUM, _LARGE, _HUGE = 1.0, 2.0, 3.0, 8.0


class Obstacle(NamedTuple):
    """One reason for which a node refuses a pod. Alike ones on other nodes share its `kind`."""

    kind: str
    fact: str
    change: str
    size: float


class Refusal(NamedTuple):
    """One filter's refusal of one node. `reason` and `state` are the plugin's own."""

    cluster: Cluster
    pod: Pod
    row: int
    handle: PluginHandle
    reason: int
    state: Any

    @property
    def node(self) -> Node:
        return self.cluster.nodes[self.row]


def obstacles_of(refusal: Refusal) -> list[Obstacle]:
    """Word a refusal with the values at fault, or else with the plugin's own reasons."""
    describe = _BY_PLUGIN.get(refusal.handle.name)
    if found := describe and list(describe(refusal)):
        return found
    name, texts = refusal.handle.name, refusal.handle.describe(refusal.reason, refusal.state)
    return [_plain(f"{name}: {text}", f"satisfy {name} ({text})", _LARGE) for text in texts]


def _plain(fact: str, change: str, size: float) -> Obstacle:
    return Obstacle(fact, fact, change, size)


def _cordon(refusal: Refusal) -> Iterator[Obstacle]:
    yield _plain("the node is cordoned", "uncordon the node", _SMALL)


def _taints(refusal: Refusal) -> Iterator[Obstacle]:
    for taint in refusal.node.spec.taints:
        if not repels([taint], refusal.pod.spec.tolerations):
            continue
        if taint.key == CORDON.key:
            yield from _cordon(refusal)
        elif taint.key == UNREACHABLE:
            yield _plain("the node is down", "bring the node back", _MEDIUM)
        else:
            text = f"{taint.key}{'=' * bool(taint.value)}{taint.value}:{taint.effect}"
            yield _plain(f"it does not tolerate the taint {text}", f"tolerate {text}", _MEDIUM)


def _selector(refusal: Refusal) -> Iterator[Obstacle]:
    for text in unmet(refusal.pod.shape.node_selector, refusal.node):
        change = f"drop {text} from its node selector or affinity"
        yield _plain(f"it selects only nodes with {text}", change, _LARGE)


def _resources(refusal: Refusal) -> Iterator[Obstacle]:
    cluster, row, node = refusal.cluster, refusal.row, refusal.node.name
    for bit, name in enumerate(refusal.state.names):
        if not refusal.reason >> bit & 1:
            continue
        column = cluster.column_of[name]
        whole = int(cluster.allocatable[row, column])
        free = max(0, whole - int(cluster.requested[row, column]))
        if name == PODS:
            fact = f"the node has all the {whole:,} pods that it may have"
            yield Obstacle(name, fact, "move a pod off the node", _SMALL)
            continue
        asked = refusal.pod.shape.requests[name]
        wanted = f"{_amount(name, asked, round_up=True)} of {name}"
        fact = f"it asks for {wanted}, and the most that is free is {_amount(name, free)}"
        if not whole:
            fact = f"it asks for {wanted}, and the node has none"
            yield Obstacle(f"no {name}", fact, f"ask for no {name}", _HUGE)
        elif free >= asked:
            fact = f"the {name} that is free is kept for a nominated pod"
            yield _plain(fact, "give it a higher priority than the nominated pod", _MEDIUM)
        else:
            ways = [f"ask for at most {_amount(name, free)} of {name}"] if free else []
            if asked <= whole:
                ways.append(f"free {_amount(name, asked - free, round_up=True)} of {name}")
            else:
                ways.append(f"add a node like it with more {name}")
            change = ways[0] + "".join(f" (or {way})" for way in ways[1:])
            size = (_SMALL if asked <= whole else _MEDIUM) + (asked - free) / asked
            yield Obstacle(name, f"{fact}, of {_amount(name, whole)} on {node}", change, size)


def beyond_every_node(cluster: Cluster, pod: Pod, resources: Iterable[str]) -> Iterator[str]:
    """Name each of these resources of which a pod asks for more than the largest node has."""
    for name in resources:
        asked = pod.shape.requests.get(name, 0)
        largest = int(cluster.allocatable[:, cluster.column_of[name]].max())
        if 0 < largest < asked:
            yield (
                f"It asks for {_amount(name, asked, round_up=True)} of {name}, which is more than"
                f" any node has: the largest has {_amount(name, largest)}"
            )


def bound_volumes(store: Store, pod: Pod) -> Iterator[tuple[str, PersistentVolume]]:
    """Yield the name of each of a pod's claims that is bound, with its volume."""
    for name in claim_names(pod):
        claim = store.all(PersistentVolumeClaim).get(f"{pod.namespace}/{name}")
        if volume := claim and store.all(PersistentVolume).get(claim.spec.volume_name):
            yield name, volume


def _volumes(refusal: Refusal) -> Iterator[Obstacle]:
    for name, volume in bound_volumes(refusal.cluster.store, refusal.pod):
        missed = unmet(volume.spec.node_affinity.nodes, refusal.node)
        if refusal.handle.name == "VolumeZone":
            labels = volume.metadata.labels.items()
            missed = [f"{k}={v}" for k, v in labels if k.endswith(("/zone", "/region"))]
        if missed:
            fact = f"the volume of its claim {name} reaches only nodes with {', '.join(missed)}"
            yield _plain(fact, f"give up the volume of its claim {name}", _HUGE)


def _ports(refusal: Refusal) -> Iterator[Obstacle]:
    wanted = {(port.port, port.protocol) for port in refusal.pod.shape.ports}
    others = refusal.cluster.pods_on[refusal.row]
    taken = {(port.port, port.protocol) for other in others for port in other.shape.ports}
    for port, _ in sorted(wanted & taken):
        yield _plain(f"its host port {port} is taken", f"use another host port than {port}", _LARGE)


def _spread(refusal: Refusal) -> Iterator[Obstacle]:
    hard = [c for c in refusal.pod.shape.spread if c.when_unsatisfiable == "DoNotSchedule"]
    if missing := [c.topology_key for c in hard if c.topology_key not in refusal.node.labels]:
        for key in missing:
            yield _plain(f"it is spread by {key}, which the node lacks", f"label it {key}", _MEDIUM)
    elif hard:
        rules = " or ".join(f"{c.max_skew} by {c.topology_key}" for c in hard)
        change = "raise its maxSkew (or make its spread ScheduleAnyway)"
        yield _plain(f"it would exceed its maxSkew of {rules}", change, _MEDIUM)


def _pod_affinity(refusal: Refusal) -> Iterator[Obstacle]:
    shape = refusal.pod.shape
    if refusal.reason == 0:
        fact = f"its pod affinity needs {_terms(shape.affinity, ' and ')}"
        yield _plain(fact, "make its pod affinity a preferred one", _LARGE)
    elif refusal.reason == 1:
        fact = f"its anti-affinity finds {_terms(shape.anti_affinity, ' or ')}"
        yield _plain(fact, "make its anti-affinity a preferred one", _MEDIUM)


def _terms(terms: Iterable[Term], joint: str) -> str:
    return joint.join(
        f"a pod with {', '.join(map(_spelt, term.pods.selector.requirements)) or 'any labels'}"
        f" in the same {term.topology_key}"
        for term in terms
        if term.pods.selector
    )


def unmet(selector: NodeSelector | None, node: Node) -> list[str]:
    """Spell the requirements that a node misses, of the term that it comes nearest to."""
    misses = [
        [
            *(
                each
                for each in term.match_expressions
                if not each.accepts(node.labels.get(each.key))
            ),
            *(each for each in term.match_fields if not each.accepts(node.name)),
        ]
        for term in (selector.node_selector_terms if selector else ())
    ]
    return [_spelt(each) for each in min(filter(None, misses), key=len, default=[])] * all(misses)


def _spelt(requirement: Requirement) -> str:
    """Write a requirement as `kubectl get -l` takes it."""
    key, values = requirement.key, requirement.values
    if not values:
        return key if requirement.operator == "Exists" else f"!{key}"
    if len(values) > 1:
        return f"{key} {requirement.operator.lower()} ({first_few(values, 5)})"
    return key + {"In": "=", "NotIn": "!=", "Gt": ">", "Lt": "<"}[requirement.operator] + values[0]


def _amount(resource: str, counted: int, round_up: bool = False) -> str:
    """Write an amount for a manifest. Bytes are rounded to whole Mi, so that it can be read."""
    if is_bytes(resource) and counted > 2**20:
        counted += -counted % 2**20 if round_up else -(counted % 2**20)
    return written(resource, counted * 1000 // scale(resource))


_BY_PLUGIN: dict[str, Callable[[Refusal], Iterator[Obstacle]]] = {
    "NodeUnschedulable": _cordon,
    "TaintToleration": _taints,
    "NodeAffinity": _selector,
    "NodeResourcesFit": _resources,
    "VolumeBinding": _volumes,
    "VolumeZone": _volumes,
    "NodePorts": _ports,
    "PodTopologySpread": _spread,
    "InterPodAffinity": _pod_affinity,
}
