"""What follows from the Queues and the cluster's size alone: their parents and their limits."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from sim.objects.values.quantity import CPU, MEMORY, PODS
from sim.tiers.volcano.amounts import Amounts
from sim.tiers.volcano.groups import QueueInfo
from sim.tiers.volcano.kinds import ROOT_QUEUE


class QueueTree:
    """The queues that exist. Without a hierarchy, each stands alone under the whole cluster."""

    def __init__(self, queues: Iterable[QueueInfo], total: Amounts, hierarchy: bool) -> None:
        by_name = {queue.name: queue for queue in queues if queue.exists}
        self.guarantees = {
            q: Amounts.of(q.object.spec.guarantee.resource) for q in by_name.values()
        }
        self.limits: dict[QueueInfo, Amounts] = {}
        # Each path leads from a queue up to the root, or has just the queue without a hierarchy.
        self.paths = {queue: [queue] for queue in by_name.values()}
        self.children: defaultdict[QueueInfo, list[QueueInfo]] = defaultdict(list)
        self.problem = ""  # While there is one, Volcano places nothing.
        if not hierarchy:
            self._limit(list(by_name.values()), total)
            return
        root = by_name.pop(ROOT_QUEUE)
        for queue in by_name.values():
            name = queue.object.spec.parent
            self.children[by_name.get(name, root)].append(queue)
            if name not in (*by_name, "", root.name):
                self.problem = f"the parent {name} of queue {queue.name} does not exist"
        self.limits[root] = capability_of(root) or Amounts(dict.fromkeys(total, math.inf))
        parents = [root]
        for parent in parents:
            self._limit(children := self.children.get(parent, []), self.limits[parent])
            parents += children
            for child in children:
                self.paths[child] += self.paths[parent]
        for queue in by_name.values():
            if queue not in self.limits:
                self.problem = f"the parents of queue {queue.name} form a cycle"
                self.limits[queue] = Amounts()

    def _limit(self, siblings: list[QueueInfo], whole: Amounts) -> None:
        """Give each queue what its capability allows of what the others' guarantees leave."""
        guaranteed = Amounts()
        for queue in siblings:
            guaranteed.add(self.guarantees[queue])
        for queue in siblings:
            limit = self.limits[queue] = whole.beyond(guaranteed).add(self.guarantees[queue])
            for name, cap in capability_of(queue).items():
                limit[name] = min(limit[name], cap)


def capability_of(queue: QueueInfo) -> Amounts:
    """Return a queue's caps on what nodes have. For CPU and memory, a cap of 0 is none."""
    caps = Amounts.of(queue.object.spec.capability).items()
    return Amounts(
        {r: n for r, n in caps if (n or r not in (CPU, MEMORY)) and "deviceclass/" not in r}
    )


def exceeded(asked: Amounts, used: Amounts, bound: Amounts, copies: int = 1) -> str:
    """Name the resources in which what is asked for does not fit beside what is used."""
    short: tuple[str, ...] = ()
    for name, amount in asked.items():
        if amount * copies + used.get(name, 0) > bound.get(name, 0) and amount and name != PODS:
            short += (name,)
    return _joined(short) if short else ""


@lru_cache(256)
def _joined(names: tuple[str, ...]) -> str:
    return " and ".join(sorted(names))
