"""The nodes as Karpenter sees them: those in the store, and those that it is starting."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from sim.controllers.nodes.drain import stays_with_node
from sim.objects.kinds.node import Node
from sim.objects.meta import HOSTNAME, NODE_POOL
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.values.duration import NEVER
from sim.objects.values.quantity import PODS
from sim.objects.values.selectors import NodeSelectorTerm, equalities
from sim.objects.values.taints import NOT_READY, UNREACHABLE, Taint, Toleration, tolerated
from sim.tiers.karpenter.kinds import ClaimTemplate, NodeClassSpec
from sim.tiers.karpenter.planning.bitsets import bitset_of, union
from sim.tiers.karpenter.planning.requirements import Requirements, normalized, requirements_of
from sim.tiers.nodes.templates import daemons_on
from sim.util.arrays import Ints
from sim.util.memo import Memo


@dataclass(frozen=True, eq=False)
class NodeRule:
    """The nodes that meet any of some requirements, and whose taints are all tolerated.

    Make one with `node_rule`, so that caches can tell equal rules by their identity.
    """

    alternatives: tuple[Requirements, ...]
    tolerations: tuple[Toleration, ...] | None  # With None, taints play no part.

    def first_untolerated(self, taints: Iterable[Taint]) -> Taint | None:
        if self.tolerations is not None:
            for taint in taints:
                if not tolerated(taint, self.tolerations):
                    return taint
        return None


node_rule = lru_cache(8192)(NodeRule)


def required_terms(shape: Shape) -> tuple[Requirements, ...]:
    """Return a pod's `nodeSelector` with each of its required terms of node affinity."""
    labels, required = (
        equalities(shape.spec.node_selector),
        shape.spec.affinity.node_affinity.required,
    )
    terms = (required and required.node_selector_terms) or (NodeSelectorTerm(),)
    return tuple(requirements_of(labels + term.match_expressions) for term in terms)


class Origin(NamedTuple):
    """What a node was made from."""

    template: ClaimTemplate
    node_class: NodeClassSpec | None

    def differs_from(self, other: Origin) -> bool:
        """Tell whether a change from one to the other is a drift. Requirements do not count."""
        if self.node_class and other.node_class and self.node_class != other.node_class:
            return True
        one, two = (replace(t, spec=replace(t.spec, requirements=())) for t, _ in (self, other))
        return one != two


class Host:
    """One node. Its `version` grows whenever it or one of its pods changes."""

    def __init__(self, node: Node, starting: bool, launched: int, tie_break: int) -> None:
        self.name = node.name
        self.starting = starting
        self.launched = launched
        self.tie_break = tie_break
        self.pods: dict[Pod, Shape] = {}
        self.bit = self.version = 0
        self.origin: Origin | None = None  # This is set once the node is known to be a pool's.
        self.removal = ""  # This says why the node is being removed.
        self.quiet_since = launched  # Its `consolidateAfter` counts from this time.
        self.last_pod_event = -NEVER
        self.nominated_until = 0
        self.drifted_since, self.drift = NEVER, ""
        self._requested, self._by_daemons = Counter[str](), Counter[str]()
        self._daemons = Counter[str]()
        self._free: dict[str, int] | None = None
        self._movable: list[Pod] | None = None
        self.set_node(node)

    def set_node(self, node: Node) -> None:
        self.node = node
        self.labels = {HOSTNAME: node.name} | normalized(node.labels)
        self.pool = self.labels.get(NODE_POOL, "")
        self.capacity = (node.status.capacity or node.status.allocatable).counted() | {"nodes": 1}
        self.meets = Memo(self._meets)
        self._allocatable, self._free = node.allocatable, None

    def expect_daemons(self, daemons: Sequence[Shape]) -> None:
        self._daemons, self._free = Counter(), None
        for shape in daemons_on(self.node, daemons) if daemons else ():
            self._daemons.update({**shape.requests, PODS: 1})

    def count(self, pod: Pod, shape: Shape, change: int) -> None:
        """Record that a pod came (`change` is 1), began to terminate (0) or went (-1)."""
        self._movable = None
        if change:
            self._free = None
            if change > 0:
                self.pods[pod] = shape
            else:
                del self.pods[pod]
            for total in (self._requested, self._by_daemons)[: 1 + stays_with_node(pod)]:
                total[PODS] += change
                for resource, amount in shape.requests.items():
                    total[resource] += change * amount

    @property
    def free(self) -> dict[str, int]:
        """What is left after its pods, and after the DaemonSets' pods that it still lacks."""
        if self._free is None:
            requested, expected, there = self._requested, self._daemons, self._by_daemons
            self._free = {
                name: n
                - requested.get(name, 0)
                - max(0, expected.get(name, 0) - there.get(name, 0))
                for name, n in self._allocatable.items()
            }
        return self._free

    @property
    def movable(self) -> list[Pod]:
        """The pods that would need another node if this one went."""
        if self._movable is None:
            self._movable = [pod for pod in self.pods if _is_movable(pod)]
        return self._movable

    def _meets(self, rule: NodeRule) -> bool:
        return not rule.first_untolerated(self.node.spec.taints) and any(
            each.first_unmet(self.labels) is None for each in rule.alternatives
        )


