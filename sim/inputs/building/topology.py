"""Lays nodes out in racks and the like, and describes that layout to Kueue and to Volcano."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sim.inputs.documents.manifests import name_of, section
from sim.inputs.documents.patches import patched
from sim.objects.decoding import Document
from sim.objects.meta import HOSTNAME, LEVEL_PREFIX, level_name

TOPOLOGY = "pools"  # This is the name of the Topology that the pools make.
# A flavor with a topology must select its nodes, so all nodes are given this label.
IN_TOPOLOGY = {"schedsim.io/topology": "true"}


def domain_labels(sizes: Mapping[str, int], pool: str, zone: str, number: int) -> dict[str, str]:
    """Label the node that has this number among those of its pool and zone."""
    prefix = re.sub(r"[^a-z0-9.]+", "-", f"{pool}-{zone}".lower()).rstrip("-")
    return {
        LEVEL_PREFIX + level: f"{prefix}-{level}-{number // size}" for level, size in sizes.items()
    }


def pool_levels(layouts: Iterable[Mapping[str, int]]) -> list[str]:
    """List the labels of all the pools' levels, the widest first."""
    sizes: dict[str, int] = {}
    for layout in layouts:
        sizes |= {level: max(size, sizes.get(level, 0)) for level, size in layout.items()}
    return [LEVEL_PREFIX + level for level in sorted(sizes, key=lambda level: -sizes[level])]


def in_every_level(node: Document, levels: Sequence[str]) -> Document:
    """Give a node the labels without which Kueue would leave it out.

    Where the node's pool lacks a level, the next narrower domain stands in, or the node itself.
    """
    labels, domain = dict(section(node.data, "metadata", "labels")), name_of(node)
    labels.setdefault(HOSTNAME, domain)
    for level in reversed(levels):
        domain = labels.setdefault(level, domain)
    return patched(node, {"metadata": {"labels": labels | IN_TOPOLOGY}})


def topology_spec(levels: Sequence[str]) -> dict[str, Any]:
    """Return the spec of Kueue's Topology for these levels, and single nodes below them."""
    return {"levels": [{"nodeLabel": label} for label in (*levels, HOSTNAME)]}


def hyper_nodes(nodes: Iterable[Document], levels: Sequence[str]) -> list[Document]:
    """Make a HyperNode for each domain that has a node. The narrowest level is tier 1."""
    members: dict[tuple[str, ...], dict[str, str]] = {}
    names: dict[tuple[str, ...], str] = {}
    for node in nodes:
        labels, member, kind = section(node.data, "metadata", "labels"), name_of(node), "Node"
        path = tuple(str(labels.get(level, "")) for level in levels)
        for depth in range(len(path), 0, -1):
            if path[depth - 1] in ("", name_of(node)):
                continue
            members.setdefault(path[:depth], {})[member] = kind
            name = f"{path[depth - 1]}.{len(names)}".lower()
            member, kind = names.setdefault(path[:depth], name), "HyperNode"
    return [
        Document(
            {
                "apiVersion": "topology.volcano.sh/v1alpha1",
                "kind": "HyperNode",
                "metadata": {"name": names[path]},
                "spec": {
                    "tier": len(levels) + 1 - len(path),
                    "tierName": level_name(levels[len(path) - 1]),
                    "members": [
                        {"type": kind, "selector": {"exactMatch": {"name": name}}}
                        for name, kind in inside.items()
                    ],
                },
            },
            "pools",
        )
        for path, inside in members.items()
    ]
