"""An index of documents by name and by kind, so that an event need not look at them all."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import cached_property

from sim.inputs.documents.manifests import (
    cluster_of,
    full_name,
    identity,
    is_core,
    name_of,
    section,
)
from sim.inputs.documents.patches import is_glob, matches, select
from sim.objects.decoding import Document
from sim.objects.meta import CLUSTER

_Documents = dict[Hashable, Document]


class DocumentIndex:
    """The latest document of each object, in the order in which they came."""

    def __init__(self, documents: Iterable[Document]) -> None:
        self._all: _Documents = {}
        self._by_name: defaultdict[str, _Documents] = defaultdict(dict)
        self._by_kind: defaultdict[str, _Documents] = defaultdict(dict)
        self.put(documents)

    def get(self, like: Document) -> Document | None:
        return self._all.get(identity(like))

    def put(self, documents: Iterable[Document]) -> None:
        for document in documents:
            key = identity(document)
            for part in self._parts_to_change(document):
                part[key] = document

    def remove(self, like: Document) -> None:
        for part in self._parts_to_change(like):
            part.pop(identity(like), None)

    def of_kind(self, kind: str) -> Iterable[Document]:
        return self._by_kind[kind].values()

    def select(self, pattern: str, where: str) -> list[Document]:
        """Do as `patches.select` does on all the documents."""
        name = pattern.rpartition("/")[2]
        named = [] if is_glob(name) or "/" not in pattern else self._by_name[name].values()
        is_known = any(matches(pattern, each) for each in named)
        return select(pattern, named if is_known else self._all.values(), where)

    @cached_property
    def node_labels(self) -> dict[str, dict[str, str]]:
        """Each node's labels by its full name. Its member cluster counts as a label."""
        return {
            full_name(node): section(node.data, "metadata", "labels")
            | ({CLUSTER: cluster} if (cluster := cluster_of(node)) else {})
            for node in self.of_kind("Node")
            if is_core(node, "Node")
        }

    @cached_property
    def node_names(self) -> set[str]:
        """The nodes' names, both with and without their member clusters."""
        return {name for full in self.node_labels for name in (full, full.rpartition("/")[2])}

    def _parts_to_change(self, document: Document) -> tuple[_Documents, ...]:
        if (kind := document.kind) == "Node":
            vars(self).pop("node_labels", None)
            vars(self).pop("node_names", None)
        return self._all, self._by_name[name_of(document)], self._by_kind[kind]