def _is_movable(pod: Pod) -> bool:
    if pod.terminating:  # A StatefulSet makes the next pod only once this one is gone.
        owner = pod.shape.template.owner
        return owner is not None and owner.kind == "StatefulSet"
    return not stays_with_node(pod)


class Layout:
    """The hosts in the order in which a plan tries them, which gives each its bit.

    It lasts until a node comes, goes or changes.
    """

    def __init__(self, hosts: Iterable[Host]) -> None:
        self.order = sorted(hosts, key=lambda host: (host.starting, host.name))
        self.of_pool: defaultdict[str, list[Host]] = defaultdict(list)
        for number, host in enumerate(self.order):
            host.bit = 1 << number
            self.of_pool[host.pool].append(host)
        self.staying = union(host.bit for host in self.order if not host.removal)
        self.started = union(host.bit for host in self.order if not host.starting)
        self.meeting = Memo(self._meeting)
        self.with_label = Memo(self._with_label)
        self.capacity_of_pool = Memo(self._capacity_of_pool)
        self.disruption_of_pool = Memo(self._disruption_of_pool)
        self._free: dict[str, Ints] = {}
        self._changed: set[Host] = set()  # Their entries in `_free` are out of date.
        self._with_free = Memo(self._hosts_with_free)

    def pods_changed(self, host: Host) -> None:
        self._changed.add(host)
        self._with_free.clear()

    def holding(self, requests: Iterable[tuple[str, int]], among: int) -> int:
        """Return those of some hosts that have room for these amounts of resources."""
        for request in requests:
            among &= self._with_free[request]
        return among

    def free(self, resource: str) -> Ints:
        """Return how much of a resource is free on each host. Callers must not change it."""
        while self._changed:
            host = self._changed.pop()
            for name, column in self._free.items():
                column[host.bit.bit_length() - 1] = host.free.get(name, 0)
        if resource not in self._free:
            amounts = [host.free.get(resource, 0) for host in self.order]
            self._free[resource] = np.array(amounts, np.int64)
        return self._free[resource]

    def _hosts_with_free(self, request: tuple[str, int]) -> int:
        return bitset_of(self.free(request[0]) >= request[1])

    def _meeting(self, rule: NodeRule) -> int:
        return sum([host.bit for host in self.order if host.meets[rule]])

    def _with_label(self, key: str) -> dict[str, int]:
        hosts: defaultdict[str, int] = defaultdict(int)
        for host in self.order:
            if key in host.labels:
                hosts[host.labels[key]] |= host.bit
        return dict(hosts)

    def _capacity_of_pool(self, key: tuple[str, str]) -> int:
        pool, resource = key
        return sum(h.capacity.get(resource, 0) for h in self.of_pool[pool] if not h.removal)

    def _disruption_of_pool(self, pool: str) -> tuple[int, int]:
        """Count a pool's nodes that have started, and those that are leaving or not ready."""
        hosts = [host for host in self.of_pool[pool] if not host.starting]
        return len(hosts), sum(
            bool(host.removal)
            or any(t.key in (NOT_READY, UNREACHABLE) for t in host.node.spec.taints)
            for host in hosts
        )
