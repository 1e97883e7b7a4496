"""Naming what would keep a run from ending, or leave it stuck."""

from __future__ import annotations

from collections import Counter

from sim.engine.ledger import FINISHED, PREEMPTED
from sim.engine.store import Store
from sim.objects.node import Node
from sim.objects.pod import Pod

_PATIENCE = 1000  # preemptions with no progress, beyond a few for each pod


class Watchdog:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._victims: Counter[str] = Counter()  # by workload, since a pod last finished
        self._count = 0
        store.on_removed.append(self._removed)

    def progress(self) -> None:
        self._count = 0
        self._victims.clear()

    def _removed(self, pod: Pod) -> None:
        if pod.outcome == PREEMPTED:
            self._count += 1
            self._victims[pod.shape.workload] += 1
        elif self._count and pod.outcome == FINISHED:
            self.progress()

    @property
    def loop(self) -> str | None:
        if self._count <= _PATIENCE + 10 * len(self._store.pods):
            return None
        names = ", ".join(name for name, _ in self._victims.most_common(3))
        return (
            f"the run was stopped in a preemption loop: pods of {names} were preempted "
            f"{self._count:,} times with no new input and no pod finishing"
        )

    @property
    def deadlock(self) -> str | None:
        """For a run in which nothing more can happen."""
        gangs = {pod.gang: None for pod in self._store.pods.values() if pod.gang and not pod.node}
        stuck = [gang for gang in gangs if gang.ready]
        if not stuck:
            return None
        listed = ", ".join(f"{g.name} ({len(g.ready)} of {g.size} pods)" for g in stuck[:3])
        more = f" and {len(stuck) - 3} more" if len(stuck) > 3 else ""
        return f"deadlock: {listed}{more} hold room while they wait for the rest of their pods"

    @property
    def strays(self) -> str | None:
        nodes = self._store.all(Node)
        pods = [pod for pod in self._store.pods.values() if pod.node and pod.node not in nodes]
        if not pods:
            return None
        return (
            f"{len(pods)} pod(s) are bound to nodes that are not in the input, such as "
            f"{pods[0].node}: they count as placed and use no capacity"
        )
