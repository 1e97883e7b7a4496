"""Numeric kernels are compiled with numba. Its private parts are used only from here."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from types import FunctionType
from typing import Any, TypeVar, cast

from numba.core import event

from sim.util.kernel_cache import KernelCache
from sim.util.kernel_callees import Kernel

F = TypeVar("F", bound=Callable[..., Any])
_OPTIONS = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    """Compile the function on first use, and keep the result on disk for the next process."""
    return _compiled(function, counts_references=True)


def lean_kernel(function: F) -> F:
    """Compile a kernel that neither makes nor returns an array.

    Such a kernel counts no references, so a call to it takes half the time.
    """
    return _compiled(function)


def inlined_kernel(function: F) -> F:
    """Compile a lean kernel into each of its callers, which spares them copying its arguments."""
    return _compiled(function, inline=True)


def interpreted(compiled: F) -> F:
    """Return the plain Python function behind a kernel, which runs without starting numba."""
    return cast(F, getattr(compiled, "py_func", compiled))


class Postponed:
    """A kernel is not compiled for a process's first uses of it, if these have a slower way."""

    def __init__(self, compiled: Callable[..., Any], uses: int) -> None:
        self._compiled: Any = compiled
        self.uses_left = uses

    def is_due(self) -> bool:
        """Count a use, and return whether the kernel is to serve it and all that follow."""
        self.uses_left -= 1
        return self.uses_left < 0 or self._is_on_disk

    @cached_property
    def _is_on_disk(self) -> bool:
        cache = self._compiled._cache
        return isinstance(cache, KernelCache) and cache.has_entry()


def _compiled(function: F, counts_references: bool = False, inline: bool = False) -> F:
    assert isinstance(function, FunctionType)
    options = {**_OPTIONS, "_nrt": counts_references}
    compiled = Kernel(function, options, inline)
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
    """Within the `with` block, call `tell` once if any kernel has to be compiled."""
    return cast(
        AbstractContextManager[Any],
        event.install_listener("numba:compile", _FirstCompilation(tell)),
    )
