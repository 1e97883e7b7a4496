"""The disk cache of compiled kernels, keyed by all that is compiled into each one.

numba notices only changes to a kernel's own file. But a kernel's machine code also holds the
kernels that it calls and the constants that it reads, which may come from other files.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core.caching import FunctionCache


class KernelCache(FunctionCache):
    """A numba cache whose entries are used only while the kernel's `digest` is the same."""

    def __init__(self, function: FunctionType, options: dict[str, Any]) -> None:
        super().__init__(function)
        self._function, self._options = function, repr(options)

    def has_entry(self) -> bool:
        """Return whether the kernel, as it is now, is there for any types of arguments."""
        own = self._options, digest(self._function)
        return any(key[-2:] == own for key in self._cache_file._load_index())

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        return (*super()._index_key(signature, codegen), self._options, digest(self._function))


@cache
def digest(function: FunctionType) -> str:
    """Hash a function's code with every function and constant that it names, directly or not.

    The hash is of the code in memory, since the files may be replaced while a process runs.
    """
    hashed, reached = hashlib.sha256(), [function]
    for caller in reached:
        names = _names(caller.__code__)
        values = [caller.__code__, caller.__defaults__, *_named(caller.__globals__, names)]
        for text in _describe(tuple(values), reached):
            hashed.update(text.encode() + b"\0")
    return hashed.hexdigest()


def _names(code: CodeType) -> list[str]:
    """List the global and attribute names in some code, and in the functions nested in it."""
    nested = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return [*code.co_names, *(name for inner in nested for name in _names(inner))]


def _named(namespace: dict[str, Any], names: list[str]) -> Iterator[Any]:
    """Yield the values of these names, and those that the same names reach through our modules."""
    for name in names:
        value = namespace.get(name)
        if isinstance(value, ModuleType) and value.__name__.startswith("sim."):
            yield from _named(vars(value), [other for other in names if other != name])
        elif name in namespace:
            yield value


def _describe(value: Any, reached: list[FunctionType]) -> Iterator[str]:
    """Yield text that is the same in every process. Add the functions that it meets to the list."""
    value = getattr(value, "py_func", None) or getattr(value, "_defn", value)  # Unwrap numba's.
    if isinstance(value, FunctionType):
        if value not in reached:
            reached.append(value)
        yield f"function {reached.index(value)}"
    elif isinstance(value, CodeType):
        yield from _describe((value.co_code, value.co_names, value.co_consts), reached)
    elif isinstance(value, tuple | frozenset):
        yield f"{type(value).__name__} {len(value)}"
        for item in value if isinstance(value, tuple) else sorted(value, key=repr):
            yield from _describe(item, reached)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.tolist()}"
    elif isinstance(value, ModuleType):
        yield f"{value.__name__} {getattr(value, '__version__', '')}"
    else:
        yield f"{value!r} {getattr(value, '_fields', '')}"
