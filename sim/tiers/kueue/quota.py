"""The tree of cohorts and ClusterQueues, and what each of its nodes has, uses and may borrow."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from sim.objects.values.quantity import counted
from sim.tiers.kueue.kinds import ClusterQueueSpec, CohortSpec, FlavorSpec
from sim.tiers.kueue.line import Line

if TYPE_CHECKING:
    from sim.tiers.kueue.workload import Workload

Slot = tuple[str, str]  # a flavor and a resource
Share = tuple[bool, float]  # whether it borrows with a weight of 0, and the share


class Usage(dict[Slot, int]):
    __slots__ = ()

    def __missing__(self, slot: Slot) -> int:
        return 0


class Node:
    """A cohort, or the part of a ClusterQueue that is like one."""

    def __init__(self, name: str, spec: ClusterQueueSpec | CohortSpec) -> None:
        self.name = name
        self.parent: Node | None = None
        self.children: list[Node] = []
        self.path: list[Node] = [self]  # up to the root
        self.queues: list[Queue] = []  # all that are below it
        self.height = 0
        self.weight = spec.fair_sharing.weight / 1000
        self.nominal, self.total, self.kept, self.use, self.most = (Usage() for _ in range(5))
        self.borrowing_limit: dict[Slot, int] = {}
        self._lending_limit: dict[Slot, int] = {}
        self._lendable: dict[str, int] = {}
        for group in spec.resource_groups:
            for flavor in group.flavors:
                for quota in flavor.resources:
                    slot = flavor.name, quota.name
                    self.nominal[slot] = counted(quota.name, quota.nominal_quota)
                    if quota.borrowing_limit is not None:
                        self.borrowing_limit[slot] = counted(quota.name, quota.borrowing_limit)
                    if quota.lending_limit is not None:
                        self._lending_limit[slot] = counted(quota.name, quota.lending_limit)

    def add_up(self) -> None:
        """Once its children are done."""
        self.total = Usage(self.nominal)
        for child in self.children:
            self.height = max(self.height, child.height + 1)
            self.queues += child.queues
            for slot, amount in child.total.items():
                self.total[slot] += amount - child.kept[slot]
        for slot, limit in self._lending_limit.items():
            self.kept[slot] = max(0, self.total[slot] - limit)

    def hand_down(self) -> None:
        """Once its parent is done."""
        if (parent := self.parent) is None:
            self.most = self.total
            return
        self.path = [self, *parent.path]
        for slot, above in parent.most.items():
            self.most[slot] = self.kept[slot] + above
            if (limit := self.borrowing_limit.get(slot)) is not None:
                self.most[slot] = min(self.most[slot], self.total[slot] + limit)
            self._lendable[slot[1]] = self._lendable.get(slot[1], 0) + above

    def add(self, usage: Mapping[Slot, int], sign: int = 1) -> None:
        for slot, amount in usage.items():
            amount *= sign
            for node in self.path:
                before = node.use[slot]
                node.use[slot] = after = before + amount
                if node.kept and (kept := node.kept[slot]):
                    amount = max(after, kept) - max(before, kept)

    def free(self, slot: Slot) -> int:
        """It is below 0 where a quota was lowered."""
        use = self.use[slot]
        if self.parent is None:
            return self.total[slot] - use
        above, kept = self.parent.free(slot), self.kept[slot] if self.kept else 0
        if (limit := self.borrowing_limit.get(slot)) is not None:
            above = min(above, self.total[slot] - max(kept, use) + limit)
        return above + kept - use if kept > use else above

    def fits(self, usage: Mapping[Slot, int]) -> bool:
        for slot, amount in usage.items():  # noqa: SIM110 - a generator costs more than the test
            if amount and amount > self.free(slot):
                return False
        return True

    def spare(self, slot: Slot) -> int:
        return max(0, self.kept[slot] - self.use[slot]) if self.kept else 0

    def borrows(self, slots: Mapping[Slot, int] | list[Slot]) -> bool:
        for slot in slots:  # noqa: SIM110
            if self.use[slot] > self.total[slot]:
                return True
        return False

    def lender(self, slot: Slot, amount: int) -> Node:
        """The lowest node whose own quota would hold the amount too, or else the root."""
        for node in self.path:
            if node.use[slot] + amount <= node.total[slot]:
                break
            amount -= node.spare(slot)
        return node

    def share(self) -> Share:
        borrowed: dict[str, int] = {}
        for slot, use in self.use.items():
            if (over := use - self.total[slot]) > 0:
                borrowed[slot[1]] = borrowed.get(slot[1], 0) + over
        highest = 0.0
        for resource, amount in borrowed.items():
            if lendable := self._lendable.get(resource):
                highest = max(highest, amount * 1000.0 / lendable)
        return (False, highest / self.weight) if self.weight else (highest > 0, highest)

    def borrowed_at(self, share: float, resource: str) -> int:
        """No less than it can borrow without passing this share."""
        return math.ceil(share * self.weight * self._lendable.get(resource, 0) / 999.999)


class Queue(Node):
    """A ClusterQueue."""

    def __init__(
        self, name: str, spec: ClusterQueueSpec, flavors: Mapping[str, FlavorSpec]
    ) -> None:
        super().__init__(name, spec)
        self.spec, self.queues = spec, [self]
        self.strict = spec.queueing_strategy == "StrictFIFO"
        self.flavors = flavors
        self.line = Line()
        self.admitted: dict[Workload, None] = {}
        self.by_priority: dict[int, Usage] = {}
        # The flavors that may serve each resource. Those of one group share the tuple.
        self.choices: dict[str, tuple[str, ...]] = {}
        for group in spec.resource_groups:
            names = tuple(flavor.name for flavor in group.flavors)
            self.choices |= dict.fromkeys(group.covered_resources, names)
        missing = [flavor for flavor, _ in self.nominal if flavor not in flavors]
        self.fault = f"names a ResourceFlavor {missing[0]} that does not exist" if missing else ""

    @property
    def active(self) -> bool:
        return not self.fault and self.spec.stop_policy == "None"

    def ceiling(self, resource: str, amount: int) -> float:
        """Up to here, a larger request is short in the same flavors, and may preempt alike."""
        slots = [(flavor, resource) for flavor in self.choices.get(resource, ())]
        marks = (
            n for slot in slots for n in (self.free(slot), self.nominal[slot], self.most[slot])
        )
        return min((mark for mark in marks if mark >= amount), default=math.inf)

    def hold(self, workload: Workload, sign: int) -> None:
        """Count an admitted workload in, or out."""
        self.add(workload.usage, sign)
        if (held := self.by_priority.get(workload.priority)) is None:
            held = self.by_priority[workload.priority] = Usage()
        for slot, amount in workload.usage.items():
            held[slot] += sign * amount
        if sign > 0:
            self.admitted[workload] = None
        else:
            del self.admitted[workload]
            if not any(held.values()):
                del self.by_priority[workload.priority]


def build_trees(queues: Mapping[str, Queue], specs: Mapping[str, CohortSpec]) -> None:
    cohorts: dict[str, Node] = {}
    for queue in queues.values():
        names, name = [], queue.spec.parent
        while name and name not in names:
            names.append(name)
            name = specs[name].parent if name in specs else ""
        if name:
            queue.fault = f"is in a cycle of cohorts, through {name}"
        else:
            _attach(queue, queue.spec.parent, cohorts, specs)
    for name, spec in specs.items():  # one with no queues still has quota to lend
        if name not in cohorts and _reaches(spec.parent, cohorts, specs):
            _attach(cohorts.setdefault(name, Node(name, spec)), spec.parent, cohorts, specs)
    for root in [node for node in (*queues.values(), *cohorts.values()) if node.parent is None]:
        downwards = list(_descend(root))
        for node in reversed(downwards):
            node.add_up()
        for node in downwards:
            node.hand_down()


def _reaches(name: str, cohorts: dict[str, Node], specs: Mapping[str, CohortSpec]) -> bool:
    for _ in specs:
        if name in cohorts or name not in specs:
            break
        name = specs[name].parent
    return name in cohorts


def _attach(
    node: Node, name: str, cohorts: dict[str, Node], specs: Mapping[str, CohortSpec]
) -> None:
    while name:
        known, spec = name in cohorts, specs.get(name, CohortSpec())
        parent = node.parent = (
            cohorts[name] if known else cohorts.setdefault(name, Node(name, spec))
        )
        parent.children.append(node)
        node, name = parent, "" if known else spec.parent


def _descend(root: Node) -> Iterator[Node]:
    nodes = [root]
    for node in nodes:
        nodes += node.children
        yield node
