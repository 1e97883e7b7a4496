"""What all saved folders share: the head of their index, and the names of their files."""

from __future__ import annotations

from pathlib import Path

import msgspec

from sim.objects.errors import InputError
from sim.results.section import SECTIONS

FACTS = "facts"  # This is the only folder among the saved names.
_CORE_FRAMES = (
    "pods",
    "jobs",
    "nodes",
    "utilization",
    "pending",
    "skew",
    "availability",
    "preemptions",
    "waits",
)


class Head(msgspec.Struct, frozen=True):
    """The fields with which the index of every saved folder starts, in every format."""

    kind: str
    format: int


def read_head(index: Path) -> Head | None:
    """Read the head of an index, or return None if the file is missing or is something else."""
    try:
        return msgspec.json.decode(index.read_bytes(), type=Head) if index.is_file() else None
    except (OSError, ValueError, RecursionError):
        return None


def check_format(head: Head, newest: int, folder: Path) -> None:
    """Raise InputError if a later release saved the folder."""
    if head.format > newest:
        raise InputError(
            f"{folder}: saved in format {head.format}, and this schedsim reads up to {newest}:"
            " upgrade it"
        )


def frame_names() -> list[str]:
    """List the DataFrames of a result, each of which is saved as a Parquet file."""
    return [*_CORE_FRAMES, *(name for section in SECTIONS for name in section.frames)]


def names_of(kind: str) -> list[str]:
    """List the names that a run, a comparison or a plan saves beside its report, index first."""
    tables = [f"{name}.parquet" for name in frame_names()]
    compared = ["runs.csv", "means.csv", "differences.csv"]
    return {
        "run": ["result.json", "summary.json", FACTS, *tables],
        "comparison": ["comparison.json", "summary.json", *compared],
        "plan": ["plan.json"],
    }[kind]


def saved_names(folder: Path) -> set[str]:
    """List the names in a folder that belong to a saved result. The user's may be beside them."""
    names = set[str]()
    for kind in ("run", "comparison", "plan"):
        head = read_head(folder / names_of(kind)[0])
        if head and head.kind == f"schedsim {kind}":
            names.update(names_of(kind))
    return names


def how_to_open(folder: Path) -> str:
    """Tell a user who gave a saved result as input what to do with it instead."""
    loadable = saved_names(folder) - {"plan.json"}
    other = f"call sim.load({str(folder)!r}) in Python" if loadable else "read plan.json"
    return f"open {folder / 'report.html'}, or {other}"
