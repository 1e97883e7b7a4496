"""A hash of what a recipe says, whichever paths it was read from."""

from __future__ import annotations

import dataclasses
import hashlib
import pickle
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from sim.inputs.building.loaded_inputs import LoadedInputs
from sim.inputs.tables.trace import Trace
from sim.objects.decoding import Document

# Places, and what changes no run.
_LEFT_OUT = frozenset(
    {"source", "where", "file", "path", "warnings", "timeless", "variants", "written", "plugins"}
)


def fingerprint(recipe: LoadedInputs | tuple[Any, ...]) -> str:
    """Of a recipe, or of some of its fields."""
    digest = hashlib.sha256()
    _feed(digest, recipe)
    return digest.hexdigest()


def _feed(digest: Any, value: Any) -> None:
    digest.update(f"<{type(value).__name__}".encode())
    if isinstance(value, Document):
        digest.update(_encode(value.data))
    elif isinstance(value, np.ndarray):
        digest.update(f"{value.shape}".encode() + value.tobytes())
    elif isinstance(value, pa.Array):
        digest.update(msgspec.json.encode(value.to_pylist()))
    elif dataclasses.is_dataclass(value) or isinstance(value, msgspec.Struct):
        names = getattr(value, "__struct_fields__", None) or value.__dataclass_fields__  # type: ignore[union-attr]
        _feed(digest, [getattr(value, name) for name in names if name not in _LEFT_OUT])
        if isinstance(value, Trace):
            _feed(digest, value.name)  # which names its random streams
    elif isinstance(value, dict | list | tuple | frozenset):
        items = value.items() if isinstance(value, dict) else value
        for item in sorted(items) if isinstance(value, frozenset) else items:
            _feed(digest, item)
    elif value is None or isinstance(value, str | int | float):
        digest.update(repr(value).encode(errors="backslashreplace"))
    else:  # another type's repr may leave something out
        digest.update(pickle.dumps(value))
    digest.update(b">")


def _encode(data: dict[str, Any]) -> bytes:
    try:
        return msgspec.json.encode(data, enc_hook=repr)
    except (TypeError, UnicodeError):  # a caller's dict may hold what JSON cannot
        return ascii(data).encode()
