"""Passes the axes that a user gave to the plot that is being made. It needs no matplotlib."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")
user_axes: ContextVar[list[Any] | None] = ContextVar("user_axes", default=None)


def drawn(axes: Any, plot: Callable[[], T]) -> T:
    """Make a plot on these axes, which may be one or several, or else on a figure of its own."""
    token = user_axes.set(None if axes is None else list(np.ravel(axes)))
    try:
        return plot()
    finally:
        user_axes.reset(token)
