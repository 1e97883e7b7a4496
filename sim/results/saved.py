"""Telling the files that `-o` wrote from input."""

from __future__ import annotations

from pathlib import Path

import msgspec

TABLES = (
    *("pods", "nodes", "utilization", "pending", "skew", "availability", "preemptions", "waits"),
    *("devices", "claims", "gangs", "queues", "workloads", "quota"),
    *("clusters", "placements", "shares", "cluster_skew"),
)
# By the index, which names its kind: that kind, and what is saved beside it.
_SAVED = {
    "result.json": ("run", ("summary.json", "facts", *(f"{name}.parquet" for name in TABLES))),
    "comparison.json": ("comparison", ("summary.json", "runs.csv", "means.csv", "differences.csv")),
    "plan.json": ("plan", ()),
}


class _Head(msgspec.Struct):
    kind: str


def saved_names(folder: Path) -> set[str]:
    """Those in the folder that belong to a saved result. The user's own may be beside them."""
    return {
        name
        for index, (kind, rest) in _SAVED.items()
        if _kind(folder / index) == f"schedsim {kind}"
        for name in (index, *rest)
    }


def how_to_open(folder: Path) -> str:
    loads = saved_names(folder) - {"plan.json"}
    other = f"call sim.load({str(folder)!r}) in Python" if loads else "read plan.json"
    return f"open {folder / 'report.html'}, or {other}"


def _kind(index: Path) -> str | None:
    try:
        return msgspec.json.decode(index.read_bytes(), type=_Head).kind if index.is_file() else None
    except (OSError, ValueError, RecursionError):
        return None
