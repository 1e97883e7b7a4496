"""What a pod asks of a node, and the steps by which its preferences are given up."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

from sim.engine.api.store import Store
from sim.objects.meta import HOSTNAME, NODE_POOL
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import PodFilter, Shape, Term
from sim.objects.storage.kinds import PersistentVolume, PersistentVolumeClaim, StorageClass
from sim.objects.values.affinity import TopologySpreadConstraint
from sim.objects.values.quantity import CPU, MEMORY, PODS
from sim.objects.values.selectors import NodeSelector
from sim.objects.values.taints import Toleration
from sim.scheduler.plugins.volumes.claims import claim_names
from sim.tiers.karpenter.planning.hosts import NodeRule, node_rule, required_terms
from sim.tiers.karpenter.planning.requirements import (
    ALIASES,
    NOTHING,
    Requirements,
    combined,
    requirements_of,
)
from sim.tiers.karpenter.planning.topology import Group, Groups, Kind, Rule
from sim.util.memo import Memo

_SOFT_TAINTS = Toleration(operator="Exists", effect="PreferNoSchedule")
_ANY_NODE = (requirements_of(()),)


class Attempt(NamedTuple):
    """The rules by which a pod is placed, once some of its preferences have been dropped."""

    nodes: NodeRule
    required: Requirements  # These are without preferences and volumes.
    groups: tuple[Group, ...]


class Need:
    """What the pods of one shape ask for, if their volumes are in the same places."""

    __slots__ = ("attempts", "requests", "shape")

    def __init__(self, shape: Shape, attempts: tuple[Attempt, ...]) -> None:
        self.shape = shape
        self.requests = {name: n for name, n in shape.requests.items() if n} | {PODS: 1}
        self.attempts = attempts


# The first four members give the pod's place in a plan's queue.
Entry = tuple[int, int, int, int, Pod, Need]


class Needs:
    """The needs of pods, worked out once for each shape."""

    def __init__(self, store: Store, groups: Groups, preferences: bool, soft_taints: bool) -> None:
        """`soft_taints` says whether some pool has a `PreferNoSchedule` taint."""
        self._store, self._groups = store, groups
        self._preferences, self._soft_taints = preferences, soft_taints
        self._needs = Memo(self._need)
        self._plain = Memo[Shape, Need](lambda shape: self._needs[shape, ()])

    def of(self, pod: Pod) -> Need:
        if not pod.shape.spec.volumes:
            return self._plain[pod.shape]
        return self._needs[pod.shape, tuple(filter(None, self._volume_selectors(pod)))]

    def entries(self, pods: Iterable[Pod]) -> list[Entry]:
        """Return the pods with their needs in the order of a plan, which is the largest first."""
        entries = []
        for pod in pods:
            requests = pod.shape.requests
            cpu, memory = requests.get(CPU, 0), requests.get(MEMORY, 0)
            entries.append((-cpu, -memory, pod.created, pod.uid, pod, self.of(pod)))
        return sorted(entries)

    def why_ignored(self, pod: Pod) -> str | None:
        """Say why Karpenter leaves out a pod that waits, if it does."""
        affinity = pod.spec.affinity.node_affinity
        terms = affinity.required.node_selector_terms if affinity.required else ()
        attempts = self.of(pod).attempts
        if any(term.match_fields for term in terms) or any(
            HOSTNAME in each.required.by_key for each in attempts
        ):
            return "it asks for a node by name"
        if attempts[0].required.by_key.get(NODE_POOL) == NOTHING:
            return f"it asks for a node without the label {NODE_POOL}"
        for name in claim_names(pod):
            claim = self._store.all(PersistentVolumeClaim).get(f"{pod.namespace}/{name}")
            if claim is None and not pod.shape.template.dumped:
                return f"its claim {name} is missing"
            if claim and not claim.spec.volume_name:
                storage_class = self._store.all(StorageClass).get(claim.class_name)
                if not (storage_class and storage_class.waits):
                    return f"its claim {name} is unbound, and its class does not wait for a pod"
        return None

    def _volume_selectors(self, pod: Pod) -> Iterator[NodeSelector | None]:
        store = self._store
        for name in claim_names(pod):
            if claim := store.all(PersistentVolumeClaim).get(f"{pod.namespace}/{name}"):
                if volume := store.all(PersistentVolume).get(claim.spec.volume_name):
                    yield volume.spec.node_affinity.nodes
                elif storage_class := store.all(StorageClass).get(claim.class_name):
                    yield storage_class.allowed_nodes

    def _need(self, key: tuple[Shape, tuple[NodeSelector, ...]]) -> Need:
        shape, volumes = key
        if shape.resized_from:
            return Need(shape, self._needs[shape.resized_from, volumes].attempts)
        self._groups.inverses_of(shape)
        choices = product(*(each.node_selector_terms for each in dict.fromkeys(volumes)))
        places = [
            requirements_of(each for term in terms for each in term.match_expressions)
            for terms in choices
        ]
        return Need(shape, tuple(self._attempts(shape, places)))

    def _attempts(self, shape: Shape, places: list[Requirements]) -> Iterator[Attempt]:
        """Yield the pod's rules, and then those that are left after each relaxation."""
        terms, tolerations = list(required_terms(shape)), shape.spec.tolerations
        spread = [each for each in shape.spread if each.hard or self._preferences]
        # Each list starts with the heaviest. The terms of affinity go before those against it.
        pod_terms = sorted(shape.preferences, key=lambda t: (t.weight < 0, -abs(t.weight)))
        preferred = sorted(shape.spec.affinity.node_affinity.preferred, key=lambda t: -t.weight)
        if not self._preferences:
            pod_terms, preferred = [], []
        while True:
            liked = requirements_of(preferred[0].preference.match_expressions if preferred else ())
            alternatives = tuple(
                combined(pair for part in (terms[0], liked, place) for pair in part.by_key.items())
                for place in places
            )
            rules = [_spread_rule(shape, each, tuple(terms), tolerations) for each in spread]
            rules += [_term_rule(each, True) for each in shape.affinity]
            rules += [_term_rule(each, False) for each in shape.anti_affinity]
            rules += [_term_rule(each, each.weight > 0) for each in pod_terms]
            groups = tuple(map(self._groups.of, dict.fromkeys(rules)))
            yield Attempt(node_rule(alternatives, tolerations), terms[0], groups)
            if len(terms) > 1:
                del terms[0]
            elif pod_terms or preferred:
                del (pod_terms or preferred)[0]
            elif soft := [number for number, each in enumerate(spread) if not each.hard]:
                spread[soft[0]] = spread[-1]
                del spread[-1]
            elif self._soft_taints and _SOFT_TAINTS not in tolerations:
                tolerations += (_SOFT_TAINTS,)
            else:
                return


def _term_rule(term: Term, attracts: bool) -> Rule:
    return Rule(Kind.AFFINITY if attracts else Kind.ANTI_AFFINITY, term.pods, term.topology_key)


def _spread_rule(
    shape: Shape,
    given: TopologySpreadConstraint,
    terms: tuple[Requirements, ...],
    tolerations: tuple[Toleration, ...],
) -> Rule:
    nodes = node_rule(
        terms if given.node_affinity_policy == "Honor" else _ANY_NODE,
        tolerations if given.node_taints_policy == "Honor" else None,
    )
    return Rule(
        Kind.SPREAD,
        PodFilter(given.label_selector, (shape.namespace,)),
        ALIASES.get(given.topology_key, given.topology_key),
        given.max_skew,
        given.min_domains,
        None if (nodes.alternatives, nodes.tolerations) == (_ANY_NODE, None) else nodes,
    )
