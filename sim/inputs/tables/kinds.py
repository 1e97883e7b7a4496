"""Lists the kinds of table that hold something other than pods, and tells them apart."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from sim.inputs.input_warnings import Warn
from sim.inputs.tables import alibaba, instance_types, node_table
from sim.inputs.tables.sheets import Sheet
from sim.objects.decoding import Document


@dataclass(frozen=True)
class TableKind:
    """A kind of table that is recognised by its headers, and read as objects."""

    holds: str  # Messages use this plural, such as "nodes".
    headers: tuple[str, ...]  # These usual headers tell the header row from a title above it.
    matches: Callable[[Sheet], bool]
    read: Callable[[Sheet, Warn], list[Document]]


# The first kind that matches counts. A table that matches none holds pods.
KINDS = (
    TableKind(
        "nodes",
        alibaba.OPENB_NODES,
        lambda sheet: sheet.resembles(alibaba.OPENB_NODES),
        lambda sheet, warn: alibaba.openb_nodes(sheet),
    ),
    TableKind(
        "instance types",
        instance_types.HEADERS,
        instance_types.lists_instance_types,
        instance_types.read_instance_types,
    ),
    TableKind("nodes", node_table.HEADERS, node_table.lists_nodes, node_table.read_nodes),
)


def table_kind(sheet: Sheet) -> TableKind | None:
    """Return the sheet's kind, or None if it is a table of pods."""
    return next((kind for kind in KINDS if kind.matches(sheet)), None)
