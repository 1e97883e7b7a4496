"""The saved form of the facts: a Parquet file for each table, and JSON for the rest.

A change to the types in `facts` is a change of format, and older formats must stay readable.
"""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any, get_type_hints

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from sim.metrics.facts import Facts
from sim.objects.errors import InputError

FORMAT = 1
INDEX = "result.json"
_KIND = "schedsim run"
_FOLDER = "facts"
_PARTS: dict[str, Any] = get_type_hints(Facts)


class _Index(msgspec.Struct):
    kind: str
    format: int
    sha256: dict[str, str] = {}


def write(facts: Facts, folder: Path) -> None:
    (folder / _FOLDER).mkdir()
    digests = {}
    for part in _PARTS:
        value, name = getattr(facts, part), _file(part)
        if isinstance(value, tuple):
            table = pa.table(value._asdict())  # type: ignore[attr-defined]
            pq.write_table(table, folder / name, compression="zstd")
        else:
            (folder / name).write_bytes(msgspec.json.encode(value))
        digests[name] = hashlib.sha256((folder / name).read_bytes()).hexdigest()
    index = msgspec.json.encode(_Index(_KIND, FORMAT, digests))
    (folder / INDEX).write_bytes(msgspec.json.format(index) + b"\n")


def holds_result(folder: Path) -> bool:
    index = _index(folder)
    return index is not None and index.format <= FORMAT


def read(folder: Path) -> Facts:
    """Raise InputError unless the folder holds a whole result in a known format."""
    index = _index(folder)
    if index is None:
        problem = "not a folder that a run was saved to" if folder.exists() else "no such folder"
        raise InputError(f"{folder}: {problem}")
    if index.format > FORMAT:
        raise InputError(
            f"{folder}: saved in format {index.format}, and this schedsim reads up to {FORMAT}:"
            " upgrade it"
        )
    parts = {}
    for part, kind in _PARTS.items():
        path = folder / _file(part)
        try:
            data = path.read_bytes()
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        if hashlib.sha256(data).hexdigest() != index.sha256.get(_file(part)):
            raise InputError(f"{path}: changed or damaged since it was saved")
        if issubclass(kind, tuple):
            table = pq.ParquetFile(pa.BufferReader(data)).read()
            parts[part] = _PARTS[part](**{n: table[n].to_numpy() for n in table.column_names})
        else:
            parts[part] = msgspec.json.decode(data, type=kind)
    return Facts(**parts)


def _index(folder: Path) -> _Index | None:
    try:
        index = msgspec.json.decode((folder / INDEX).read_bytes(), type=_Index)
    except (OSError, msgspec.DecodeError):
        return None
    return index if index.kind == _KIND else None


def _file(part: str) -> str:
    return f"{_FOLDER}/{part}.{'parquet' if issubclass(_PARTS[part], tuple) else 'json'}"
