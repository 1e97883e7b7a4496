"""The labels and taints of members as columns, so that a plugin can match all members at once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import zip_longest

from sim.objects.decoding import Labels
from sim.objects.kinds.node import Node, NodeSpec
from sim.objects.kinds.node_columns import NodeColumns
from sim.objects.meta import ObjectMeta
from sim.objects.values.selectors import LabelSelector, equalities
from sim.objects.values.taints import Taint
from sim.util.arrays import Mask

_CACHE_SIZE = 4096


class MemberColumns(NodeColumns):
    """These columns treat each member of a fixed list as a node, to reuse the matching of nodes."""

    def __init__(
        self,
        names: Sequence[str],
        labels: Sequence[Mapping[str, str]],
        taints: Sequence[tuple[Taint, ...]] = (),
    ) -> None:
        super().__init__(
            [
                Node(
                    spec=NodeSpec(taints=member_taints or ()),
                    metadata=ObjectMeta(name, labels=Labels(member_labels)),
                )
                for name, member_labels, member_taints in zip_longest(names, labels, taints)
            ]
        )
        self.row_of = {name: row for row, name in enumerate(names)}
        self._selected: dict[LabelSelector, Mask] = {}

    def select(self, selector: LabelSelector) -> Mask:
        """Return which members match the selector. The array is cached and read-only."""
        if selector not in self._selected:
            if len(self._selected) >= _CACHE_SIZE:
                self._selected.clear()
            met = self.match_requirements(
                (*equalities(selector.match_labels), *selector.match_expressions)
            )
            met.flags.writeable = False
            self._selected[selector] = met
        return self._selected[selector]
