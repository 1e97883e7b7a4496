"""Makes a pool of the nodes that are like a given one, for `plan --like`."""

from __future__ import annotations

import dataclasses
import os
from typing import Any

from sim.inputs.building.builder import generated_objects
from sim.inputs.building.loaded_inputs import LoadedInputs
from sim.inputs.building.pools import DeclaredPool, NodeGroup, PoolNode
from sim.inputs.documents import devices
from sim.inputs.documents.manifests import full_name, identity, is_core, section
from sim.inputs.gathering import Gatherer
from sim.inputs.input_warnings import InputWarnings
from sim.inputs.scenario.fields import PoolSpec
from sim.objects.decoding import Document, suggestion
from sim.objects.errors import InputError
from sim.objects.meta import POOL


def pool_like(
    loaded: LoadedInputs, groups: dict[str, NodeGroup], node: Any
) -> tuple[LoadedInputs, str]:
    """Return the inputs with a pool of the nodes like this one, and the name of that pool.

    `node` is a node's name, or a file or manifest of one. Nodes are alike if they have the same
    pool, size and permanent taints.
    """
    known = {
        member.node.full_name: (member, group)
        for group in groups.values()
        for member in group.members
    }
    if isinstance(node, str) and node in known:
        model, source_pool = known[node]
    else:
        for made in generated_objects(loaded):
            if is_core(made, "Node") and full_name(made) == node:
                return loaded, section(made.data, "metadata", "annotations")[POOL]
        if isinstance(node, str) and node != "-" and not os.path.exists(node):  # noqa: PTH110
            raise InputError(f"{node}: no such node or file{suggestion(node, known)}")
        model, others = _only_node(node)
        if model.node.full_name in known:
            _, source_pool = known[model.node.full_name]
        else:
            loaded = _with_objects_of_node(loaded, model, others)
            source_pool = _pool_for(model, groups)
    alike = frozenset(
        member.node.full_name for member in source_pool.members if member.type == model.type
    )
    declared = source_pool.declared or DeclaredPool(f"pool {source_pool.name}", PoolSpec())
    if alike and len(alike) == len(source_pool.members):
        pool = dataclasses.replace(declared, model=model)
        return dataclasses.replace(
            loaded, pools=loaded.pools | {source_pool.name: pool}
        ), source_pool.name
    if source_pool.name in loaded.pool_sizes or declared.spec.nodes is not None:
        alike = frozenset()  # That pool's size is given, so its nodes stay in it.
    name = f"like-{model.node.name or 'node'}"
    price = declared.spec.price if alike else None
    pool = DeclaredPool(f"pool {name}", PoolSpec(price=price), None, model, alike)
    return dataclasses.replace(loaded, pools=loaded.pools | {name: pool}), name


def _only_node(given: Any) -> tuple[PoolNode, list[Document]]:
    """Read an input with exactly one Node. Return that node, and all the input's objects."""
    parts = Gatherer(InputWarnings().warn).gather(given)
    documents = [each for part in parts if isinstance(part, list) for each in part]
    nodes = [each for each in documents if is_core(each, "Node")]
    if len(nodes) != 1:
        where = os.fspath(given) if isinstance(given, str | os.PathLike) else "manifest"
        raise InputError(f"{where}: expected one Node, not {len(nodes)}")
    return PoolNode.of(nodes[0]), documents


def _with_objects_of_node(
    loaded: LoadedInputs, model: PoolNode, documents: list[Document]
) -> LoadedInputs:
    """Add the node's slices and CSINode, which new nodes get copies of, and the DeviceClasses."""
    present = {identity(document) for document in loaded.documents}
    new = [
        document
        for document in documents
        if (document.kind == "DeviceClass" or _describes_node(document, model.node.full_name))
        and identity(document) not in present
    ]
    return dataclasses.replace(loaded, documents=(*loaded.documents, *new))


def _describes_node(document: Document, name: str) -> bool:
    node = full_name(document) if document.kind == "CSINode" else devices.node_of(document)
    return bool(name) and node == name


def _pool_for(model: PoolNode, groups: dict[str, NodeGroup]) -> NodeGroup:
    """Return the pool that the node would be in, had it been among the files."""
    for group in groups.values():
        selector = group.declared.selector if group.declared else None
        if selector is not None and selector.matches(model.node.labels):
            return group
    return groups.get(model.node.pool) or NodeGroup(model.node.pool)
