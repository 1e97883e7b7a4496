"""The arithmetic of quota in a tree of cohorts: what each node has, uses and may borrow.

This follows `pkg/cache/scheduler/resource_node.go` and `fair_sharing.go` in Kueue. Here and in
the rest of the tier, a variable `fr` holds a FlavorResource.
"""

from __future__ import annotations

import math
from collections import defaultdict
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
        self.guaranteed = Usage()  # A lendingLimit keeps this part of the subtree's quota back.
        # The next three are read most, and a defaultdict is read twice as fast as a Usage.
        # This adds what its children lend to the node's own quota.
        self.subtree_quota = defaultdict[FlavorResource, int](int)
        # A cohort counts only what its children use beyond their guarantee.
        self.usage = defaultdict[FlavorResource, int](int)
        # The node could use this much if the whole tree were idle.
        self.potential = defaultdict[FlavorResource, int](int)
        self.borrowing_limit: dict[FlavorResource, int] = {}
        self._lending_limit: dict[FlavorResource, int] = {}
        self._lendable: dict[str, int] = {}
        self._limiter = self  # This is the first on the path that has a limit, or else the root.
        # These are kept until the usage changes.
        self._excess: dict[FlavorResource, int] | None = None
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
        self.subtree_quota.update(self.nominal)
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
        if not (self.borrowing_limit or self._lending_limit):
            self._limiter = parent._limiter
        for fr, from_parent in parent.potential.items():
            self.potential[fr] = self.guaranteed[fr] + from_parent
            if (limit := self.borrowing_limit.get(fr)) is not None:
                self.potential[fr] = min(self.potential[fr], self.subtree_quota[fr] + limit)
            self._lendable[fr[1]] = self._lendable.get(fr[1], 0) + from_parent

    def add(self, usage: Mapping[FlavorResource, int], sign: int = 1) -> None:
        """Add usage to the node and its ancestors, or take it away if `sign` is -1."""
        for node in self.path:
            node._excess = node._share = None
            used, own = node.usage, usage
            if node._lending_limit:
                usage = node._above_guarantee(own, sign)
            for fr, amount in own.items():
                used[fr] += amount * sign

    def _above_guarantee(
        self, usage: Mapping[FlavorResource, int], sign: int
    ) -> dict[FlavorResource, int]:
        """Return the part of a coming change of usage that the node's parent will see."""
        used, kept = self.usage, self.guaranteed
        return {
            fr: sign * (max(used[fr] + n * sign, kept[fr]) - max(used[fr], kept[fr]))
            for fr, n in usage.items()
        }

    def available(self, fr: FlavorResource) -> int:
        """Return how much more the node can use, with borrowing.

        The amount can be negative after a quota was lowered.
        """
        node = self._limiter
        used = node.usage[fr]
        if node.parent is None:
            return node.subtree_quota[fr] - used
        from_parent = node.parent.available(fr)
        guaranteed = node.guaranteed[fr] if node.guaranteed else 0
        if (limit := node.borrowing_limit.get(fr)) is not None:
            from_parent = min(from_parent, node.subtree_quota[fr] - max(guaranteed, used) + limit)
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
            if node.guaranteed:
                amount -= node.local_available(fr)
        return node

    def excess(self) -> dict[FlavorResource, int]:
        """Return what the node uses beyond its subtree's quota, where that is anything."""
        if (excess := self._excess) is None:
            excess = self._excess = {}
            quota = self.subtree_quota
            for fr, used in self.usage.items():
                if used > quota[fr]:
                    excess[fr] = used - quota[fr]
        return excess

    def share(self) -> Share:
        """Return the dominant resource share by which fair sharing ranks the node.

        It is the largest part, in thousandths, that the node borrows of what can be lent to it,
        divided by its weight.
        """
        if self._share is None:
            self._share = self._share_with(self.excess(), {})
        return self._share

    def share_without(self, queue: QuotaNode, usage: Mapping[FlavorResource, int]) -> Share:
        """Return the share that the node would have if a queue below it gave up this usage."""
        while queue is not self:
            if queue._lending_limit:
                usage = queue._above_guarantee(usage, -1)
            queue = queue.path[1]
        return self._share_with(self.excess(), usage)

    def _share_with(
        self, excess: Mapping[FlavorResource, int], freed: Mapping[FlavorResource, int]
    ) -> Share:
        highest, weight = 0.0, self.weight
        borrowed: dict[str, int] = {}
        for fr, amount in excess.items():
            if (amount := amount - freed.get(fr, 0)) > 0 and (
                lendable := self._lendable.get(fr[1])
            ):
                amount = borrowed[fr[1]] = borrowed.get(fr[1], 0) + amount
                if (part := amount * 1000.0 / lendable) > highest:
                    highest = part
        return (False, highest / weight) if weight else (highest > 0, highest)

    def borrowed_at(self, share: float, fr: FlavorResource, below: bool) -> int:
        """Return an upper bound on what the node can borrow and be at this share, or `below` it."""
        amount = share * self.weight * self._lendable.get(fr[1], 0) / 1000
        if below and (whole := round(amount)) and self._share_with({fr: whole}, {})[1] >= share:
            return whole - 1
        return math.ceil(amount * 1.000001)
