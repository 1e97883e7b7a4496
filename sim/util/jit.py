"""Compiling the numeric kernels."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import intrinsic
from numpy.typing import NDArray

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


def _compiled(function: Any, *, _nrt: bool) -> Any:
    options = {**_OPTIONS, "_nrt": _nrt}
    compiled = numba.njit(**options)(function)
    # numba raises if neither the install nor the home folder can be written to.
    with suppress(RuntimeError):
        compiled._cache = KernelCache(function, options)
    return compiled


def address_of(array: NDArray[Any]) -> int:
    """For `ints_at` and `flags_at`. The caller keeps the array alive."""
    assert array.flags.c_contiguous and array.dtype in (np.int64, np.bool_)
    return int(array.__array_interface__["data"][0])


@intrinsic
def _pointer(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return numba.types.voidptr(address), emit


@kernel
def ints_at(address: int, size: int) -> NDArray[np.int64]:
    return numba.carray(_pointer(address), size, np.int64)


@kernel
def flags_at(address: int, size: int) -> NDArray[np.bool_]:
    return numba.carray(_pointer(address), size, np.bool_)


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
