"""The pool of the nodes that are like a given one."""

from __future__ import annotations

import dataclasses
import os
from typing import Any

from sim.inputs.building.builder import made_objects
from sim.inputs.building.loaded_inputs import LoadedInputs
from sim.inputs.building.pools import DeclaredPool, NodeGroup, PoolNode
from sim.inputs.documents import devices
from sim.inputs.documents.manifests import full_name, identity, is_core, section
from sim.inputs.gathering import Gatherer
from sim.inputs.notes import Notes
from sim.inputs.scenario.fields import PoolSpec
from sim.objects.decoding import Document, suggestion
from sim.objects.errors import InputError
from sim.objects.meta import POOL


def pool_like(
    recipe: LoadedInputs, groups: dict[str, NodeGroup], node: Any
) -> tuple[LoadedInputs, str]:
    """Nodes are alike that share a pool, their size and their lasting taints."""
    known = {
        each.node.full_name: (each, group) for group in groups.values() for each in group.members
    }
    if isinstance(node, str) and node in known:
        model, home = known[node]
    else:
        for made in made_objects(recipe):
            if is_core(made, "Node") and full_name(made) == node:
                return recipe, section(made.data, "metadata", "annotations")[POOL]
        if isinstance(node, str) and node != "-" and not os.path.exists(node):  # noqa: PTH110
            raise InputError(f"{node}: no such node or file{suggestion(node, known)}")
        model, others = _only_node(node)
        if model.node.full_name not in known:
            recipe = _with_belongings(recipe, model, others)
        home = (
            known[model.node.full_name][1]
            if model.node.full_name in known
            else _home(model, groups)
        )
    alike = frozenset(each.node.full_name for each in home.members if each.type == model.type)
    declared = home.declared or DeclaredPool(f"pool {home.name}", PoolSpec())
    if alike and len(alike) == len(home.members):
        pool = dataclasses.replace(declared, model=model)
        return dataclasses.replace(recipe, pools=recipe.pools | {home.name: pool}), home.name
    if home.name in recipe.pool_sizes or declared.spec.nodes is not None:
        alike = frozenset()  # that pool's size is given, so its nodes stay in it
    name = f"like-{model.node.name or 'node'}"
    price = declared.spec.price if alike else None
    pool = DeclaredPool(f"pool {name}", PoolSpec(price=price), None, model, alike)
    return dataclasses.replace(recipe, pools=recipe.pools | {name: pool}), name


def _only_node(given: Any) -> tuple[PoolNode, list[Document]]:
    """And all the objects that came with it."""
    parts = Gatherer(Notes().warn).gather(given)
    documents = [each for part in parts if isinstance(part, list) for each in part]
    nodes = [each for each in documents if is_core(each, "Node")]
    if len(nodes) != 1:
        where = os.fspath(given) if isinstance(given, str | os.PathLike) else "manifest"
        raise InputError(f"{where}: expected one Node, not {len(nodes)}")
    return PoolNode.of(nodes[0]), documents


def _with_belongings(
    recipe: LoadedInputs, model: PoolNode, documents: list[Document]
) -> LoadedInputs:
    """Its devices and volume limits, which new nodes get copies of, and the devices' classes."""
    name, there = model.node.full_name, {identity(each) for each in recipe.documents}
    own = [
        each
        for each in documents
        if each.kind == "DeviceClass"
        or (name and name == (full_name(each) if each.kind == "CSINode" else devices.node_of(each)))
    ]
    new = [each for each in own if identity(each) not in there]
    return dataclasses.replace(recipe, documents=(*recipe.documents, *new))


def _home(model: PoolNode, groups: dict[str, NodeGroup]) -> NodeGroup:
    """The pool that the node would be in, had it been among the files."""
    for group in groups.values():
        selector = group.declared.selector if group.declared else None
        if selector is not None and selector.matches(model.node.labels):
            return group
    return groups.get(model.node.pool) or NodeGroup(model.node.pool)
