"""Watches on pod events. A watch can stay stopped until it is needed, and then costs nothing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape

PodCallback = Callable[[Pod], object]
_MAX_SEEN_SHAPES = 8192


class PodWatch:
    """One watcher's callbacks. While it is stopped, it keeps its place in the order of watches."""

    def __init__(
        self, callbacks: dict[str, Any], forgets: bool, on_change: Callable[[], None]
    ) -> None:
        self.callbacks, self.forgets = callbacks, forgets
        self.running = self.closed = False
        self._on_change = on_change

    def start(self) -> None:
        if not self.running:
            self.running = True
            self._on_change()

    def stop(self) -> None:
        self.running = False
        self._on_change()

    def close(self) -> None:
        """Stop for good, and give up the place in the order."""
        self.closed = True
        self.stop()


class PodWatchers:
    """The running watches' callbacks, as one list for each event, in the order of the watches."""

    def __init__(self) -> None:
        self._seen_shapes: set[Shape] = set()
        self._watches: list[PodWatch] = []
        self._start_conditions: dict[PodWatch, Callable[[Shape], object]] = {}
        self._rebuild_lists()

    def add(
        self,
        *,
        created: PodCallback | None = None,
        bound: PodCallback | None = None,
        readiness: PodCallback | None = None,
        run_time: PodCallback | None = None,
        reshaped: Callable[[Pod, Shape], object] | None = None,
        terminating: PodCallback | None = None,
        removed: PodCallback | None = None,
        lost: PodCallback | None = None,
        refused: PodCallback | None = None,
        withdrawn: PodCallback | None = None,
        start: bool | Callable[[Shape], object] = True,
        first: bool = False,
        forgets: bool = False,
    ) -> PodWatch:
        """Add a watch, after the others or, with `first`, before them.

        `reshaped` also gets the old shape. If `lost` is given, it is called instead of `removed`
        for a pod that did not finish. If `start` is a test of shapes, the watch starts just in
        time for the first pod whose shape passes it.

        A pod that a ResourceQuota has `refused` is later `created`, or else `withdrawn`.

        A watcher that `forgets` need not hear of a pod that is bound at once and finishes. Nor
        does it answer a binding with anything that could change where the next pod goes.
        """
        callbacks = {
            "created": created,
            "bound": bound,
            "readiness": readiness,
            "run_time": run_time,
            "reshaped": reshaped,
            "terminating": terminating,
            "finished": removed,
            "lost": lost or removed,
            "refused": refused,
            "withdrawn": withdrawn,
        }
        watch = PodWatch(callbacks, forgets, self._rebuild_lists)
        self._watches.insert(0 if first else len(self._watches), watch)
        if callable(start):
            self._start_conditions[watch] = start
            self._seen_shapes.clear()
        elif start:
            watch.start()
        return watch

    def all_forget(self, *events: str) -> bool:
        """Return whether the only running watches on these events are those that forget."""
        keeping = (watch for watch in self._watches if watch.running and not watch.forgets)
        return not any(watch.callbacks[event] for watch in keeping for event in events)

    def see_shape(self, shape: Shape) -> None:
        """Start the stopped watches that wait for such a shape, unless it was tested before."""
        if (shape := shape.resized_from or shape) in self._seen_shapes:
            return
        if len(self._seen_shapes) >= _MAX_SEEN_SHAPES:
            self._seen_shapes.clear()
        self._seen_shapes.add(shape)
        for watch, condition in self._start_conditions.items():
            if not watch.running and condition(shape):
                watch.start()

    def _rebuild_lists(self) -> None:
        """Make new lists, so that an event that is being delivered goes on with the old ones."""
        self._watches = [watch for watch in self._watches if not watch.closed]
        running = [watch.callbacks for watch in self._watches if watch.running]

        def callbacks(event: str) -> list[Any]:
            return [by_event[event] for by_event in running if by_event[event]]

        self.created, self.bound = callbacks("created"), callbacks("bound")
        self.readiness, self.run_time = callbacks("readiness"), callbacks("run_time")
        self.reshaped, self.terminating = callbacks("reshaped"), callbacks("terminating")
        self.finished, self.lost = callbacks("finished"), callbacks("lost")
        self.refused, self.withdrawn = callbacks("refused"), callbacks("withdrawn")
