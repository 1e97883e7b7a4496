"""Turns a pool's model node into one of another instance type, as the catalog describes it."""

from __future__ import annotations

from sim.inputs.documents.manifests import section
from sim.objects.catalog import aws
from sim.objects.catalog.catalog import Catalog
from sim.objects.decoding import Document, suggestion
from sim.objects.errors import InputError
from sim.objects.kinds.node import Node
from sim.objects.meta import BETA_INSTANCE_TYPE, INSTANCE_TYPE, PRICE
from sim.objects.values.quantity import STORAGE


def check_type(name: str, catalog: Catalog | None, where: str) -> Catalog:
    """Return the catalog. Raise InputError if there is none, or it lacks the type."""
    if catalog is None:
        raise InputError(f"{where}.type: give a catalog of instance types as one more input")
    if name not in catalog.types:
        hint = suggestion(name, catalog.types)
        raise InputError(f"{where}.type: the catalog has no type {name[:60]}{hint}")
    return catalog


def of_type(document: Document, name: str, catalog: Catalog) -> Document:
    """Return a node with the size and the labels of an instance type, and without its old price."""
    node, meta = Node.read(document), section(document.data, "metadata")
    labels = {key: value for key, value in node.labels.items() if not key.startswith(aws.LABEL)}
    labels |= catalog.types[name].spec.labels | {INSTANCE_TYPE: name}
    if BETA_INSTANCE_TYPE in labels:
        labels[BETA_INSTANCE_TYPE] = name
    annotations = {k: v for k, v in node.metadata.annotations.items() if k != PRICE}
    status = dict(section(document.data, "status"))
    # A node's disk need not come with its type.
    disk = {key: value for key, value in section(status, "allocatable").items() if key == STORAGE}
    sizes = {"allocatable": catalog.allocatable(name), "capacity": catalog.capacity(name)}
    for key, amounts in sizes.items():
        status[key] = {resource: f"{n}m" for resource, n in amounts.items()} | disk
    changed = {"metadata": meta | {"labels": labels, "annotations": annotations}, "status": status}
    return Document(document.data | changed, document.source)
