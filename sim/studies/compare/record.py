"""All that is kept of a comparison: each run's numbers, from which the rest is worked out.

A change to these types is a change of format, and older formats must stay readable.
"""

from __future__ import annotations

from pathlib import Path

import msgspec

from sim.objects.errors import InputError
from sim.results.metrics.units import Unit

FORMAT = 1
FILE = "comparison.json"
KIND = "schedsim comparison"

Values = dict[str, int | float | None]


class Run(msgspec.Struct, frozen=True):
    variant: str
    seed: int
    error: str | None = None
    values: Values = {}
    groups: dict[str, Values] = {}
    requirements: dict[str, bool] = {}


class _Head(msgspec.Struct, frozen=True):
    kind: str
    format: int


class Record(_Head, frozen=True):
    changes: dict[str, list[str]]  # for each variant; the first is the baseline
    seeds: int
    seeds_vary: str
    units: dict[str, Unit]  # for each metric
    headline: list[str]  # the metrics that are printed and plotted
    by: str | None
    groups: list[str]  # the largest first
    runs: list[Run]  # by variant, then seed
    warnings: list[str]


def write(record: Record, folder: Path) -> None:
    (folder / FILE).write_bytes(msgspec.json.encode(record) + b"\n")


def holds_comparison(folder: Path) -> bool:
    try:
        read(folder)
    except InputError:
        return False
    return True


def read(folder: Path) -> Record:
    path = folder / FILE
    try:
        data = path.read_bytes()
        head = msgspec.json.decode(data, type=_Head)
        if head.format > FORMAT:
            raise InputError(
                f"{folder}: saved in format {head.format}, and this schedsim reads up to {FORMAT}:"
                " upgrade it"
            )
        record = msgspec.json.decode(data, type=Record)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except msgspec.DecodeError:
        record = None
    if record is None or not _is_whole(record):
        raise InputError(f"{path}: changed or damaged since it was saved")
    return record


def _is_whole(record: Record) -> bool:
    names, seeds = list(record.changes), record.seeds
    return (
        record.kind == KIND
        and len(names) > 1
        and len(record.runs) == len(names) * seeds > 0
        and all(
            (r.variant, r.seed) == (names[i // seeds], i % seeds) for i, r in enumerate(record.runs)
        )
        and record.units.keys() >= set(record.headline)
    )
