"""Hashes what loaded inputs say, whichever paths they were read from."""

from __future__ import annotations

import dataclasses
import hashlib
import pickle
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from sim.inputs.building.loaded_inputs import LoadedInputs
from sim.inputs.tables.trace import Trace
from sim.objects.decoding import Document

# These fields say where something came from, or do not change a run.
_LEFT_OUT = frozenset(
    {
        "source",
        "where",
        "file",
        "path",
        "warnings",
        "missing_times_error",
        "variants",
        "plugins",
    }
)


def fingerprint(loaded: LoadedInputs | tuple[Any, ...]) -> str:
    """Hash loaded inputs, or a tuple of some of their fields."""
    digest = hashlib.sha256()
    _feed(digest, loaded)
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
            _feed(digest, value.name)  # The name seeds the trace's random streams.
    elif isinstance(value, dict | list | tuple | frozenset):
        items: Iterable[Any] = value
        if isinstance(value, dict):
            items = value.items()
        elif isinstance(value, frozenset):
            items = sorted(value)
        for item in items:
            _feed(digest, item)
    elif value is None or isinstance(value, str | int | float):
        digest.update(repr(value).encode(errors="backslashreplace"))
    else:  # The repr of any other type may leave something out.
        digest.update(pickle.dumps(value))
    digest.update(b">")


def _encode(data: dict[str, Any]) -> bytes:
    try:
        return msgspec.json.encode(data, enc_hook=repr)
    except (TypeError, UnicodeError):  # A caller's dict may hold what JSON cannot.
        return ascii(data).encode()
