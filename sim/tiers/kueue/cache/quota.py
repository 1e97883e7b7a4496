"""The arithmetic of quota in a tree of cohorts: what each node has, uses and may borrow.

This follows `pkg/cache/scheduler/resource_node.go` and `fair_sharing.go` in Kueue. Here and in
the rest of the tier, a variable `fr` holds a FlavorResource.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

from sim.objects.values.quantity import counted
from sim.tiers.kueue.api.kinds import ClusterQueueSpec, CohortSpec

FlavorResource = tuple[str, str]  # It holds a flavor's name and a resource's.
# A share is a flag, set if the node borrows with a weight of 0, and a value. The flag ranks first.
Share = tuple[bool, float]


class Usage(dict[FlavorResource, int]):
    """Amounts by flavor and resource, in counted units. One that is absent reads as 0."""

    __slots__ = ()

    def __missing__(self, fr: FlavorResource) -> int:
        return 0


class QuotaNode:
    """The quota and usage of a cohort, or of a ClusterQueue as a leaf of the tree."""

    def __init__(self, name: str, spec: ClusterQueueSpec | CohortSpec) -> None:
        self.name = name
        self.parent: QuotaNode | None = None
        self.children: list[QuotaNode] = []
        self.path: list[QuotaNode] = [self]  # The path goes from the node up to the root.
        self.height = 0
        self.weight = spec.fair_sharing.weight / 1000
        self.nominal = Usage()  # This is the node's own nominalQuota.
        self.subtree_quota = Usage()  # This adds what its children lend to it.
        self.guaranteed = Usage()  # A lendingLimit keeps this part of the subtree's quota back.
        self.usage = Usage()  # A cohort counts only what its children use beyond their guarantee.
        self.potential = Usage()  # The node could use this much if the whole tree were idle.
        self.borrowing_limit: dict[FlavorResource, int] = {}
        self._lending_limit: dict[FlavorResource, int] = {}
        self._lendable: dict[str, int] = {}
        # These two are kept until the usage changes.
        self._borrowed: dict[str, int] | None = None
        self._share: Share | None = None
        for group in spec.resource_groups:
            for flavor in group.flavors:
                for quota in flavor.resources:
                    fr = flavor.name, quota.name
                    self.nominal[fr] = counted(quota.name, quota.nominal_quota)
                    if quota.borrowing_limit is not None:
                        self.borrowing_limit[fr] = counted(quota.name, quota.borrowing_limit)
                    if quota.lending_limit is not None:
                        self._lending_limit[fr] = counted(quota.name, quota.lending_limit)

    def sum_children(self) -> None:
        """Work out the subtree's quota and height. Call it on the children first."""
        self.subtree_quota = Usage(self.nominal)
        for child in self.children:
            self.height = max(self.height, child.height + 1)
            for fr, amount in child.subtree_quota.items():
                self.subtree_quota[fr] += amount - child.guaranteed[fr]
        for fr, limit in self._lending_limit.items():
            self.guaranteed[fr] = max(0, self.subtree_quota[fr] - limit)

    def inherit_limits(self) -> None:
        """Work out the node's path and how much it could borrow. Call it on the parent first."""
        if (parent := self.parent) is None:
            self.potential = self.subtree_quota
            return
        self.path = [self, *parent.path]
        for fr, from_parent in parent.potential.items():
            self.potential[fr] = self.guaranteed[fr] + from_parent
            if (limit := self.borrowing_limit.get(fr)) is not None:
                self.potential[fr] = min(self.potential[fr], self.subtree_quota[fr] + limit)
            self._lendable[fr[1]] = self._lendable.get(fr[1], 0) + from_parent

    def add(self, usage: Mapping[FlavorResource, int], sign: int = 1) -> None:
        """Add usage to the node and its ancestors, or take it away if `sign` is -1."""
        for node in self.path:
            node._borrowed = node._share = None
            used = node.usage
            for fr, amount in usage.items():
                used[fr] += amount * sign
            if node._lending_limit:  # The parent sees only the change above the guarantee.
                kept = node.guaranteed
                usage = {
                    fr: sign * (max(used[fr], kept[fr]) - max(used[fr] - n * sign, kept[fr]))
                    for fr, n in usage.items()
                }

    def available(self, fr: FlavorResource) -> int:
        """Return how much more the node can use, with borrowing.

        The amount can be negative after a quota was lowered.
        """
        used = self.usage[fr]
        if self.parent is None:
            return self.subtree_quota[fr] - used
        from_parent = self.parent.available(fr)
        guaranteed = self.guaranteed[fr] if self.guaranteed else 0
        if (limit := self.borrowing_limit.get(fr)) is not None:
            from_parent = min(from_parent, self.subtree_quota[fr] - max(guaranteed, used) + limit)
        return from_parent + guaranteed - used if guaranteed > used else from_parent

    def fits(self, usage: Mapping[FlavorResource, int]) -> bool:
        for fr, amount in usage.items():  # noqa: SIM110 - a generator costs more than the test
            if amount and amount > self.available(fr):
                return False
        return True

    def local_available(self, fr: FlavorResource) -> int:
        """Return the unused part of the quota that the node does not lend."""
        return max(0, self.guaranteed[fr] - self.usage[fr]) if self.guaranteed else 0

    def borrows(self, frs: Mapping[FlavorResource, int] | list[FlavorResource]) -> bool:
        """Return whether the node uses more than its subtree's quota of any of these."""
        for fr in frs:  # noqa: SIM110
            if self.usage[fr] > self.subtree_quota[fr]:
                return True
        return False

    def lender(self, fr: FlavorResource, amount: int) -> QuotaNode:
        """Return the lowest node on the path with room for the amount, or else the root."""
        for node in self.path:
            if node.usage[fr] + amount <= node.subtree_quota[fr]:
                break
            amount -= node.local_available(fr)
        return node

    def borrowed(self) -> dict[str, int]:
        """Return what the node uses beyond its subtree's quota, summed over flavors."""
        if (borrowed := self._borrowed) is None:
            borrowed = self._borrowed = {}
            for fr, used in self.usage.items():
                if (excess := used - self.subtree_quota[fr]) > 0:
                    borrowed[fr[1]] = borrowed.get(fr[1], 0) + excess
        return borrowed

    def share(self) -> Share:
        """Return the dominant resource share by which fair sharing ranks the node.

        It is the largest part, in thousandths, that the node borrows of what can be lent to it,
        divided by its weight.
        """
        if self._share is None:
            highest, weight = 0.0, self.weight
            for resource, amount in self.borrowed().items():
                if lendable := self._lendable.get(resource):
                    highest = max(highest, amount * 1000.0 / lendable)
            self._share = (False, highest / weight) if weight else (highest > 0, highest)
        return self._share

    def borrowed_at(self, share: float, resource: str) -> int:
        """Return an upper bound on what the node can borrow without passing this share."""
        return math.ceil(share * self.weight * self._lendable.get(resource, 0) / 999.999)
