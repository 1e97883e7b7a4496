"""What a result keeps about nodes' types and about evictions. The names are part of its format."""

from __future__ import annotations

from typing import NamedTuple

import msgspec

from sim.engine.ledger import Ledger


class Ordered(NamedTuple):
    """An autoscaler ordered the node with this code."""

    node: int


class NodeTypes(msgspec.Struct, frozen=True):
    """The instance type and capacity type of each of `Names.nodes`. Either may be empty."""

    type: list[str] = []
    capacity_type: list[str] = []
    ordered: list[int] = []  # An autoscaler added these nodes.

    @classmethod
    def of(cls, ledger: Ledger) -> NodeTypes:
        last = {change.node: change.now for change in ledger.node_changes if change.now}
        nodes = [last.get(code) for code in range(len(ledger.node_names))]
        return cls(
            [node.instance_type if node else "" for node in nodes],
            [node.capacity_type if node else "" for node in nodes],
            [each.node for each in ledger.records[Ordered]],
        )


class Evictions(msgspec.Struct, frozen=True):
    """The time, the pod and the index in `evictors` of each eviction."""

    time: list[int] = []
    pod: list[int] = []
    evictor: list[int] = []
    evictors: list[str] = []

    @classmethod
    def of(cls, ledger: Ledger) -> Evictions:
        columns = {name: column.tolist() for name, column in ledger.evictions.columns().items()}
        return cls(**columns, evictors=list(ledger.evictors))
