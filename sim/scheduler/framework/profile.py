"""A running profile has its plugins bound to their extension points."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from sim.engine.plugins import is_trusted
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.scheduler.framework.guard import method
from sim.scheduler.framework.interface import POINTS, BuiltIn, Plugin, Reads, hints_of, implements
from sim.util.memo import Memo

_SIGNED_POINTS = ("preFilter", "filter", "score")


class PluginHandle:
    """One plugin of a profile, with its weight, its hints and its guarded methods.

    `index` is the place of the plugin's state in a list of states. For a plugin that keeps
    columns of its own, the handle is also the cluster's `Tracker`.
    """

    def __init__(self, plugin: Plugin, index: int, weight: int) -> None:
        self.plugin = plugin
        self.hints = hints = hints_of(plugin)
        self.index = index
        self.bit = 1 << min(index, 62)  # A set of plugins is kept as the sum of their bits.
        self.weight = weight
        self.name = plugin.name
        self.reads = plugin.reads
        self.may_err = hints.may_err or not is_trusted(
            plugin
        )  # Only such a plugin's verdicts are searched for errors.
        self.prepare = method(plugin, "prepare")
        self.unreserve = method(plugin, "unreserve")
        self.wakes = method(hints, "wakes")
        self.is_fit = implements(hints, "needs")
        self.wakes_on_departure = self.reads == Reads.NODE_PODS and not implements(hints, "wakes")
        self.details = method(hints, "details")
        self.refuses_until_pods_leave = implements(hints, "refuses_when_empty")
        self.describe = method(plugin, "describe")
        self.pre_score = method(plugin, "pre_score") if implements(plugin, "pre_score") else None
        # A user's scores always pass through it, because that is where they are checked.
        unchecked = is_trusted(plugin) and not implements(plugin, "normalize_score")
        self.normalize = None if unchecked else method(plugin, "normalize_score")
        self.owns_columns = implements(plugin, "add_pod") or implements(plugin, "remove_pod")
        self._add_pod = method(plugin, "add_pod")
        self._remove_pod = method(plugin, "remove_pod")

    def tracks(self, shape: Shape) -> bool:
        return True

    def add_pod(self, pod: Pod, row: int) -> None:
        self._add_pod(pod, row)

    def remove_pod(self, pod: Pod, row: int) -> None:
        self._remove_pod(pod, row)


def bits_of(handles: Iterable[PluginHandle]) -> int:
    return sum({handle.bit for handle in handles})


class Step(NamedTuple):
    """A `Step` is one plugin at one extension point."""

    handle: PluginHandle
    call: Callable[..., Any]


@dataclass
class Layout:
    """A `Layout` says which plugins run where, after the defaults have been merged in."""

    name: str
    plugins: dict[str, Plugin]
    points: dict[str, list[str]]
    weights: dict[str, int]
    percentage: int  # This share of the nodes is scored. With 0 it adapts to the cluster's size.
    batching: bool = False


class RunningProfile:
    """One profile's plugins, ready to be called. `points` lists the steps of each point."""

    def __init__(self, layout: Layout) -> None:
        self.name = layout.name
        self.percentage = layout.percentage
        self.handles = [
            PluginHandle(plugin, index, layout.weights.get(name, 1))
            for index, (name, plugin) in enumerate(layout.plugins.items())
        ]
        self.departure_bits = bits_of(each for each in self.handles if each.wakes_on_departure)
        by_name = dict(zip(layout.plugins, self.handles, strict=True))
        self.points: dict[str, list[Step]] = {
            point: [
                Step(by_name[name], method(by_name[name].plugin, POINTS[point]))
                for name in layout.points[point]
                if implements(by_name[name].plugin, POINTS[point])
            ]
            for point in POINTS
            if point != "preScore"  # PreScore is called together with Score.
        }
        sorter, self.sort_key = self.points.pop("queueSort")[0]
        # The key has a flag for each plugin, which says whether it skips a pod.
        self.steps_without = Memo(self._steps_without)
        self.users_sort_key = None if is_trusted(sorter.plugin) else self.sort_key
        self.binds_by_default = all(is_trusted(handle.plugin) for handle, _ in self.points["bind"])
        self.scores = bool(layout.points["score"])
        self._users_plugins = [p for p in layout.plugins.values() if not is_trusted(p)]
        self.has_users_scorer = any(not is_trusted(h.plugin) for h, _ in self.points["score"])
        self.built_in = not self._users_plugins
        # Of the built-in plugins, only these must be prepared anew for a pod of another size.
        self.amount_readers = [handle for handle in self.handles if handle.hints.reads_amounts]
        self.label_readers = [
            handle.hints.reads_labels
            for handle in self.handles
            if type(handle.hints).reads_labels is not BuiltIn.reads_labels
        ]
        judging = {handle for point in _SIGNED_POINTS for handle, _ in self.points[point]}
        # These sign pods for batching. A user's plugin cannot, so with one there are none.
        self.signers = [handle for handle in self.handles if handle in judging]
        if not (layout.batching and all(is_trusted(handle.plugin) for handle in judging)):
            self.signers = []
        pickers = [
            handle.plugin for handle in self.handles if implements(handle.plugin, "pick_gpu")
        ]
        self.pick_gpu = method(pickers[0], "pick_gpu") if pickers else None

    def _steps_without(self, skips: tuple[bool, ...]) -> dict[str, list[Step]]:
        def takes_part(point: str, handle: PluginHandle) -> bool:
            # As upstream, a plugin that left the pod alone has its say in the failure message.
            return not skips[handle.index] or (point == "postFilter" and is_trusted(handle.plugin))

        return {
            point: [step for step in steps if takes_part(point, step.handle)]
            for point, steps in self.points.items()
        }

    @contextmanager
    def rewinding_random(self) -> Iterator[None]:
        """Put the random streams of users' plugins back afterwards. Built-in ones draw nothing."""
        saved = [
            (plugin.context.random, plugin.context.random.bit_generator.state)
            for plugin in self._users_plugins
        ]
        try:
            yield
        finally:
            for random, state in saved:
                random.bit_generator.state = state

    def nodes_to_find(self, count: int) -> int:
        """Return how many feasible nodes a search among `count` nodes settles for."""
        if not self.scores:
            return 1
        if count < 100:
            return count
        return max(100, count * (self.percentage or max(5, 50 - count // 125)) // 100)
