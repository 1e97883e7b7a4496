"""What a result keeps about the levels of a network. The names of `Domains` are in its format."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

import msgspec

from sim.engine.ledger import NONE, Ledger
from sim.engine.ledger_tables import Codes
from sim.objects.meta import HOSTNAME, LEVEL_PREFIX, level_name


class LevelLabel(NamedTuple):
    """A level of a Kueue Topology. `above` has the labels of the wider levels."""

    label: str
    above: tuple[str, ...]


class Membership(NamedTuple):
    """A HyperNode holds a node, which is given by its code."""

    level: str
    node: int
    domain: str


class Domains(msgspec.Struct, frozen=True):
    """For each level, the narrowest first, the number of each node's domain or NONE."""

    of_node: dict[str, list[int]] = {}

    @classmethod
    def of(cls, ledger: Ledger) -> Domains:
        """Take each node's last domains. Where labels and HyperNodes have a level, labels count."""
        nodes = {change.node: change.now for change in ledger.node_changes if change.now}
        keys = {key for node in nodes.values() for key in node.labels}
        levels = {key: () for key in sorted(keys) if key.startswith(LEVEL_PREFIX)}
        found: defaultdict[str, dict[int, Hashable]] = defaultdict(dict)
        for level, code, domain in ledger.records.get(Membership, ()):
            found[level][code] = domain
        for label, above in (levels | dict(ledger.records.get(LevelLabel, ()))).items():
            # Racks of different blocks may have one name. A node that is its own domain has none.
            members = {
                code: (node.cluster, *map(node.labels.get, (*above, label)))
                for code, node in nodes.items()
                if node.labels.get(label, node.name) != node.name
            }
            if members and label != HOSTNAME:
                found[level_name(label)] |= members
        of_node = {}
        for level, domain_of in found.items():
            codes, numbers = Codes[Hashable](), range(len(ledger.node_names))
            of_node[level] = [codes[domain_of[n]] if n in domain_of else NONE for n in numbers]
        return cls(dict(sorted(of_node.items(), key=lambda each: -max(each[1]))))
