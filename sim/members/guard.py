"""Calls into a hub's plugins. A user's answers are checked, and their errors name the plugin."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sim.engine.tier import HubPlugin
from sim.objects.errors import PluginError
from sim.scheduler.guard import raised

_LARGEST_SCORE = 10**6

Check = Callable[[Any], Any]  # returns the answer in its proper form, or raises ValueError


def call(
    plugin: HubPlugin, point: str, subject: str, *arguments: Any, check: Check | None = None
) -> Any:
    """A built-in plugin is trusted, and called bare."""
    method = getattr(plugin, point)
    if type(plugin).__module__.startswith("sim."):
        return method(*arguments)
    place = f"plugin {plugin.name}, in {point} for {subject}"
    try:
        answer = method(*arguments)
    except PluginError:
        raise
    except Exception as error:
        raise raised(place, error) from error
    try:
        return check(answer) if check else answer
    except (TypeError, ValueError) as error:
        raise PluginError(f"{place}: {error}") from None


def mask(count: int) -> Check:
    return lambda answer: _for_each_member(answer, count, "b", "True or False")


def numbers(count: int) -> Check:
    return lambda answer: _for_each_member(answer, count, "biuf", "a finite number")


def scores(count: int) -> Check:
    def whole(answer: Any) -> Any:
        values = numbers(count)(answer)
        if (abs(values) > _LARGEST_SCORE).any():
            raise ValueError(f"scores must be from -{_LARGEST_SCORE:,} to {_LARGEST_SCORE:,}")
        return values.astype(np.int64)

    return whole


def _for_each_member(answer: Any, count: int, kinds: str, what: str) -> Any:
    values = np.asarray(answer)
    fits = values.shape in ((), (count,)) and (values.dtype.kind in kinds or values.size == 0)
    if not (fits and np.isfinite(values).all()):
        got = "None" if answer is None else f"{values.dtype} of shape {values.shape}"
        got = "NaN or infinity" if fits else got
        raise ValueError(f"it must return {what} for each of the {count} members, not {got}")
    return np.full(count, values, bool if kinds == "b" else None)
