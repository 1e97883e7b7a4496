"""The facts about member clusters."""

from __future__ import annotations

import numpy as np

from sim.engine.ledger import NONE, Ledger, summary_node
from sim.objects.values.duration import NEVER
from sim.results.metrics.facts import Summaries, Versions
from sim.util.arrays import Ints


def clusters_of_pods(ledger: Ledger, shape: Ints, submitted: Ints, node: Ints) -> tuple[Ints, Ints]:
    """Each pod's member and, if that has nodes, when the pod came to it."""
    members = ledger.members
    of_traits = np.array([members.get(each.cluster, NONE) for each in ledger.traits], np.int64)
    cluster = of_traits[ledger.shapes.columns()["traits"]][shape]
    given = np.where(cluster == NONE, NEVER, submitted)
    rows = ledger.handovers.columns()
    cluster[rows["pod"]], given[rows["pod"]] = rows["member"], rows["time"]
    of_node = np.full(len(ledger.node_names) + 1, NONE)
    for name, code in members.items():
        if summary_node(name) in ledger.node_names:
            of_node[ledger.node_names[summary_node(name)]] = code
    return np.maximum(cluster, of_node[node]), given


def summaries(ledger: Ledger, resources: list[str], versions: Versions) -> Summaries:
    """A summary holds until the next, or until its member has a node."""
    ends = np.full(len(ledger.members) + 1, NEVER)
    np.minimum.at(ends, versions.cluster, versions.start)
    until, rows = ends.tolist(), []
    for time, member, _, allocatable, used in reversed(ledger.member_changes):
        if time < until[member]:
            rows += [
                (member, time, until[member], code, allocatable[name], used.get(name, 0))
                for code, name in enumerate(resources)
                if name in allocatable
            ]
            until[member] = time
    return Summaries(*np.array(rows, np.int64).reshape(-1, len(Summaries._fields)).T.copy())
