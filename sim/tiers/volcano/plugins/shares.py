"""What the proportion and capacity plugins have in common."""

from __future__ import annotations

from sim.tiers.volcano.amounts import Amounts
from sim.tiers.volcano.config import PluginOption
from sim.tiers.volcano.groups import Phase, PodGroupInfo, QueueInfo
from sim.tiers.volcano.plugins.policy import BEHIND, Policy, Snapshot
from sim.tiers.volcano.plugins.queue_tree import QueueTree, exceeded


class Shares(Policy):
    """A plugin that says what each queue deserves, and enqueues groups up to a queue's limit."""

    hierarchy = False
    tree: QueueTree

    def __init__(self, option: PluginOption, snapshot: Snapshot) -> None:
        super().__init__(option, snapshot)
        # An entry is replaced and never changed, so that callers can tell a change by identity.
        self.deserved: dict[QueueInfo, Amounts] = {}
        self._built_for = (-1, -1)
        self._promised: dict[QueueInfo, Amounts] = {}

    def open(self) -> None:
        snapshot = self.snapshot
        self._promised = {}
        if self._built_for != (state := (snapshot.cluster.epoch, snapshot.cache.queue_version)):
            self._built_for = state
            self.tree = QueueTree(snapshot.cache.queues.values(), snapshot.total, self.hierarchy)
            self.tree_changed()

    def tree_changed(self) -> None:
        """Take note of a new `tree`, which follows a change of the nodes or the Queues."""

    def refuses_queue(self, queue: QueueInfo) -> str:
        """Return why the queue may have nothing at all, or an empty text."""
        return "" if queue.object.open else f"queue {queue.name} is not open"

    def allocated(self, queue: QueueInfo) -> Amounts:
        """Return what a queue and those below it have. Do not change the result."""
        if queue not in self.tree.children:
            return queue.allocated
        total = Amounts()
        for child in self.tree.children[queue]:
            total.add(self.allocated(child))
        return total

    def refuses_enqueue(self, group: PodGroupInfo, min_resources: Amounts) -> str:
        assert group.queue is not None
        if refusal := self.refuses_queue(group.queue):
            return refusal
        for queue in self.tree.paths[group.queue]:
            limit = self.tree.limits[queue]
            if short := exceeded(min_resources, self._promised_in(queue), limit):
                behind = "" if exceeded(min_resources, self.allocated(queue), limit) else BEHIND
                return f"queue {queue.name} is at its limit of {short}{behind}"
        return ""

    def enqueued(self, group: PodGroupInfo, min_resources: Amounts) -> None:
        assert group.queue is not None
        # The sums are all read first, since a parent's is made of its children's.
        for promised in [self._promised_in(queue) for queue in self.tree.paths[group.queue]]:
            promised.add(min_resources.beyond(group.allocated))

    def _promised_in(self, queue: QueueInfo) -> Amounts:
        if queue not in self._promised:
            promised = self._promised[queue] = queue.sum_over(_promised_to)
            for child in self.tree.children.get(queue, ()):
                promised.add(self._promised_in(child))
        return self._promised[queue]


def _promised_to(group: PodGroupInfo) -> Amounts:
    """Return what a group has or was enqueued with, less what it has beyond its minimum."""
    min_resources = group.min_resources or Amounts()
    if group.phase is Phase.INQUEUE or group.runs_with_minimum:
        return min_resources
    return Amounts({r: min(n, min_resources[r]) for r, n in group.allocated.items()})
