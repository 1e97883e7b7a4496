"""The capacity plugin."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cmp_to_key

from sim.objects.errors import Stuck
from sim.objects.pods.pod import Pod
from sim.objects.values.quantity import CPU, MEMORY, PODS
from sim.tiers.volcano.amounts import TOLERANCE, Amounts, request_of
from sim.tiers.volcano.config import PluginOption
from sim.tiers.volcano.groups import PodGroupInfo, QueueInfo
from sim.tiers.volcano.kinds import ROOT_QUEUE
from sim.tiers.volcano.plugins.device_caps import DeviceCaps
from sim.tiers.volcano.plugins.policy import Snapshot
from sim.tiers.volcano.plugins.queue_tree import exceeded
from sim.tiers.volcano.plugins.shares import Shares


class Capacity(Shares):
    """Each queue states what it deserves. It may borrow more, and others may reclaim that."""

    def __init__(self, option: PluginOption, snapshot: Snapshot) -> None:
        super().__init__(option, snapshot)
        self.hierarchy = option.enable_hierarchy
        self._levels = int(option.number("ancestorReclaimLevel", 0))
        self._caps_devices = option.switch("capacity.DynamicResourceAllocationEnable")
        self._devices = DeviceCaps(snapshot.cluster)
        self._branch_key = cmp_to_key(self._compare_branches)

    def open(self) -> None:
        super().open()
        self._devices.open()
        inner = self.tree.children
        self._problem = self.tree.problem or next(
            (f"queue {q.name} has both groups and child queues" for q in inner if q.groups), ""
        )
        if self._problem:
            self.snapshot.cluster.store.ledger.warn(
                Stuck(f"{self._problem}, so Volcano places nothing")
            )
        # The share of an inner queue stays as it is now for the whole session.
        self._inner_shares = {} if self._problem else {q: self._share(q) for q in inner}

    def tree_changed(self) -> None:
        tree = self.tree
        for queue, limit in tree.limits.items():
            deserved = self.deserved[queue] = Amounts.of(queue.object.spec.deserved)
            for name in () if self.hierarchy else deserved:
                deserved[name] = min(deserved[name], limit[name])
            deserved.add(tree.guarantees[queue].beyond(deserved))
        if self._caps_devices:
            self._devices.read_caps(tree)
        for parent, children in tree.children.items():
            self._warn_if_oversubscribed(parent, children)

    def refuses_queue(self, queue: QueueInfo) -> str:
        return self._problem or super().refuses_queue(queue)

    def queue_order(self, queue: QueueInfo) -> tuple[int, object]:
        by_branches = self.hierarchy and not self._problem
        key = self._branch_key(queue) if by_branches else self._share(queue, queue.allocated)
        return -queue.object.spec.priority, key

    def victim_queue_order(self, queue: QueueInfo, claimant: QueueInfo) -> int:
        return len(set(self.tree.paths[queue]).intersection(self.tree.paths[claimant]))

    def refuses_enqueue(self, group: PodGroupInfo, min_resources: Amounts) -> str:
        return super().refuses_enqueue(group, min_resources) or self._devices.refuses_enqueue(group)

    def enqueued(self, group: PodGroupInfo, min_resources: Amounts) -> None:
        super().enqueued(group, min_resources)
        self._devices.enqueued(group)

    def refuses_pod(self, queue: QueueInfo, pod: Pod, copies: int = 1) -> str:
        refusal = self.refuses_queue(queue)
        for each in self.tree.paths[queue]:
            refusal = refusal or self._over_limit(each, pod, copies)
        return refusal or self._devices.refuses_pod(queue, pod)

    def refuses_claim(self, queue: QueueInfo, pod: Pod, copies: int = 1) -> str:
        if refusal := self.refuses_queue(queue) or self._over_limit(queue, pod, copies):
            return refusal
        asked = request_of(pod.shape)
        for each in (queue, *self._ancestors(queue)):
            has, deserved = self.allocated(each), self.deserved[each]
            # Victims can make room in an ancestor for each copy, but not in the queue itself.
            times = copies if each is queue else 1
            wanted = ((r, has[r] + n * times) for r, n in asked.items() if r != PODS)
            if any(amount < deserved[r] + TOLERANCE for r, amount in wanted):
                return ""
        return f"queue {queue.name} has what it deserves"

    def reclaimable(self, pod: Pod, candidates: list[Pod]) -> list[Pod]:
        claimant, asked = self.group_of[pod].queue, request_of(pod.shape)
        assert claimant is not None
        left: dict[QueueInfo, Amounts] = {}
        offered = []
        for other in self.snapshot.sorted_victims(pod, candidates):
            queue, freed = self.group_of[other].queue, request_of(other.shape)
            assert queue is not None
            if asked.keys() & freed.keys() == {PODS}:
                continue
            judged = [queue, *self._ancestors_apart(queue, claimant)]
            for each in judged:
                left.setdefault(each, Amounts(self.allocated(each)))
            if (
                self.tree.guarantees[queue].within(Amounts(left[queue]).add(freed, -1))
                and all(self._borrows(each, left[each], freed) for each in judged)
                and not self._is_among_equals(queue, freed, claimant, asked)
            ):
                offered.append(other)
                for each in judged:
                    left[each].add(freed, -1)
        return offered

    def _share(self, queue: QueueInfo, allocated: Amounts | None = None) -> tuple[float, bool]:
        """Return a queue's share, and whether it deserves nothing."""
        has = self.allocated(queue) if allocated is None else allocated
        shares = [has[name] / amount for name, amount in self.deserved[queue].items() if amount]
        return max(shares, default=1.0), not shares

    def _compare_branches(self, one: QueueInfo, other: QueueInfo) -> int:
        """Compare the shares just below the nearest common ancestor of two queues."""
        for pair in zip(self.tree.paths[one][::-1], self.tree.paths[other][::-1], strict=False):
            if pair[0] is not pair[1]:
                mine, theirs = (self._inner_shares.get(q) or self._share(q) for q in pair)
                return (mine > theirs) - (mine < theirs)
        return 0

    def _over_limit(self, queue: QueueInfo, pod: Pod, copies: int = 1) -> str:
        limit = self.tree.limits[queue]
        short = exceeded(request_of(pod.shape), self.allocated(queue), limit, copies)
        return short and f"queue {queue.name} is at its limit of {short}"

    def _ancestors(self, queue: QueueInfo) -> list[QueueInfo]:
        """List the ancestors that count in reclaim, from the nearest up."""
        return self.tree.paths[queue][1:-1][: self._levels]

    def _ancestors_apart(self, queue: QueueInfo, claimant: QueueInfo) -> Iterator[QueueInfo]:
        """Yield those ancestors of a victim's queue that are not the claimant's at their level."""
        theirs = self._ancestors(claimant)
        for level, ancestor in enumerate(self._ancestors(queue)):
            if [ancestor] != theirs[level : level + 1]:
                yield ancestor

    def _deserves_any(self, queue: QueueInfo, request: Amounts) -> bool:
        return any(self.deserved[queue][name] for name in request if name != PODS)

    def _borrows(self, queue: QueueInfo, has: Amounts, request: Amounts) -> bool:
        """Return whether a queue has more than it deserves of something in a pod's request."""
        deserved = self.deserved[queue]
        # Only an extended resource can be named with an amount of 0.
        named = (r for r in request if r in deserved and (deserved[r] or r not in (CPU, MEMORY)))
        above = any(has[name] > deserved[name] for name in named if name != PODS)
        return above or not self._deserves_any(queue, request)

    def _is_among_equals(
        self, queue: QueueInfo, freed: Amounts, claimant: QueueInfo, asked: Amounts
    ) -> bool:
        """Return whether two related queues both deserve nothing, so that neither may reclaim."""
        related = not set(self._ancestors(queue)).isdisjoint(self._ancestors(claimant))
        return related and not (
            self._deserves_any(queue, freed) or self._deserves_any(claimant, asked)
        )

    def _warn_if_oversubscribed(self, parent: QueueInfo, children: list[QueueInfo]) -> None:
        if parent.name == ROOT_QUEUE:
            return
        for field, amounts in (("deserved", self.deserved), ("guarantee", self.tree.guarantees)):
            total = Amounts()
            for child in children:
                total.add(amounts[child])
            if not total.within(amounts[parent]):
                self.snapshot.cluster.store.ledger.warn(
                    f"its children's {field} adds up to more than its own, which Volcano refuses",
                    f"Queue {parent.name}",
                )
