"""The decorators `scorer` and `predicate` make plugins of plain functions."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, overload

import numpy as np

from sim.cluster.view import Nodes
from sim.objects.errors import Remark
from sim.objects.pods.pod import Pod
from sim.scheduler.framework.interface import MAX_SCORE, Plugin, Reads

Function = Callable[[Pod, Any], Any]
_MANY_CALLS = 1_000_000


class _FunctionPlugin(Plugin):
    def __init__(self, function: Function, reads: Reads, name: str | None) -> None:
        parameters = list(inspect.signature(function).parameters)
        if len(parameters) < 2:
            raise TypeError(f"{function.__name__} must take (pod, nodes) or (pod, node)")
        self.function = function
        self.name = name or function.__name__
        self.reads = reads
        self._per_node = parameters[1] != "nodes"
        self._calls = 0

    def __call__(self, pod: Pod, nodes: Any) -> Any:
        return self.function(pod, nodes)

    def __repr__(self) -> str:
        return f"<plugin {self.name}>"

    def _values(self, pod: Pod, nodes: Nodes) -> Any:
        if not self._per_node:
            return self.function(pod, nodes)
        before, self._calls = self._calls, self._calls + len(nodes)
        if self.reads == Reads.ANYTHING and before < _MANY_CALLS <= self._calls:
            text = (
                f"it was called for over {_MANY_CALLS:,} nodes, which is slow: take `nodes` as"
                " arrays or, if it reads only a node and its pods, pass reads=sim.Reads.NODE_PODS"
            )
            self.context.warn(Remark(text), f"plugin {self.name}")
        return [self.function(pod, node) for node in nodes]


class _Predicate(_FunctionPlugin):
    def filter(self, pod: Pod, nodes: Nodes, state: Any) -> Any:
        values = np.asarray(self._values(pod, nodes))
        return values.astype(bool) if values.dtype.kind in "iuf" else values


class _Scorer(_FunctionPlugin):
    rescale = True

    def score(self, pod: Pod, nodes: Nodes, state: Any) -> Any:
        return self._values(pod, nodes)

    def normalize_score(self, pod: Pod, scores: Any, state: Any) -> Any:
        if not self.rescale:
            return scores
        values = scores.astype(np.float64)
        if not np.isfinite(values).all():
            raise ValueError("a score is infinite or not a number")
        low, span = values.min(), np.ptp(values)
        return MAX_SCORE * ((values - low) / span) if span else np.zeros(len(values))


@overload
def scorer(function: Function, /) -> Plugin: ...
@overload
def scorer(
    *, reads: Reads = ..., rescale: bool = ..., name: str | None = ...
) -> Callable[[Function], Plugin]: ...
def scorer(
    function: Function | None = None,
    /,
    *,
    reads: Reads = Reads.ANYTHING,
    rescale: bool = True,
    name: str | None = None,
) -> Any:
    """Make a Score plugin of a function; the highest value wins.

    A function whose second parameter is called `nodes` gets all the candidates as arrays, and any
    other is called once for each node. With `rescale`, the values are stretched to 0..100.
    """

    def make(function: Function) -> Plugin:
        plugin = _Scorer(function, reads, name)
        plugin.rescale = rescale
        return plugin

    return make(function) if function else make


@overload
def predicate(function: Function, /) -> Plugin: ...
@overload
def predicate(
    *, reads: Reads = ..., reason: str | None = ..., name: str | None = ...
) -> Callable[[Function], Plugin]: ...
def predicate(
    function: Function | None = None,
    /,
    *,
    reads: Reads = Reads.ANYTHING,
    reason: str | None = None,
    name: str | None = None,
) -> Any:
    """Make a Filter plugin of a function that says which nodes pass. See `scorer`."""

    def make(function: Function) -> Plugin:
        plugin = _Predicate(function, reads, name)
        plugin.reasons = (reason,) if reason else ()
        return plugin

    return make(function) if function else make
