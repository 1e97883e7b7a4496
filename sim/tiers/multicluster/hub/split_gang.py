"""A job that needs all its pods at once, and that the hub has divided among its members."""

from __future__ import annotations

from collections.abc import Callable

from sim.engine.clock import RECORDER, Clock
from sim.objects.pods.pod import Gang, Pod


class SplitGang:
    """One gang for the pods of a job in all members. Each member still schedules its own part.

    Replicas in a member without nodes are always ready. They have no kubelet, so `on_change` is
    told whenever the gang becomes whole or stops being so.
    """

    def __init__(self, name: str, clock: Clock, on_change: Callable[[bool], None]) -> None:
        self._gang = Gang(0, name)
        self._clock, self._on_change = clock, on_change
        self.running = False

    def resize(self, size: int) -> None:
        """Set how many pods must be ready, which leaves out the members without nodes."""
        gang = self._gang
        if size <= len(gang.ready) < gang.size and not gang.complete:
            gang.start()
        gang.size = size
        self._check_soon()

    def pod_changed(self, pod: Pod) -> None:
        """Take the pod's own gang in as a part, before its kubelet hears of the pod."""
        if self._gang.complete:
            return
        if (part := pod.gang) and not part.part_of:
            part.part_of = self._gang
            self._gang.ready |= part.ready
        self._check_soon()

    def _check_soon(self) -> None:
        self._clock.at(self._clock.now, RECORDER, self._check)

    def _check(self, _: None) -> None:
        running = self._gang.complete or len(self._gang.ready) >= self._gang.size
        if running != self.running:
            self.running = running
            self._on_change(running)
