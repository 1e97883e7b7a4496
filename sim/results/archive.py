"""Saves and loads the facts: a Parquet file for each table of columns, and JSON for the rest.

Files and columns are named after the fields of `Facts` and of its tables. A change to those is
therefore a change of format, and older formats must stay readable.
"""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_type_hints

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sim.engine.causes import NEVER_REFUSED, SCHEDULING, CauseCode
from sim.engine.ledger import NONE
from sim.objects.errors import InputError
from sim.objects.values.duration import NEVER
from sim.results.facts import Facts, Names
from sim.results.saved import Head, check_format, read_head
from sim.results.section import SECTIONS

FORMAT = 2
INDEX = "result.json"
_KIND = "schedsim run"
_CORE_TABLES = {name: kind for name, kind in get_type_hints(Facts).items() if name != "tier_tables"}
# Format 2 added these tables, and these columns with their value in a result that lacks them.
_TABLES_OF_FORMAT_2 = ("jobs", "activities", "pod_devices")
_COLUMNS_OF_FORMAT_2: dict[str, dict[str, int]] = {
    "shapes": {"labels": NONE},
    "versions": {"labels": NONE},
    "pods": {"job": NONE},
    "jobs": {"timed": True, "stand_in": False},
    "delays": {"gave_up": NEVER},
}


class _Index(Head, frozen=True):
    """The contents of `result.json`: the names of the cases, and a checksum for each file."""

    cases: list[str] = msgspec.field(default_factory=list)
    sha256: dict[str, str] = msgspec.field(default_factory=dict)


def write(cases: Mapping[str, Facts], folder: Path) -> None:
    """Write the facts of each case, and an index. A plain run is one case, with the empty name."""
    digests = {}
    for number, facts in enumerate(cases.values()):
        tables = [(name, getattr(facts, name)) for name in _CORE_TABLES]
        tables += [(name, facts.table(kind)) for name, kind in _tier_tables().items()]
        for name, table in tables:
            file = _file_name(number, name, type(table))
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(table, msgspec.Struct):
                (folder / file).write_bytes(msgspec.json.encode(table))
            else:
                pq.write_table(pa.table(table._asdict()), folder / file, compression="zstd")
            digests[file] = hashlib.sha256((folder / file).read_bytes()).hexdigest()
    index = msgspec.json.encode(_Index(_KIND, FORMAT, list(cases), digests))
    (folder / INDEX).write_bytes(msgspec.json.format(index) + b"\n")


def holds_result(folder: Path) -> bool:
    """Tell whether a run was saved to the folder, in a format that this release reads."""
    head = read_head(folder / INDEX)
    return head is not None and head.kind == _KIND and head.format <= FORMAT


def read(folder: Path) -> dict[str, Facts]:
    """Read each case. Raise InputError unless the folder holds a whole result in a known format."""
    head = read_head(folder / INDEX)
    if head is None or head.kind != _KIND:
        problem = "not a folder that a run was saved to" if folder.exists() else "no such folder"
        raise InputError(f"{folder}: {problem}")
    check_format(head, FORMAT, folder)
    try:
        index = msgspec.json.decode((folder / INDEX).read_bytes(), type=_Index)
    except msgspec.DecodeError:
        index = None
    if not (index and index.cases):
        raise InputError(f"{folder / INDEX}: changed or damaged since it was saved")
    return {name: _read_case(folder, number, index) for number, name in enumerate(index.cases)}


def _read_case(folder: Path, number: int, index: _Index) -> Facts:
    def read_table(name: str, kind: type[Any]) -> Any:
        file = _file_name(number, name, kind)
        if index.format < 2 and name in _TABLES_OF_FORMAT_2 and file.endswith(".parquet"):
            return kind(*np.zeros((len(kind._fields), 0), np.int64))
        try:
            data = (folder / file).read_bytes()
        except OSError as error:
            raise InputError(f"{folder / file}: {error.strerror}") from None
        if hashlib.sha256(data).hexdigest() != index.sha256.get(file):
            raise InputError(f"{folder / file}: changed or damaged since it was saved")
        if issubclass(kind, msgspec.Struct):
            return msgspec.json.decode(data, type=kind)
        table = pq.ParquetFile(pa.BufferReader(data)).read()
        added = _COLUMNS_OF_FORMAT_2.get(name, {})
        columns = {column: np.full(len(table), value) for column, value in added.items()}
        return kind(**columns | {column: table[column].to_numpy() for column in table.column_names})

    core = {name: read_table(name, kind) for name, kind in _CORE_TABLES.items()}
    core["names"] = _with_cause_codes(core["names"])
    tier_tables = {}
    for name, kind in _tier_tables().items():
        # A result that was saved before a tier existed has an empty table for it.
        file = _file_name(number, name, kind)
        saved = file in index.sha256 or (folder / file).exists()
        tier_tables[kind] = read_table(name, kind) if saved else kind()
    return Facts(**core, tier_tables=tier_tables)


def _with_cause_codes(names: Names) -> Names:
    """Supply the codes of the causes to a result that was saved without any.

    Results single out only two causes, so all the others can count as refusals.
    """
    if names.cause_codes:
        return names
    known = {cause[:2]: cause.code for cause in (SCHEDULING, NEVER_REFUSED)}
    codes = [known.get(cause, CauseCode.REFUSED) for cause in names.causes]
    return msgspec.structs.replace(names, cause_codes=codes)


def _tier_tables() -> dict[str, type[Any]]:
    return {name: kind for section in SECTIONS for name, kind in section.tables.items()}


def _file_name(number: int, name: str, kind: type[Any]) -> str:
    return f"facts/{number}/{name}.{'json' if issubclass(kind, msgspec.Struct) else 'parquet'}"
