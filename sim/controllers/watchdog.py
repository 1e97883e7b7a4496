"""Detection of what would keep a run from ending, or would leave it stuck."""

from __future__ import annotations

from collections import Counter

from sim.controllers.unlimited import UNLIMITED_NODE
from sim.controllers.workloads.owners import Owners
from sim.engine.ledger import EVICTED, FINISHED, PREEMPTED
from sim.objects.kinds.node import Node
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import SECOND
from sim.util.text import and_more

# A run may lose this many pods with no progress, and ten more for each pod that it has.
_LOSSES_ALLOWED = 1000
# With no progress, new nodes may be removed and then followed by others this many times in a row.
_NODE_ROUNDS_ALLOWED = 10


class Watchdog:
    """A count of the pods lost without progress, and the warnings about a run that is stuck."""

    def __init__(self, owners: Owners) -> None:
        self._owners = owners
        self._store = store = owners.store
        # All of these count from the last progress.
        self._losses_by_workload: Counter[str] = Counter()
        self._losses = self._preempted = self._most_pods = self._since = 0
        self._rounds: dict[str, int] = {}  # It has the round in which each new node was added.
        self._undone = 0  # This is the latest round of which a node has been removed.
        self._first_eviction = 0  # This is a row of the ledger's evictions.
        # This describes the first loop in which nodes came and went, if there was one.
        self.node_loop: str | None = None
        store.watch_pods(lost=self._lost)
        self._finish_watch = store.watch_pods(removed=self._removed, start=False)

    def progress(self) -> None:
        """Start the count again, because new input came or a pod finished."""
        if self._losses:
            self._losses = self._preempted = self._most_pods = 0
            self._losses_by_workload.clear()
        if self._rounds:
            self.demand_changed()

    def demand_changed(self) -> None:
        """Start the count of nodes' rounds again, because there is a new reason to scale."""
        self._rounds.clear()
        self._undone = 0

    def node_added(self, name: str) -> None:
        """Take note of a node that an autoscaler added."""
        self._finish_watch.start()
        if not (self._rounds or self._losses):
            self._first_eviction = len(self._store.ledger.evictions)
        self._rounds[name] = self._undone + 1

    def node_removed(self, node: Node, by: str) -> None:
        """Take note of a node that an autoscaler removed."""
        self._undone = max(self._undone, self._rounds.get(node.name, 0))
        if self._undone >= _NODE_ROUNDS_ALLOWED and not self.node_loop:
            self.node_loop = (
                f"a scaling loop: {by} removed new nodes of the pool {node.pool}, and others were "
                f"then added, {self._undone} times in a row with no new input and no pod finishing"
                f"{self._evictors()}"
            )

    def _evictors(self) -> str:
        """Name those who evicted pods since the last progress, as the end of a sentence."""
        ledger = self._store.ledger
        codes = set(ledger.evictions.columns()["evictor"][self._first_eviction :].tolist())
        names = [name for name, code in ledger.evictors.items() if code in codes]
        return f" (evictions by: {', '.join(names)})" if names else ""

    def _removed(self, pod: Pod) -> None:
        if pod.outcome == FINISHED:
            self.progress()

    def _lost(self, pod: Pod) -> None:
        if pod.outcome in (PREEMPTED, EVICTED) or pod.spec.active_deadline_seconds is not None:
            if not self._losses:
                self._finish_watch.start()
                self._since = self._store.clock.now
                if not self._rounds:
                    self._first_eviction = len(self._store.ledger.evictions)
            self._losses += 1
            if pod.outcome == PREEMPTED:
                self._preempted += 1
            self._most_pods = max(self._most_pods, len(self._store.pods))
            self._losses_by_workload[pod.shape.workload] += 1

    @property
    def loop_warning(self) -> str | None:
        """Describe the loop of preemptions, evictions or nodes that must stop the run, if any.

        Until its last input or its own end, a run may go on through
        evictions at under one a second.
        """
        if self.node_loop and self._owners.endless:
            return f"the run was stopped in {self.node_loop}"
        limit = _LOSSES_ALLOWED + 10 * self._most_pods
        seconds = max(0, min(self._store.clock.now, self._owners.horizon) - self._since) // SECOND
        if self._preempted > limit:
            kind, fate = "a preemption", f"preempted {self._preempted:,}"
        elif self._losses > limit + seconds:
            kind, fate = "an eviction", f"evicted or timed out {self._losses:,}"
        else:
            return None
        names = ", ".join(name for name, _ in self._losses_by_workload.most_common(3))
        return (
            f"the run was stopped in {kind} loop: pods of {names} were {fate} "
            f"times with no new input and no pod finishing{self._evictors()}"
        )

    @property
    def deadlock(self) -> str | None:
        """Name the gangs that hold only part of their room. Ask when nothing more can happen."""
        gangs = {p.gang.whole: None for p in self._store.pods.values() if p.gang}
        stuck = [gang for gang in gangs if 0 < len(gang.ready) < gang.size and not gang.complete]
        if not stuck:
            return None
        listed = ", ".join(f"{g.name} ({len(g.ready)} of {g.size} pods)" for g in stuck[:3])
        more = and_more(len(stuck) - 3)
        return f"deadlock: {listed}{more} hold room while they wait for the rest of their pods"

    @property
    def unknown_nodes_warning(self) -> str | None:
        """Warn of pods that are bound to nodes that are not in the input, if there are any."""
        if self._store.unlimited:
            return None
        nodes = {*self._store.all(Node), UNLIMITED_NODE}
        pods = [pod for pod in self._store.pods.values() if pod.node and pod.node not in nodes]
        if not pods:
            return None
        return (
            f"{len(pods)} pod(s) are bound to nodes that are not in the input, such as "
            f"{pods[0].node}: they count as placed and use no capacity"
        )
