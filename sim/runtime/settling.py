"""The time by which what a run's events set off has settled."""

from __future__ import annotations

from sim.engine.ledger import EVICTED
from sim.objects.pods.pod import Pod
from sim.runtime.world import World


class Settling:
    """A watcher of what drains, rollouts and failures go on to do after their event.

    They evict pods, taint nodes and change how many replicas are ready. Jobs that wait, run,
    preempt and finish do none of these, so the tail of a trace does not count.
    """

    def __init__(self, world: World) -> None:
        self._world = world
        self._last_eviction = 0
        self.stopped_pods = False  # This says whether any pod has had to stop.
        for plane in world.planes.values():
            plane.store.watch_pods(terminating=self._leaving, lost=self._leaving)

    @property
    def time(self) -> int:
        """The last time at which any of those things happened."""
        ledger = self._world.ledger
        node_change = ledger.node_changes[-1].time if ledger.node_changes else 0
        return max(self._last_eviction, node_change, ledger.replicas.last("time"))

    def _leaving(self, pod: Pod) -> None:
        self.stopped_pods = True
        if pod.outcome == EVICTED:
            self._last_eviction = self._world.clock.now
