"""Compiling the numeric kernels."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from sim.util.kernel_cache import KernelCache

F = TypeVar("F", bound=Callable[..., Any])
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    """Compile on first use, and keep the result on disk for the next process."""
    return _compiled(function, _nrt=True)


def lean_kernel(function: F) -> F:
    """One that neither makes nor returns an array. It counts no references, and so is called in
    half the time."""
    return _compiled(function, _nrt=False)


def interpreted(compiled: F) -> F:
    return cast(F, getattr(compiled, "py_func", compiled))


def _compiled(function: F, *, _nrt: bool) -> F:
    options = {**_OPTIONS, "_nrt": _nrt}
    compiled = numba.njit(**options)(function)
    # numba raises if neither the install nor the home folder can be written to.
    with suppress(RuntimeError):
        compiled._cache = KernelCache(function, options)
    return cast(F, compiled)


class _FirstCompilation(event.Listener):
    def __init__(self, tell: Callable[[], None]) -> None:
        self._tell = tell
        self._told = False

    def on_start(self, _: Any) -> None:
        if not self._told:
            self._told = True
            self._tell()

    def on_end(self, _: Any) -> None:
        pass


def on_first_compilation(tell: Callable[[], None]) -> AbstractContextManager[Any]:
    return cast(
        AbstractContextManager[Any],
        event.install_listener("numba:compile", _FirstCompilation(tell)),
    )
