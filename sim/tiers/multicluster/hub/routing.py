"""Sorting manifests by the cluster that each is for."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from sim.engine.api.kinds import kind_of
from sim.objects.decoding import Document
from sim.objects.errors import InputError
from sim.objects.meta import CLUSTER, KubeObject
from sim.scheduler.config import configuration as config
from sim.tiers.multicluster.hub.objects import Key, makes_pods

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,252}")
# These kinds belong to one cluster, so no member inherits them and no hub hands them out.
_LOCAL = frozenset(
    "Pod Node CSINode CSIStorageCapacity PersistentVolume ResourceSlice DeviceTaintRule".split()  # noqa: SIM905
)
# These kinds go to a member only with a workload that names them.
_WITH_WORKLOAD = frozenset({"PersistentVolumeClaim", "ResourceClaim", "PodGroup", "Workload"})


def _member_of(document: Document) -> str:
    """Return the member that the manifest's annotation names, or no text if it names none."""
    meta = document.data.get("metadata")
    annotations = meta.get("annotations") if isinstance(meta, dict) else None
    if not isinstance(annotations, dict) or CLUSTER not in annotations:
        return ""
    name = annotations[CLUSTER]
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise InputError(
            f"{document}: metadata.annotations[{CLUSTER}]: expected a cluster's name, not {name!r}"
        )
    return name


def identity(document: Document) -> Key:
    """Return the key by which one manifest replaces another.

    A cluster has one scheduler configuration, whatever its name.
    """
    return Key("", config.KIND, "", "") if document.kind == config.KIND else Key.of(document)


def is_inherited(document: Document) -> bool:
    """Return whether every member gets its own copy of a shared manifest of this kind."""
    kind = kind_of(document)
    if kind is None:
        return document.kind == config.KIND
    return not (makes_pods(kind) or document.kind in _WITH_WORKLOAD)


def is_workload(document: Document) -> bool:
    kind = kind_of(document)
    return kind is not None and makes_pods(kind)


@dataclass
class Routes:
    """This holds manifests sorted by where they go. Each list keeps the order of the input."""

    # These name no member, and are not of a hub's kinds.
    unnamed: list[Document] = field(default_factory=list)
    # These name a member in their annotation, and are listed under its name.
    named: defaultdict[str, list[Document]] = field(default_factory=lambda: defaultdict(list))
    # These are of Fleet's or Karmada's kinds.
    hub_only: list[Document] = field(default_factory=list)
    # These are the unnamed ones whose kind does not belong to one cluster.
    shared: list[Document] = field(default_factory=list)

    @cached_property
    def inherited(self) -> list[Document]:
        """These are the shared manifests that every member gets a copy of."""
        return list(filter(is_inherited, self.shared))

    @classmethod
    def of(cls, documents: Sequence[Document], hub_kinds: Collection[type[KubeObject]]) -> Routes:
        routes = cls()
        for document in documents:
            name, local = _member_of(document), document.kind in _LOCAL
            if not local and kind_of(document) in hub_kinds:
                routes.hub_only.append(document)
            elif name:
                routes.named[name].append(document)
            else:
                routes.unnamed.append(document)
                if not local:
                    routes.shared.append(document)
        return routes
