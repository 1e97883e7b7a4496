"""Compiling the numeric kernels."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar, cast

import numba
from numba.core import event

F = TypeVar("F", bound=Callable[..., Any])
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    """Compile on first use, and keep the result on disk for the next process."""
    try:
        return cast(F, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # neither the install nor the home folder can be written to
        return cast(F, numba.njit(**_OPTIONS)(function))


class _Once(event.Listener):
    def __init__(self, tell: Callable[[], None]) -> None:
        self._untold = [tell]

    def on_start(self, _: Any) -> None:
        if self._untold:
            self._untold.pop()()

    def on_end(self, _: Any) -> None:
        pass


def on_first_compilation(tell: Callable[[], None]) -> AbstractContextManager[Any]:
    return cast(AbstractContextManager[Any], event.install_listener("numba:compile", _Once(tell)))
