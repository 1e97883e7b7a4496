"""Who is told of what happens to pods. A tier with nothing to do yet costs nothing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape

Told = Callable[[Pod], Any]
_MOST_SHAPES = 8192


class PodWatch:
    """It keeps its place in the order while it is stopped."""

    def __init__(self, calls: dict[str, Any], changed: Callable[[], None]) -> None:
        self.calls = calls
        self.running = False
        self._changed = changed

    def start(self) -> None:
        if not self.running:
            self.running = True
            self._changed()

    def stop(self) -> None:
        self.running = False
        self._changed()


class PodWatchers:
    """The calls for each event, in the order in which their watches were added."""

    def __init__(self) -> None:
        self.met: set[Shape] = set()
        self._watches: list[PodWatch] = []
        self._expecting: dict[PodWatch, Callable[[Shape], Any]] = {}
        self._gather()

    def add(
        self,
        *,
        created: Told | None = None,
        bound: Told | None = None,
        readiness: Told | None = None,
        run_time: Told | None = None,
        reshaped: Callable[[Pod, Shape], Any] | None = None,
        terminating: Told | None = None,
        removed: Told | None = None,
        lost: Told | None = None,
        start: bool | Callable[[Shape], Any] = True,
        first: bool = False,
    ) -> PodWatch:
        """`reshaped` also gets the old shape. `lost` is `removed` for a pod that did not finish.

        If `start` is a test of shapes, the watch starts in time for the first pod that passes it.
        """
        calls = {
            "created": created,
            "bound": bound,
            "readiness": readiness,
            "run_time": run_time,
            "reshaped": reshaped,
            "terminating": terminating,
            "finished": removed,
            "lost": lost or removed,
        }
        watch = PodWatch(calls, self._gather)
        self._watches.insert(0 if first else len(self._watches), watch)
        if callable(start):
            self._expecting[watch] = start
            self.met.clear()
        elif start:
            watch.start()
        return watch

    def meet(self, shape: Shape) -> None:
        if len(self.met) >= _MOST_SHAPES:
            self.met.clear()
        self.met.add(shape)
        for watch, wants in self._expecting.items():
            if not watch.running and wants(shape):
                watch.start()

    def _gather(self) -> None:
        """New lists, so that an event that is being told goes on with the old ones."""
        running = [watch.calls for watch in self._watches if watch.running]

        def calls(event: str) -> list[Any]:
            return [each[event] for each in running if each[event]]

        self.created, self.bound = calls("created"), calls("bound")
        self.readiness, self.run_time = calls("readiness"), calls("run_time")
        self.reshaped, self.terminating = calls("reshaped"), calls("terminating")
        self.finished, self.lost = calls("finished"), calls("lost")
