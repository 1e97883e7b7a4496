"""Naming what would keep a run from ending, or leave it stuck."""

from __future__ import annotations

from collections import Counter

from sim.controllers.unlimited import NODE
from sim.controllers.workloads.owners import Owners
from sim.engine.ledger import EVICTED, FINISHED, PREEMPTED
from sim.objects.kinds.node import Node
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import SECOND

_PATIENCE = 1000  # pods lost with no progress, beyond a few for each pod


class Watchdog:
    def __init__(self, owners: Owners) -> None:
        self._owners = owners
        self._store = store = owners.store
        self._victims: Counter[str] = Counter()  # by workload, since a pod last finished
        self._count = self._preempted = self._most_pods = self._since = 0
        store.watch_pods(lost=self._lost)
        self._finishes = store.watch_pods(removed=self._removed, start=False)

    def progress(self) -> None:
        if self._count:
            self._count = self._preempted = self._most_pods = 0
            self._victims.clear()

    def _removed(self, pod: Pod) -> None:
        if pod.outcome == FINISHED:
            self.progress()

    def _lost(self, pod: Pod) -> None:
        if pod.outcome in (PREEMPTED, EVICTED) or pod.spec.active_deadline_seconds is not None:
            if not self._count:
                self._finishes.start()
                self._since = self._store.clock.now
            self._count += 1
            self._preempted += pod.outcome == PREEMPTED
            self._most_pods = max(self._most_pods, len(self._store.pods))
            self._victims[pod.shape.workload] += 1

    @property
    def loop(self) -> str | None:
        """A run that has an end may go on through a slow loop of evictions."""
        limit = _PATIENCE + 10 * self._most_pods
        seconds = 0 if self._owners.endless else (self._store.clock.now - self._since) // SECOND
        if self._preempted > limit:
            kind, fate = "a preemption", f"preempted {self._preempted:,}"
        elif self._count > limit + seconds:
            kind, fate = "an eviction", f"evicted or timed out {self._count:,}"
        else:
            return None
        names = ", ".join(name for name, _ in self._victims.most_common(3))
        return (
            f"the run was stopped in {kind} loop: pods of {names} were {fate} "
            "times with no new input and no pod finishing"
        )

    @property
    def deadlock(self) -> str | None:
        """For a run in which nothing more can happen."""
        gangs = {pod.gang: None for pod in self._store.pods.values() if pod.gang and not pod.node}
        stuck = [gang for gang in gangs if 0 < len(gang.ready) < gang.size and not gang.complete]
        if not stuck:
            return None
        listed = ", ".join(f"{g.name} ({len(g.ready)} of {g.size} pods)" for g in stuck[:3])
        more = f" and {len(stuck) - 3} more" if len(stuck) > 3 else ""
        return f"deadlock: {listed}{more} hold room while they wait for the rest of their pods"

    @property
    def strays(self) -> str | None:
        if self._store.unlimited:
            return None
        nodes = {*self._store.all(Node), NODE}
        pods = [pod for pod in self._store.pods.values() if pod.node and pod.node not in nodes]
        if not pods:
            return None
        return (
            f"{len(pods)} pod(s) are bound to nodes that are not in the input, such as "
            f"{pods[0].node}: they count as placed and use no capacity"
        )
