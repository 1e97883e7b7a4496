"""Users' plugins are guarded: answers are checked, and errors name the plugin and the pod."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sim.engine.plugins import call_guarded, is_trusted
from sim.objects.pods.pod import Pod
from sim.scheduler.framework.interface import (
    MAX_SCORE,
    PASS,
    SKIP,
    UNRESOLVABLE,
    UNSCHEDULABLE,
    Nomination,
    Plugin,
    Reads,
    Refusal,
    Wait,
)
from sim.util.arrays import Ints, Numbers

SORT_KEY_LENGTH = 3
_ANSWERS: dict[str, tuple[type, ...]] = {
    "pre_enqueue": (Refusal,),
    "post_filter": (Refusal, Nomination),
    "reserve": (Refusal,),
    "permit": (Refusal, Wait),
    "pre_bind": (Refusal,),
    "bind": (Refusal, type(SKIP)),
}


def method(plugin: Plugin, name: str) -> Callable[..., Any]:
    """Return the plugin's method with a guard around it, or bare if the plugin is built in."""
    bare: Callable[..., Any] = getattr(plugin, name)
    if is_trusted(plugin):
        return bare

    def guarded(*arguments: Any) -> Any:
        return call_guarded(
            bare,
            arguments,
            lambda answer: _checked(plugin, name, answer, arguments),
            lambda: _place(plugin, name, arguments),
        )

    return guarded


def _place(plugin: Plugin, name: str, arguments: tuple[Any, ...]) -> str:
    pod = f" for pod {arguments[0].key}" if arguments and isinstance(arguments[0], Pod) else ""
    return f"plugin {plugin.name}, in {name}{pod}"


def _checked(plugin: Plugin, name: str, answer: Any, arguments: tuple[Any, ...]) -> Any:
    """Return the answer in the form that the framework uses, or raise if it is unusable."""
    if name == "filter":
        return _verdicts(_for_each_node(answer, len(arguments[1])), plugin.reads)
    if name == "score":
        return _for_each_node(answer, len(arguments[1]))
    if name == "normalize_score":
        scores = _for_each_node(answer, len(arguments[1]))
        if not (scores.min() >= 0 and scores.max() < MAX_SCORE + 1):
            raise ValueError(
                f"scores must be from 0 to {MAX_SCORE} once normalized, "
                f"not from {scores.min()} to {scores.max()}"
            )
        return scores.astype(np.int64)
    if name == "sort_key":
        key = tuple(map(float, answer if isinstance(answer, tuple) else (answer,)))
        if len(key) > SORT_KEY_LENGTH or np.isnan(key).any():
            raise ValueError(f"a sort key is one to {SORT_KEY_LENGTH} numbers, not {answer!r}")
        return key + (0.0,) * (SORT_KEY_LENGTH - len(key))
    if name in _ANSWERS and answer is not None and not isinstance(answer, _ANSWERS[name]):
        kinds = " or ".join(kind.__name__.strip("_") for kind in _ANSWERS[name])
        raise TypeError(f"it must return None or {kinds}, not {type(answer).__name__}")
    return answer


def _for_each_node(answer: Any, count: int) -> Numbers:
    values = np.asarray(answer)
    if values.dtype.kind not in "biuf" or values.shape not in ((), (count,)):
        got = "None" if answer is None else f"{values.dtype} of shape {values.shape}"
        raise ValueError(f"it must return one value for each of the {count} nodes, not {got}")
    return np.full(count, values) if values.ndim == 0 else values


def _verdicts(values: Numbers, reads: Reads) -> Ints:
    if values.dtype.kind == "f":
        raise ValueError("it must return booleans or verdicts, not fractions")
    if values.dtype.kind == "b":
        # Taking pods off a node cannot change an answer that depends on the node alone.
        return np.where(values, PASS, UNRESOLVABLE if reads == Reads.NODE else UNSCHEDULABLE)
    return np.array(values, np.int64)
