"""The saved form of the facts: a Parquet file for each table, and JSON for the rest.

A change to the types in `facts` is a change of format, and older formats must stay readable.
"""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_type_hints

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from sim.objects.errors import InputError
from sim.results.metrics.facts import Facts

FORMAT = 1
INDEX = "result.json"
_KIND = "schedsim run"
_PARTS: dict[str, Any] = get_type_hints(Facts)


class _Head(msgspec.Struct):
    kind: str
    format: int


class _Index(_Head):
    cases: list[str] = msgspec.field(default_factory=list)
    sha256: dict[str, str] = msgspec.field(default_factory=dict)


def write(cases: Mapping[str, Facts], folder: Path) -> None:
    """A plain run is one case, with the empty name."""
    digests = {}
    for number, facts in enumerate(cases.values()):
        for part in _PARTS:
            value, name = getattr(facts, part), _file(number, part)
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(value, msgspec.Struct):
                (folder / name).write_bytes(msgspec.json.encode(value))
            else:
                pq.write_table(pa.table(value._asdict()), folder / name, compression="zstd")
            digests[name] = hashlib.sha256((folder / name).read_bytes()).hexdigest()
    index = msgspec.json.encode(_Index(_KIND, FORMAT, list(cases), digests))
    (folder / INDEX).write_bytes(msgspec.json.format(index) + b"\n")


def holds_result(folder: Path) -> bool:
    index = _index(folder)
    return index is not None and index.format <= FORMAT


def read(folder: Path) -> dict[str, Facts]:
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
    if not index.cases:
        raise InputError(f"{folder / INDEX}: changed or damaged since it was saved")
    return {name: _read(folder, number, index) for number, name in enumerate(index.cases)}


def _read(folder: Path, number: int, index: _Index) -> Facts:
    parts = {}
    for part, kind in _PARTS.items():
        path = folder / _file(number, part)
        try:
            data = path.read_bytes()
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        if hashlib.sha256(data).hexdigest() != index.sha256.get(_file(number, part)):
            raise InputError(f"{path}: changed or damaged since it was saved")
        if issubclass(kind, tuple):
            table = pq.ParquetFile(pa.BufferReader(data)).read()
            parts[part] = _PARTS[part](**{n: table[n].to_numpy() for n in table.column_names})
        else:
            parts[part] = msgspec.json.decode(data, type=kind)
    return Facts(**parts)


def _index(folder: Path) -> _Index | None:
    try:
        data = (folder / INDEX).read_bytes()
        # Of a newer format, only the head is known.
        head = msgspec.json.decode(data, type=_Head)
        if head.kind != _KIND:
            return None
        if head.format > FORMAT:
            return _Index(head.kind, head.format)
        return msgspec.json.decode(data, type=_Index)
    except (OSError, msgspec.DecodeError):
        return None


def _file(number: int, part: str) -> str:
    return f"facts/{number}/{part}.{'parquet' if issubclass(_PARTS[part], tuple) else 'json'}"
