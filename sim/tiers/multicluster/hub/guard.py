"""Calls to a hub's plugins. A user's answers are checked, and their errors name the plugin."""

from __future__ import annotations

from typing import Any

import numpy as np

from sim.engine.plugins import Check, HubPlugin, call_guarded, is_trusted
from sim.util.arrays import Ints, Numbers

_LARGEST_SCORE = 10**6


def call(
    plugin: HubPlugin, point: str, subject: str, *arguments: Any, check: Check = lambda given: given
) -> Any:
    """Call a plugin at an extension point. Only a user's plugin is guarded."""
    method = getattr(plugin, point)
    if is_trusted(plugin):
        return method(*arguments)
    return call_guarded(
        method, arguments, check, lambda: f"plugin {plugin.name}, in {point} for {subject}"
    )


def mask(count: int) -> Check:
    """Return a check that an answer is True or False for each of `count` members."""
    return lambda answer: _for_each_member(answer, count, "b", "True or False")


def numbers(count: int) -> Check:
    """Return a check that an answer is a finite number for each of `count` members."""
    return lambda answer: _for_each_member(answer, count, "biuf", "a finite number")


def scores(count: int) -> Check:
    """Return a check that an answer is a score for each of `count` members, cut to an integer."""

    def whole(answer: Any) -> Ints:
        values = numbers(count)(answer)
        if (abs(values) > _LARGEST_SCORE).any():
            raise ValueError(f"scores must be from -{_LARGEST_SCORE:,} to {_LARGEST_SCORE:,}")
        truncated: Ints = values.astype(np.int64)
        return truncated

    return whole


def _for_each_member(answer: Any, count: int, kinds: str, what: str) -> Numbers:
    """Return the answer as an array of one of these numpy `kinds`. One value stands for all."""
    values = np.asarray(answer)
    fits = values.shape in ((), (count,)) and (values.dtype.kind in kinds or values.size == 0)
    if not (fits and np.isfinite(values).all()):
        if fits:
            got = "NaN or infinity"
        elif answer is None:
            got = "None"
        else:
            got = f"{values.dtype} of shape {values.shape}"
        raise ValueError(f"it must return {what} for each of the {count} members, not {got}")
    return np.full(count, values, bool if kinds == "b" else None)
