"""The key under which a finished run is kept, which is a hash of all that its result depends on.

The user's code is hashed by its bytecode, and by every value that it closes over or names. Code
that could learn something in another way, such as from a file or the clock, has no key and is
always run.
"""

from __future__ import annotations

import copyreg
import dis
import hashlib
import sys
import types
from collections.abc import Iterator
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

import sim
from sim.scheduler.config.plugin_file import PluginFile
from sim.scheduler.config.registry import ENTRY_POINTS

_LIBRARIES = ("numba", "numpy", "pandas", "pyarrow", "scipy")
# These packages' versions are in the key, and apart from the names in `_OUTSIDE` they only compute.
_TRUSTED = frozenset(
    (*_LIBRARIES, "sim", "msgspec", "builtins", "__future__", "abc", "bisect", "cmath", "copy",
     "collections", "copyreg", "dataclasses", "datetime", "decimal", "enum", "fractions",
     "functools", "hashlib", "heapq", "itertools", "json", "math", "numbers", "operator", "re",
     "reprlib", "statistics", "string", "types", "typing", "zlib")
)  # fmt: skip
# Code that uses one of these names may read a file or the clock.
_OUTSIDE = frozenset(
    ("open", "input", "eval", "exec", "globals", "__import__", "load", "loadtxt", "genfromtxt",
     "fromfile", "fromregex", "memmap", "memory_map", "loadmat", "ExcelFile", "HDFStore", "read",
     "now", "utcnow", "today")
)  # fmt: skip
# These attributes of a class do not affect what it does.
_BOOKKEEPING = frozenset(
    ("__module__", "__doc__", "__dict__", "__weakref__", "__annotations__", "__firstlineno__",
     "__slotnames__", "__dataclass_fields__", "__dataclass_params__", "_abc_impl")
)  # fmt: skip
_MEMOIZED = type(cache(len))
_PLAIN = (type(None), bool, int, float, complex, str, type(...))


class _Unknowable(Exception):
    """The code may depend on something that no key can cover."""


@cache
def simulator() -> str:
    """Hash the simulator's source, which tells apart even two checkouts of one version."""
    digest, root = hashlib.sha256(), Path(sim.__file__).parent
    for path in sorted(root.rglob("*.py")):
        digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()


def environment() -> str | None:
    """Give the key of what is installed: the simulator, its libraries, and published plugins."""
    try:
        published = {each.name: each.load() for each in metadata.entry_points(group=ENTRY_POINTS)}
    except Exception:  # The run that asks for that plugin says what is wrong with it.
        return None
    return key_of(simulator(), sys.version, [metadata.version(n) for n in _LIBRARIES], published)


def key_of(*values: Any) -> str | None:
    """Give a key that is the same in any process for equal code and data, or None if unsure."""
    hasher = _Hasher()
    try:
        hasher.feed(values)
    except Exception:  # An object can raise anything when it is asked for its state.
        return None
    return hasher.digest.hexdigest()


class _Hasher:
    """Hashes a value and all that it refers to. A value that recurs counts by its first place."""

    def __init__(self) -> None:
        self.digest = hashlib.sha256()
        self._seen: dict[int, tuple[int, Any]] = {}  # It holds each value, so no id is reused.

    def feed(self, value: Any) -> None:
        kind = type(value)
        if kind in _PLAIN or kind is bytes:
            data = value if kind is bytes else ascii(value).encode()
            self.digest.update(f"{kind.__name__} {len(data)}:".encode() + data)
        elif kind is tuple:
            self.digest.update(f"tuple {len(value)}:".encode())
            for item in value:
                self.feed(item)
        elif id(value) in self._seen:
            self.digest.update(f"again {self._seen[id(value)][0]}:".encode())
        else:
            self._seen[id(value)] = len(self._seen), value
            self.feed((kind.__name__, _parts(value)))


