"""Kueue's loop with no shortcut: every head gets a cycle, and every search for victims is run."""

from contextlib import contextmanager
from unittest import mock

from sim.tiers.kueue.cache.quota import QuotaNode
from sim.tiers.kueue.cache.state import CohortTree
from sim.tiers.kueue.scheduler.cycle import decide
from sim.tiers.kueue.scheduler.flavors import assign
from sim.tiers.kueue.scheduler.preemption import VictimSearch
from sim.util.memo import Memo


class LiteralQueue:
    def __init__(self, classes):
        self.active, self.inadmissible, self.preemptor = [], [], None

    def __len__(self):
        return len(self.active) + len(self.inadmissible)

    @property
    def workloads(self):
        return sorted(self.active + self.inadmissible, key=lambda each: each.order)

    @property
    def active_count(self):
        return len(self.active)

    def add(self, workload):
        workload.cached_key = workload.equivalence_key()
        self.active.append(workload)

    def remove(self, workload):
        (self.active if workload in self.active else self.inadmissible).remove(workload)
        if workload is self.preemptor:
            self.preemptor = None

    def head(self):
        return self.preemptor or min(self.active, key=lambda each: each.order, default=None)

    def set_inadmissible(self, workload):
        self.active.remove(workload)
        self.inadmissible.append(workload)

    def requeue_inadmissible(self):
        self.active, self.inadmissible = self.active + self.inadmissible, []


def next_cycle(queues, strategies):
    while True:
        heads = [assign(head, q, strategies) for q in queues if (head := q.pending.head())]
        chosen = decide(heads, bool(strategies))
        failed = [head for head in heads if not (head.possible or head.queue.strict)]
        lost = [h for h in heads if not h.possible and h.workload is h.queue.pending.preemptor]
        for head in heads:
            head.queue.lacks_room |= head.lacks_room and head not in lost and not head.possible
        for head in failed:
            head.queue.pending.set_inadmissible(head.workload)
        if chosen or lost or not failed:
            return chosen, lost


def share_without(node, queue, usage):
    queue.add(usage, -1)
    share = node.share()
    queue.add(usage)
    return share


def available(node, fr):
    if node.parent is None:
        return node.subtree_quota[fr] - node.usage[fr]
    from_parent = available(node.parent, fr)
    if fr in node.borrowing_limit:
        held = max(node.guaranteed[fr], node.usage[fr])
        from_parent = min(from_parent, node.subtree_quota[fr] + node.borrowing_limit[fr] - held)
    return from_parent + node.local_available(fr)


def borrowers(tree):
    return [queue for queue in tree.queues if queue.borrows(list(queue.usage))]


class NoMemo(Memo):
    def __missing__(self, key):
        return self._make(key)


def without_the_bound():
    return mock.patch("sim.tiers.kueue.scheduler.flavors.max_available", lambda *_: [2**63])


@contextmanager
def literal_loop():
    with (
        without_the_bound(),
        mock.patch("sim.tiers.kueue.scheduler.flavors.is_plentiful", lambda *_: False),
        mock.patch.object(VictimSearch, "_is_hopeless", lambda *_: False),
        mock.patch.object(VictimSearch, "_outranks_the_rest", lambda *_: False),
        mock.patch.object(QuotaNode, "share_without", share_without),
        mock.patch.object(QuotaNode, "available", available),
        mock.patch.object(CohortTree, "borrowers", borrowers),
        mock.patch("sim.tiers.kueue.jobs.intake.Memo", NoMemo),
        mock.patch("sim.tiers.kueue.cache.state.PendingWorkloads", LiteralQueue),
        mock.patch("sim.tiers.kueue.scheduler.scheduler.next_cycle", next_cycle),
    ):
        yield
