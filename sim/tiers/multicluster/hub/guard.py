"""Calls into a hub's plugins. A user's answers are checked, and their errors name the plugin."""

from __future__ import annotations

from typing import Any

import numpy as np

from sim.engine.plugins import Check, HubPlugin, call_guarded, is_trusted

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