def _parts(value: Any) -> Any:
    """Take a value apart into the values by which it is hashed."""
    kind = type(value)
    if kind is list:
        return tuple(value)
    if kind in (dict, types.MappingProxyType):
        return tuple(value.items())
    if kind in (set, frozenset):
        plain = all(type(item) in _PLAIN for item in value)
        return tuple(sorted(value, key=repr) if plain else value)
    if kind is PluginFile:
        _check(compile(value.code, value.path, "exec"))
        return value.code
    if kind is types.CodeType:
        names = (value.co_names, value.co_varnames, value.co_freevars, value.co_cellvars)
        counts = (value.co_argcount, value.co_kwonlyargcount, value.co_flags)
        return value.co_code, value.co_consts, value.co_exceptiontable, names, counts
    if kind is types.FunctionType:
        return _function(value)
    if kind is types.MethodType:
        return value.__func__, value.__self__
    if kind is types.ModuleType:
        if _is_trusted(value.__name__):
            return value.__name__
        return tuple(each for each in vars(value).items() if not each[0].startswith("__"))
    if isinstance(value, type):
        if _is_trusted(value.__module__) and _is_importable(value):
            return value.__module__, value.__qualname__
        members = tuple(each for each in vars(value).items() if each[0] not in _BOOKKEEPING)
        return value.__name__, value.__bases__, members
    if kind is property:
        return value.fget, value.fset
    if kind is cached_property:
        return value.func
    if kind is types.MemberDescriptorType:
        return value.__name__
    if kind in (staticmethod, classmethod, _MEMOIZED):
        return value.__wrapped__
    if kind.__module__.startswith("numba.") and hasattr(value, "py_func"):
        return value.py_func, repr(value.targetoptions)
    return _state(value)


def _state(value: Any) -> Any:
    """Take any other object apart as pickle would."""
    reduce = copyreg.dispatch_table.get(type(value))
    state = reduce(value) if reduce else value.__reduce_ex__(4)
    if not isinstance(state, str):
        return tuple(tuple(each) if isinstance(each, Iterator) else each for each in state)
    module = getattr(value, "__module__", None) or type(value).__module__
    if not _is_trusted(module) or _reaches_out(state):
        raise _Unknowable
    return module, state


def _function(function: types.FunctionType) -> Any:
    """Give a trusted function's name, or any other's code and the values that it refers to."""
    code, space = function.__code__, function.__globals__
    home = space.get("__name__") or ""
    named: tuple[Any, ...] = ()
    if _is_trusted(home):
        if _reaches_out(function.__name__):
            raise _Unknowable
        if _is_importable(function):
            return function.__module__, function.__qualname__
    else:
        _check(code)
        used = {i.argval for i in _instructions(code) if i.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        named = tuple((name, space[name]) for name in sorted(used) if name in space)
    cells = tuple(cell.cell_contents for cell in function.__closure__ or ())
    defaults = (function.__defaults__, function.__kwdefaults__)
    return function.__name__, code, defaults, cells, named, vars(function)


def _check(code: types.CodeType) -> None:
    """Raise _Unknowable if the code imports or names something that could reach outside."""
    owner = None
    for instruction in _instructions(code):
        name, operation = instruction.argval, instruction.opname
        if operation == "IMPORT_NAME" and not _is_trusted(name):
            raise _Unknowable
        uses = instruction.opcode in dis.hasname and not operation.startswith("STORE")
        # `self.load` is the plugin's own, and `context.now` is the simulated time.
        own = owner in ("self", "context") and operation in ("LOAD_ATTR", "LOAD_METHOD")
        if uses and _reaches_out(name) and not own:
            raise _Unknowable
        if operation.endswith("_LOAD_FAST"):  # Python 3.13 joins two instructions into one.
            owner = name[1]
        else:
            owner = name if operation.startswith("LOAD") and operation != "LOAD_CONST" else None


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)


def _reaches_out(name: str) -> bool:
    return name in _OUTSIDE or name.startswith("read_")


def _is_trusted(module: str) -> bool:
    """Tell whether a module only computes, so that its name can stand for it.

    Raise _Unknowable for the rest of the standard library, which is how code reaches outside.
    """
    package = module.partition(".")[0]
    if package in _TRUSTED or package.removeprefix("_") in _TRUSTED:
        return True
    if package in sys.stdlib_module_names:
        raise _Unknowable
    return False


def _is_importable(value: Any) -> bool:
    found: Any = sys.modules.get(value.__module__)
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value or value.__module__ == "builtins"
