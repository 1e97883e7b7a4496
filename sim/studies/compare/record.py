"""What is kept of a comparison: each run's numbers, from which the rest is worked out.

A change to these types is a change of format, and older formats must stay readable.
"""

from __future__ import annotations

from pathlib import Path

import msgspec

from sim.objects.errors import InputError
from sim.results.saved import Head, check_format
from sim.results.units import Unit

FORMAT = 1
FILE = "comparison.json"
KIND = "schedsim comparison"

Values = dict[str, int | float | None]


class Run(msgspec.Struct, frozen=True):
    """The metrics of one variant on one seed, or the error that stopped the run."""

    variant: str
    seed: int
    error: str | None = None
    values: Values = {}
    groups: dict[str, Values] = {}
    requirements: dict[str, bool] = {}
    left_out: dict[str, Values] = {}  # For each group, this counts what its waits leave out.
    # For each group, these are the longest causes of waiting, with their shares.
    causes: dict[str, dict[str, float]] = {}


class Record(Head, frozen=True):
    """The contents of comparison.json."""

    changes: dict[str, list[str]]  # This says what each variant changes. The baseline is first.
    seeds: int
    seeds_vary: str
    units: dict[str, Unit]  # Each metric has one.
    headline: list[str]  # These metrics are printed and plotted.
    by: str | None
    groups: list[str]  # The one with most pods is first, but sizes go from small to large.
    runs: list[Run]  # They are ordered by variant, and then by seed.
    warnings: list[str]
    unvaried: tuple[str, ...] = ()  # On every seed, each of these variants had the same run.
    currency: str = ""
    window_seconds: float | None = None  # Costs are over this time, if all runs have the same.
    # For each variant in which nothing started, this says why.
    stalled: dict[str, str] = msgspec.field(default_factory=dict)
    # For a variant, this names the jobs that fare worse.
    setbacks: dict[str, str] = msgspec.field(default_factory=dict)
    # For a variant, these metrics do not measure the same thing as the baseline's.
    incomparable: dict[str, list[str]] = msgspec.field(default_factory=dict)
    biased: tuple[str, ...] = ()  # These variants have a set-up that tilts the comparison.
    # For a variant, this names the workload that lacks most replicas at the end, and why.
    ending_short: dict[str, str] = msgspec.field(default_factory=dict)
    unequal_work: str = ""  # This names a workload that only some of the variants run.
    share_of_rows: float = 1.0  # So much of the traces arrives before the runs end.


def write(record: Record, folder: Path) -> None:
    (folder / FILE).write_bytes(msgspec.json.encode(record) + b"\n")


def holds_comparison(folder: Path) -> bool:
    try:
        read(folder)
    except InputError:
        return False
    return True


def read(folder: Path) -> Record:
    """Read a saved comparison. Raise InputError if it is missing, damaged or too new."""
    path = folder / FILE
    try:
        data = path.read_bytes()
        check_format(msgspec.json.decode(data, type=Head), FORMAT, folder)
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
