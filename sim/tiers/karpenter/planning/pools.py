"""A NodePool as planning sees it, and the claims for new nodes that are made from it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from sim.objects.meta import HOSTNAME, NODE_POOL
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import HostPort, Shape
from sim.objects.values.quantity import PODS
from sim.objects.values.selectors import equalities
from sim.objects.values.taints import repels
from sim.tiers.karpenter.kinds import NodeClassSpec, NodePool
from sim.tiers.karpenter.planning.hosts import Origin, required_terms
from sim.tiers.karpenter.planning.instance_types import InstanceTypes
from sim.tiers.karpenter.planning.requirements import (
    ALIASES,
    OFFERING_KEYS,
    Requirements,
    combined,
    conflict,
    requirements_of,
)
from sim.util.memo import Memo


class Pool:
    """A NodePool with its instance types, and with what DaemonSets take of each new node."""

    def __init__(
        self,
        given: NodePool,
        node_class: NodeClassSpec | None,
        types: InstanceTypes,
        daemons: Sequence[Shape],
    ) -> None:
        self.name, self.given, self.spec, self.types = given.name, given, given.spec, types
        template = given.spec.template
        self.origin = Origin(template, node_class)
        self.taints = template.spec.taints
        self.labels = {**template.metadata.labels, NODE_POOL: self.name}
        self.asked = requirements_of(template.spec.requirements)
        # No pod can ask for the name that a new node will have.
        labels = equalities(self.labels | {HOSTNAME: ""})
        self.requirements = requirements_of([*template.spec.requirements, *labels])
        # Every claim's requirements are within these. A pod's `NotIn` can undo an `Exists`.
        self.widest = combined((k, v) for k, v in self.requirements if v.listed or not v.inverted)
        self.min_values = {
            ALIASES.get(each.key, each.key): each.min_values
            for each in template.spec.requirements
            if each.min_values
        }
        self.may_grow = self.may_shrink = True  # A study that sizes the pool turns these off.
        self.limits = given.spec.limits.counted()
        self.overhead = Counter[str]()
        self.ports: tuple[HostPort, ...] = ()
        for shape in filter(self._runs, daemons):
            self.overhead.update({**shape.requests, PODS: 1})
            self.ports += shape.ports
        self.domains = Memo(self._domains)

    def lacks_values(self, types: int) -> str | None:
        """Return a key for which these types have fewer values than its `minValues`."""
        for key, least in self.min_values.items():
            if self.types.distinct(key, types) < least:
                return key
        return None

    def _runs(self, daemon: Shape) -> bool:
        return not repels(self.taints, daemon.spec.tolerations) and any(
            not conflict(self.requirements, term, self.types.well_known)
            for term in required_terms(daemon)
        )

    def _domains(self, key: str) -> list[str]:
        """List the values of a label that the pool's nodes could have."""
        allowed, types = self.requirements.get(key), self.types
        values = set() if allowed.inverted else set(allowed.listed)
        values.update(types.with_label.get(key, ()))
        if key in OFFERING_KEYS:
            values.update(m.labels[key] for m in types.markets if m.stocked and key in m.labels)
        return sorted(filter(allowed.has, values))


class Claim:
    """A node that a plan would launch, with the instance types that are still possible for it."""

    __slots__ = ("pods", "pool", "ports", "requests", "requirements", "types")

    def __init__(self, pool: Pool, types: int) -> None:
        self.pool = pool
        self.types = types
        self.requirements: Requirements = pool.requirements
        self.requests: Mapping[str, int] = pool.overhead
        self.ports = pool.ports
        self.pods: list[Pod] = []
